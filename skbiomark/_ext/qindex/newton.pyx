"""Newton's method for a likelihood plus a fixed quadratic penalty."""
import numpy as np

from libc.math cimport NAN, fabs
from libc.string cimport memcpy, memmove

from .likelihood cimport Likelihood
from ..common.linalg cimport add_scaled, cholesky, cholesky_invert, cholesky_solve, dot, matvec

cdef enum:
    MAX_STEPS = 200
    MAX_HALVINGS = 50


cdef class Newton:
    """Minimises loss + b' ridge b / 2 + sum(penalty b^2) / 2.

    At the minimum, `loss`, `gradient` and `hessian` have the ridge but not the penalty, and
    `inverse` is that of the whole Hessian A.
    """

    def __init__(self, Likelihood likelihood, const double[:, ::1] ridge):
        cdef int size = likelihood.n_columns
        cdef double[:, ::1] vectors = np.zeros((6, size))
        cdef double[:, :, ::1] matrices = np.empty((2, size, size))
        self.likelihood, self.ridge, self.size = likelihood, ridge, size
        self.penalty, self.coef, self.gradient = vectors[0], vectors[1], vectors[2]
        self.direction, self.slope, self.ridge_slope = vectors[3], vectors[4], vectors[5]
        self.hessian, self.inverse = matrices[0], matrices[1]

    cdef bint minimize(self, const double* start, double tolerance) noexcept nogil:
        """Step until g' A^-1 g <= tolerance, and tell whether that point was reached."""
        cdef int size = self.size, i, _step, _halving
        cdef double* coef = &self.coef[0]
        cdef double* gradient = &self.gradient[0]
        cdef double* direction = &self.direction[0]
        cdef double* slope = &self.slope[0]
        cdef double* hessian = &self.hessian[0, 0]
        cdef double* factor = &self.inverse[0, 0]
        cdef double objective, previous, length
        memmove(coef, start, size * sizeof(double))
        objective = self.objective()
        for _step in range(MAX_STEPS):
            self.likelihood.fill_derivatives(gradient, hessian)
            add_scaled(gradient, 1, &self.ridge_slope[0], size)
            add_scaled(hessian, 1, &self.ridge[0, 0], size * size)
            memcpy(factor, hessian, size * size * sizeof(double))
            for i in range(size):
                factor[i * size + i] += self.penalty[i]
                direction[i] = slope[i] = gradient[i] + self.penalty[i] * coef[i]
            if not cholesky(factor, size):
                return False
            cholesky_solve(factor, size, direction)
            if dot(direction, slope, size) <= tolerance:
                cholesky_invert(factor, size)
                return True

            # The slack lets the last steps through, whose gain is below rounding error.
            previous = objective + 1e-11 * (1 + fabs(objective))
            memcpy(slope, coef, size * sizeof(double))
            length = 1
            for _halving in range(MAX_HALVINGS):
                for i in range(size):
                    coef[i] = slope[i] - length * direction[i]
                objective = self.objective()
                if objective <= previous:
                    break
                length /= 2
            else:
                return False
        return False

    cdef double objective(self) noexcept nogil:
        cdef const double* coef = &self.coef[0]
        cdef double total = 0
        cdef int i
        matvec(&self.ridge[0, 0], self.size, self.size, coef, &self.ridge_slope[0])
        self.loss = self.likelihood.loss_at(coef) + dot(coef, &self.ridge_slope[0], self.size) / 2
        for i in range(self.size):
            total += self.penalty[i] * coef[i] * coef[i]
        return self.loss + total / 2


def fit_each_column(
    Likelihood likelihood,
    const double[:, ::1] ridge,
    const double[:, ::1] columns,
    const double[::1] start,
    double tolerance,
):
    """Fit with each row of `columns` in turn as the last column of the design, which is overwritten.

    A row of the result holds the coefficients, the last one's variance and the loss, or NaN.
    """
    cdef Newton newton = Newton(likelihood, ridge)
    cdef int size = newton.size
    cdef double* design = <double*> &likelihood.design[0, 0]
    cdef double[:, ::1] out = np.full((columns.shape[0], size + 2), NAN)
    cdef Py_ssize_t k, i
    with nogil:
        for k in range(columns.shape[0]):
            for i in range(likelihood.n_rows):
                design[i * size + size - 1] = columns[k, i]
            if newton.minimize(&start[0], tolerance):
                memcpy(&out[k, 0], &newton.coef[0], size * sizeof(double))
                out[k, size] = newton.inverse[size - 1, size - 1]
                out[k, size + 1] = newton.loss
    return out.base
