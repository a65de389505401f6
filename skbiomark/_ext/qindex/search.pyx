"""The search over smoothing parameters, each step of which refits the coefficients."""
import numpy as np

from libc.math cimport INFINITY, exp, log
from libc.string cimport memcpy

from .likelihood cimport Likelihood
from ..common.linalg cimport add_scaled, clear, dot
from .newton cimport Newton
from .smoothing cimport LocalCriterion

cdef enum:
    MAX_UPDATES = 100
    MAX_HALVINGS = 12
    LOG_SMOOTHING_RANGE = 20

cdef double LOOSE_TOLERANCE = 1e-6, TIGHT_TOLERANCE = 1e-15, GRADIENT_TOLERANCE = 1e-4
# Separation shows as variances this many times those of the null model.
cdef double SEPARATION_INFLATION = 1e5
# Less suffices if the search is still creeping towards a perfect fit at its last update.
cdef double CREEPING_INFLATION = 1e2


def balance_points(const double[:] information, const double[:] penalty):
    """Per penalised column, the log smoothing at which the penalty equals the information."""
    cdef double[::1] out = np.empty(penalty.shape[0])
    return out.base[: fill_balance_points(information, penalty, &out[0])]


cdef int fill_balance_points(
    const double[:] information, const double[:] penalty, double* out
) noexcept nogil:
    cdef double least = 1e-100
    cdef int i, count = 0
    for i in range(penalty.shape[0]):
        if penalty[i] > 0:
            least = max(least, 1e-10 * information[i])
    for i in range(penalty.shape[0]):
        if penalty[i] > 0:
            out[count] = log(max(information[i], least) / penalty[i])
            count += 1
    return count


cdef class Search:
    """`residual_df` is 0 where the scale is known. A `separated` search accepts any variances."""

    cdef Newton newton
    cdef LocalCriterion local
    cdef bint separated, converged
    cdef double loss_unit, criterion
    cdef double[:, ::1] null_hessian
    cdef double[::1] log_smoothing, proposal, lower, upper, best_coef, trace_gradient, scratch

    def __init__(self, likelihood, ridge, penalties, double residual_df, bint separated):
        self.newton = Newton(likelihood, ridge)
        self.local = LocalCriterion(penalties, residual_df)
        self.separated = separated
        # A spare column lets the rows be addressed when there is no penalty.
        cdef double[:, ::1] by_penalty = np.empty((4, self.local.count + 1))
        cdef double[:, ::1] by_column = np.empty((3 + self.local.size, self.local.size))
        self.log_smoothing, self.proposal = by_penalty[0], by_penalty[1]
        self.lower, self.upper = by_penalty[2], by_penalty[3]
        self.best_coef, self.trace_gradient, self.scratch = by_column[0], by_column[1], by_column[2]
        self.null_hessian = by_column[3:]
        self.local.coef, self.local.gradient = self.newton.coef, self.newton.gradient
        self.local.hessian, self.local.trace_gradient = self.newton.hessian, self.trace_gradient

    def run(self, const double[::1] null_coef):
        """Return None if the likelihood keeps rising as some coefficients grow without bound.

        Otherwise return the coefficients, the loss, its Hessian, the inverse of the penalised
        Hessian, the log smoothing parameters, the criterion and whether the search converged.
        """
        cdef bint found
        with nogil:
            self.choose_start(&null_coef[0])
            found = self.climb(&null_coef[0])
        if not found:
            return None
        return (
            np.asarray(self.newton.coef), self.newton.loss, np.asarray(self.newton.hessian),
            np.asarray(self.newton.inverse), np.asarray(self.log_smoothing)[: self.local.count],
            self.criterion, self.converged,
        )

    cdef void choose_start(self, const double* null_coef) noexcept nogil:
        """Start where each penalty about matches the information, and set the bounds."""
        cdef double null_loss = self.newton.likelihood.loss_at(null_coef), total, highest
        cdef double* balance = &self.scratch[0]
        cdef int i, j, count
        self.loss_unit = null_loss if self.local.residual_df else 1
        self.newton.likelihood.fill_derivatives(balance, &self.null_hessian[0, 0])
        for j in range(self.local.count):
            for i in range(self.local.size):
                self.trace_gradient[i] = self.null_hessian[i, i]
            count = fill_balance_points(self.trace_gradient, self.local.penalties[j], balance)
            total, highest = 0, -INFINITY
            for i in range(count):
                total += balance[i]
                highest = max(highest, balance[i])
            self.log_smoothing[j] = total / count
            self.lower[j] = total / count - LOG_SMOOTHING_RANGE
            self.upper[j] = highest + LOG_SMOOTHING_RANGE

    cdef bint climb(self, const double* null_coef) noexcept nogil:
        cdef double* log_smoothing = &self.log_smoothing[0]
        cdef int _update
        if not self.find_mode(log_smoothing, null_coef, LOOSE_TOLERANCE) or self.is_inflated():
            return False
        self.criterion = self.expand(log_smoothing)
        for _update in range(MAX_UPDATES):
            memcpy(&self.best_coef[0], &self.newton.coef[0], self.local.size * sizeof(double))
            if not self.step():
                self.converged = True
                break
            if self.is_inflated():
                return False
        else:
            if self.variance_ratio() > CREEPING_INFLATION and not self.separated:
                return False
            memcpy(&self.best_coef[0], &self.newton.coef[0], self.local.size * sizeof(double))
        if not self.find_mode(log_smoothing, &self.best_coef[0], TIGHT_TOLERANCE):
            return False
        return not self.is_inflated()

    cdef bint step(self) noexcept nogil:
        """Head for the local criterion's minimum, halving the step until it gains enough."""
        cdef double* proposal = &self.proposal[0]
        cdef double* start = &self.scratch[0]
        cdef double gain, value
        cdef int count = self.local.count, j, _halving
        memcpy(proposal, &self.log_smoothing[0], count * sizeof(double))
        self.local.descend(self.proposal, self.lower, self.upper, GRADIENT_TOLERANCE)
        gain = self.criterion - self.local.evaluate(proposal)
        if not gain > GRADIENT_TOLERANCE * GRADIENT_TOLERANCE:
            return False
        memcpy(start, &self.local.moved[0], self.local.size * sizeof(double))
        for _halving in range(MAX_HALVINGS):
            if self.find_mode(proposal, start, LOOSE_TOLERANCE):
                value = self.expand(proposal)
                # Settling for less than a quarter lets steps that overshoot swing to and fro.
                if value < self.criterion - gain / 4:
                    memcpy(&self.log_smoothing[0], proposal, count * sizeof(double))
                    self.criterion = value
                    return True
            if gain < LOOSE_TOLERANCE:
                break
            for j in range(count):
                proposal[j] = (proposal[j] + self.log_smoothing[j]) / 2
            start, gain = &self.best_coef[0], gain / 2
        return False

    cdef bint find_mode(
        self, const double* log_smoothing, const double* start, double tolerance
    ) noexcept nogil:
        cdef double* penalty = &self.newton.penalty[0]
        cdef int j
        clear(penalty, self.local.size)
        for j in range(self.local.count):
            add_scaled(penalty, exp(log_smoothing[j]), &self.local.penalties[j, 0], self.local.size)
        return self.newton.minimize(start, tolerance * self.loss_unit)

    cdef double expand(self, const double* log_smoothing) noexcept nogil:
        """Expand the criterion at the mode just found, and return its value there."""
        self.newton.likelihood.fill_trace_gradient(self.newton.inverse, &self.trace_gradient[0])
        self.local.loss = self.newton.loss
        return self.local.evaluate(log_smoothing)

    cdef double variance_ratio(self) noexcept nogil:
        cdef int size = self.local.size
        return dot(&self.newton.inverse[0, 0], &self.null_hessian[0, 0], size * size)

    cdef bint is_inflated(self) noexcept nogil:
        return not self.separated and self.variance_ratio() > SEPARATION_INFLATION
