"""The negative log marginal likelihood near one fit, as a function of log smoothing parameters.

It never touches the data, so a step costs O(p^3). At the fit's own smoothing parameters its
value and gradient are those of the Laplace approximation. docs/method.md derives it.
"""
import numpy as np

from libc.math cimport INFINITY, exp, fabs, log
from libc.string cimport memcpy
from scipy.linalg.cython_lapack cimport dsyev

from ..common.linalg cimport (
    add_scaled, cholesky, cholesky_invert, cholesky_solve, clear, dot, half_log_determinant, matvec,
)

cdef enum:
    MAX_STEPS = 100
    MAX_HALVINGS = 20

cdef double MAX_STEP_LENGTH = 3


cdef class LocalCriterion:
    """A quadratic expansion of the loss, and a linear one of the Hessian's log determinant.

    Each row of `penalties` is the diagonal of one penalty. `residual_df` is 0 where the scale
    is known; otherwise the scale is profiled out.
    """

    def __init__(self, penalties, double residual_df):
        self.penalties = penalties
        self.residual_df = residual_df
        self.count, self.size = penalties.shape
        self.total, self.slope, self.shift, self.moved, self.solved_trace = np.empty((5, self.size))
        self.first, self.misfit_first, self.eigenvalues, self.direction, self.trial = np.empty(
            (5, self.count)
        )
        self.work = np.empty(3 * self.count)
        self.factor = np.empty((self.size, self.size))
        self.scaled, self.penalty_slope, self.response, self.squared = np.empty((4, self.count, self.size))
        self.second = np.empty((self.count, self.count))

    def expand_at(self, coef, double loss, gradient, hessian, trace_gradient):
        """Move the expansion to these coefficients."""
        self.coef, self.loss, self.gradient = coef, loss, gradient
        self.hessian, self.trace_gradient = hessian, trace_gradient

    def value(self, const double[::1] log_smoothing):
        """Return the criterion, and the coefficients that the expansion predicts."""
        return self.evaluate(&log_smoothing[0]), np.array(self.moved)

    def derivatives(self, const double[::1] log_smoothing):
        """Return the criterion's gradient and Hessian."""
        self.evaluate(&log_smoothing[0])
        self.differentiate()
        return np.array(self.first), np.array(self.second)

    cdef void descend(
        self, double[::1] position, const double[::1] lower, const double[::1] upper,
        double tolerance,
    ) noexcept nogil:
        """Move `position` downhill until no gradient exceeds `tolerance`."""
        cdef double current, candidate, length
        cdef int j, _step, _halving
        current = self.evaluate(&position[0])
        for _step in range(MAX_STEPS):
            if current == INFINITY:
                break
            self.differentiate()
            if not self.choose_direction(position, lower, upper, tolerance):
                break
            length = 1
            for _halving in range(MAX_HALVINGS):
                for j in range(self.count):
                    self.trial[j] = min(
                        max(position[j] + length * self.direction[j], lower[j]), upper[j]
                    )
                candidate = self.evaluate(&self.trial[0])
                if candidate < current:
                    break
                length /= 2
            else:
                break
            current = candidate
            memcpy(&position[0], &self.trial[0], self.count * sizeof(double))

    cdef double evaluate(self, const double* log_smoothing) noexcept nogil:
        cdef int size = self.size, i, j
        cdef double* factor = &self.factor[0, 0]
        cdef double smoothing, value = 0
        clear(&self.total[0], size)
        for j in range(self.count):
            smoothing = exp(log_smoothing[j])
            for i in range(size):
                self.scaled[j, i] = smoothing * self.penalties[j, i]
                self.total[i] += self.scaled[j, i]
        memcpy(factor, &self.hessian[0, 0], size * size * sizeof(double))
        for i in range(size):
            factor[i * size + i] += self.total[i]
            self.shift[i] = -self.gradient[i] - self.total[i] * self.coef[i]
        if not cholesky(factor, size):
            return INFINITY
        cholesky_solve(factor, size, &self.shift[0])

        # Summed at the moved coefficients, where a heavy penalty cancels no digits.
        matvec(&self.hessian[0, 0], size, size, &self.shift[0], &self.slope[0])
        self.misfit = self.loss
        for i in range(size):
            self.moved[i] = self.coef[i] + self.shift[i]
            self.misfit += self.shift[i] * (self.gradient[i] + self.slope[i] / 2)
            if self.total[i] > 0:
                self.misfit += self.total[i] * self.moved[i] * self.moved[i] / 2
                value -= log(self.total[i]) / 2
        value += half_log_determinant(factor, size)
        value += dot(&self.trace_gradient[0], &self.shift[0], size) / 2
        if self.residual_df == 0:
            return value + self.misfit
        return value + self.residual_df * log(self.misfit) / 2 if self.misfit > 0 else INFINITY

    cdef void differentiate(self) noexcept nogil:
        """Fill `first` and `second` at the latest point evaluated."""
        cdef int size = self.size, i, j, k
        cdef double* inverse = &self.factor[0, 0]
        cdef double precision = 1, value, share
        if self.residual_df:
            precision = self.residual_df / (2 * self.misfit)
        cholesky_invert(inverse, size)
        matvec(inverse, size, size, &self.trace_gradient[0], &self.solved_trace[0])
        for j in range(self.count):
            for i in range(size):
                self.penalty_slope[j, i] = self.scaled[j, i] * self.moved[i]
            # Minus the derivative of the coefficients.
            matvec(inverse, size, size, &self.penalty_slope[j, 0], &self.response[j, 0])
            self.misfit_first[j] = dot(&self.penalty_slope[j, 0], &self.moved[0], size) / 2
            value = -dot(&self.trace_gradient[0], &self.response[j, 0], size)
            clear(&self.squared[j, 0], size)
            for i in range(size):
                if self.scaled[j, i] > 0:
                    value += self.scaled[j, i] * (inverse[i * size + i] - 1 / self.total[i])
                    for k in range(size):
                        self.squared[j, k] += self.scaled[j, i] * inverse[i * size + k] ** 2
            self.first[j] = precision * self.misfit_first[j] + value / 2

        for j in range(self.count):
            for k in range(j + 1):
                value = -dot(&self.squared[j, 0], &self.scaled[k, 0], size)
                for i in range(size):
                    if self.total[i] > 0:
                        share = self.scaled[j, i] / self.total[i]
                        value += share * self.scaled[k, i] / self.total[i]
                        value += self.solved_trace[i] * (
                            self.scaled[j, i] * self.response[k, i]
                            + self.scaled[k, i] * self.response[j, i]
                        )
                value = value / 2 - precision * dot(&self.penalty_slope[j, 0], &self.response[k, 0], size)
                if self.residual_df:
                    value -= precision * self.misfit_first[j] * self.misfit_first[k] / self.misfit
                self.second[j, k] = self.second[k, j] = value
            self.second[j, j] += self.first[j]

    cdef bint choose_direction(
        self, const double[::1] position, const double[::1] lower, const double[::1] upper,
        double tolerance,
    ) noexcept nogil:
        """Set a descending Newton direction in the unsettled parameters, if there are any."""
        cdef int count = self.count, work_size = 3 * self.count, j, k, info
        cdef double slope, longest = 0
        cdef bint unsettled = False
        for j in range(count):
            slope = self.first[j]
            # On the plateau of heavy smoothing every slope is small, even one that leads off it.
            if (
                fabs(slope) <= (tolerance if self.second[j, j] > 0 else 1e-3 * tolerance)
                or (position[j] <= lower[j] and slope > 0)
                or (position[j] >= upper[j] and slope < 0)
            ):
                self.first[j] = 0
                for k in range(count):
                    self.second[j, k] = self.second[k, j] = 0
                self.second[j, j] = 1
            else:
                unsettled = True
        if not unsettled:
            return False

        dsyev("V", "L", &count, &self.second[0, 0], &count, &self.eigenvalues[0], &self.work[0],
              &work_size, &info)
        clear(&self.direction[0], count)
        for j in range(count):
            slope = dot(&self.second[j, 0], &self.first[0], count)
            add_scaled(
                &self.direction[0], -slope / max(fabs(self.eigenvalues[j]), 1e-12),
                &self.second[j, 0], count,
            )
        for j in range(count):
            longest = max(longest, fabs(self.direction[j]))
        if longest > MAX_STEP_LENGTH:
            for j in range(count):
                self.direction[j] *= MAX_STEP_LENGTH / longest
        return info == 0
