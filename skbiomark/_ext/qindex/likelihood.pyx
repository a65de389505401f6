"""Negative log-likelihoods of a linear predictor, up to constants, and their derivatives.

Derivatives are those at the coefficients of the latest loss. docs/method.md derives them.
"""
import numpy as np

from libc.math cimport INFINITY, exp, fabs, log

from ..common.linalg cimport (
    BLOCK_ROWS, add_gram, add_scaled, clear, dot, matmul, matvec, quadratic_forms, rescale,
    transposed_matvec,
)


cdef class Likelihood:
    """A sum over rows, whose first two derivatives in the predictor are residual and curvature."""

    def __init__(self, const double[:, ::1] design, const double[::1] weight):
        self.design = design
        self.weight = weight
        self.n_rows = design.shape[0]
        self.n_columns = design.shape[1]
        self.predictor, self.residual, self.curvature, self.leverage = np.zeros((4, self.n_rows))
        self.block = np.empty((BLOCK_ROWS, self.n_columns))

    cdef double loss_at(self, const double* coef) noexcept nogil:
        matvec(&self.design[0, 0], self.n_rows, self.n_columns, coef, &self.predictor[0])
        return self.loss_of_predictor()

    cdef double loss_of_predictor(self) noexcept nogil:
        return INFINITY

    cdef void fill_derivatives(self, double* gradient, double* hessian) noexcept nogil:
        cdef const double* design = &self.design[0, 0]
        transposed_matvec(design, self.n_rows, self.n_columns, &self.residual[0], gradient)
        clear(hessian, self.n_columns * self.n_columns)
        add_gram(
            design, self.n_rows, self.n_columns, &self.curvature[0], 1, &self.block[0, 0], hessian
        )

    cdef void fill_trace_gradient(self, const double[:, ::1] square, double* out) noexcept nogil:
        cdef const double* design = &self.design[0, 0]
        quadratic_forms(
            design, self.n_rows, self.n_columns, &square[0, 0], &self.block[0, 0], &self.leverage[0]
        )
        self.differentiate_trace(square)
        transposed_matvec(design, self.n_rows, self.n_columns, &self.leverage[0], out)

    cdef void differentiate_trace(self, const double[:, ::1] square) noexcept nogil:
        """Turn each row's leverage x' B x into the derivative of tr(B H) in its predictor."""
        clear(&self.leverage[0], self.n_rows)

    def evaluate(self, const double[::1] coef):
        """Return the loss, its gradient and its Hessian."""
        cdef double[::1] gradient = np.empty(self.n_columns)
        cdef double[:, ::1] hessian = np.empty((self.n_columns, self.n_columns))
        cdef double loss
        with nogil:
            loss = self.loss_at(&coef[0])
            self.fill_derivatives(&gradient[0], &hessian[0, 0])
        return loss, gradient.base, hessian.base

    def by_row(self, const double[::1] predictor):
        """Return the loss at this linear predictor, and each row's residual and curvature."""
        self.predictor[:] = predictor
        return self.loss_of_predictor(), np.array(self.residual), np.array(self.curvature)

    def trace_gradient(self, const double[:, ::1] square):
        """Return the gradient of tr(B H) for a fixed symmetric B, where H is the Hessian."""
        cdef double[::1] out = np.empty(self.n_columns)
        with nogil:
            self.fill_trace_gradient(square, &out[0])
        return out.base


cdef class ExponentialFamily(Likelihood):
    cdef const double[::1] response

    def __init__(self, design, weight, const double[::1] response):
        super().__init__(design, weight)
        self.response = response


cdef class Gaussian(ExponentialFamily):
    """Half the residual sum of squares."""

    cdef double loss_of_predictor(self) noexcept nogil:
        cdef double total = 0, error
        cdef Py_ssize_t i
        for i in range(self.n_rows):
            error = self.predictor[i] - self.response[i]
            self.residual[i] = self.weight[i] * error
            self.curvature[i] = self.weight[i]
            total += self.residual[i] * error
        return total / 2


cdef class Binomial(ExponentialFamily):
    """Logistic regression on responses of 0 and 1."""

    cdef double[::1] probability

    def __init__(self, design, weight, response):
        super().__init__(design, weight, response)
        self.probability = np.empty(self.n_rows)

    cdef double loss_of_predictor(self) noexcept nogil:
        cdef double total = 0, eta, odds, larger, positive
        cdef Py_ssize_t i
        for i in range(self.n_rows):
            eta = self.predictor[i]
            odds = exp(-fabs(eta))
            larger = 1 / (1 + odds)
            positive = eta > 0
            self.probability[i] = larger * (positive + (1 - positive) * odds)
            self.residual[i] = self.weight[i] * (self.probability[i] - self.response[i])
            self.curvature[i] = self.weight[i] * odds * larger * larger
            total += self.weight[i] * ((positive - self.response[i]) * eta - log(larger))
        return total

    cdef void differentiate_trace(self, const double[:, ::1] square) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_rows):
            self.leverage[i] *= self.curvature[i] * (1 - 2 * self.probability[i])


cdef class Poisson(ExponentialFamily):
    """Half the deviance, which stays small where the log-likelihood would lose digits."""

    cdef const double[::1] log_response

    def __init__(self, design, weight, response):
        super().__init__(design, weight, response)
        self.log_response = np.log(np.where(response > 0, response, 1))

    cdef double loss_of_predictor(self) noexcept nogil:
        cdef double total = 0, eta, mean, count
        cdef Py_ssize_t i
        for i in range(self.n_rows):
            eta, count = self.predictor[i], self.response[i]
            mean = exp(eta)
            self.residual[i] = self.weight[i] * (mean - count)
            self.curvature[i] = self.weight[i] * mean
            total += self.weight[i] * (mean - count + count * (self.log_response[i] - eta))
        return total

    cdef void differentiate_trace(self, const double[:, ::1] square) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_rows):
            self.leverage[i] *= self.curvature[i]


cdef struct Stage:
    # The rows that join the risk set at one event time: censored ones, then the events.
    Py_ssize_t start, first_event, stop
    # Its factors of the partial likelihood: one for Breslow, one per event for Efron.
    Py_ssize_t first_factor, n_factors
    # Risks are relative to exp(shift), the largest so far; decay converts the previous stage's.
    double shift, decay


STAGE = np.dtype(
    [(name, np.intp) for name in ("start", "first_event", "stop", "first_factor", "n_factors")]
    + [("shift", float), ("decay", float)]
)


cdef class Cox(Likelihood):
    """The partial likelihood. Rows come in the order of the `RiskSets`."""

    cdef readonly object risk_sets
    cdef Stage[::1] stages
    cdef Py_ssize_t n_stages, n_factors
    cdef double[::1] risk
    # Per factor: its weight, the share of the tied events that has left, and its total risk.
    cdef double[::1] factor_weight, departed, total_risk, correction
    # Per factor: the risk-weighted mean of the design, and that mean times B.
    cdef double[:, ::1] means, projected
    cdef double[::1] running, tied

    def __init__(self, design, weight, risk_sets, bint efron):
        cdef const Py_ssize_t[::1] first_event = risk_sets.first_event, size = risk_sets.size
        cdef Py_ssize_t s, i, k, n_events = 0
        cdef Stage* stage
        cdef double event_weight
        super().__init__(design, weight)
        self.risk_sets, self.n_stages = risk_sets, size.shape[0]
        for s in range(self.n_stages):
            n_events += size[s] - first_event[s]
        self.stages = np.empty(self.n_stages, STAGE)
        self.factor_weight, self.departed, self.total_risk, self.correction = np.empty(
            (4, n_events)
        )
        for s in range(self.n_stages):
            stage = &self.stages[s]
            stage.start = size[s - 1] if s else 0
            stage.first_event, stage.stop = first_event[s], size[s]
            event_weight = 0
            for i in range(stage.first_event, stage.stop):
                event_weight += self.weight[i]
            stage.first_factor = self.n_factors
            stage.n_factors = stage.stop - stage.first_event if efron else 1
            for k in range(stage.n_factors):
                self.factor_weight[self.n_factors + k] = event_weight / stage.n_factors
                self.departed[self.n_factors + k] = <double> k / stage.n_factors
            self.n_factors += stage.n_factors
        self.risk = np.empty(self.n_rows)
        self.means, self.projected = np.empty((2, self.n_factors, self.n_columns))
        self.running, self.tied = np.empty((2, self.n_columns))

    cdef double loss_of_predictor(self) noexcept nogil:
        cdef double loss = 0, shift = -INFINITY, total = 0, tied, largest, hazard = 0, excess
        cdef Py_ssize_t s, i, k
        cdef Stage* stage
        for s in range(self.n_stages):
            stage = &self.stages[s]
            largest = shift
            for i in range(stage.start, stage.stop):
                largest = max(largest, self.predictor[i])
            stage.decay = 1 if largest == shift else exp(shift - largest)
            stage.shift = shift = largest
            total *= stage.decay
            for i in range(stage.start, stage.stop):
                self.risk[i] = self.weight[i] * exp(self.predictor[i] - shift)
                total += self.risk[i]
            tied = 0
            for i in range(stage.first_event, stage.stop):
                tied += self.risk[i]
                loss -= self.weight[i] * (self.predictor[i] - shift)
            for k in range(stage.first_factor, stage.first_factor + stage.n_factors):
                self.total_risk[k] = total - self.departed[k] * tied
                loss += self.factor_weight[k] * log(self.total_risk[k])

        for s in range(self.n_stages - 1, -1, -1):
            stage = &self.stages[s]
            excess = 0
            for k in range(stage.first_factor, stage.first_factor + stage.n_factors):
                hazard += self.factor_weight[k] / self.total_risk[k]
                excess += self.departed[k] * self.factor_weight[k] / self.total_risk[k]
            for i in range(stage.start, stage.first_event):
                self.curvature[i] = self.residual[i] = self.risk[i] * hazard
            for i in range(stage.first_event, stage.stop):
                self.curvature[i] = self.risk[i] * (hazard - excess)
                self.residual[i] = self.curvature[i] - self.weight[i]
            hazard *= stage.decay
        return loss

    cdef void fill_means(self, const double* values, int width, double* means) noexcept nogil:
        """Average the rows of `values` over each factor's risk set."""
        cdef double* running = &self.running[0]
        cdef double* tied = &self.tied[0]
        cdef double departed, scale
        cdef Py_ssize_t s, i, k, j
        cdef Stage* stage
        clear(running, width)
        for s in range(self.n_stages):
            stage = &self.stages[s]
            if stage.decay != 1:
                rescale(running, stage.decay, width)
            for i in range(stage.start, stage.stop):
                add_scaled(running, self.risk[i], values + i * width, width)
            clear(tied, width)
            if stage.n_factors > 1:
                for i in range(stage.first_event, stage.stop):
                    add_scaled(tied, self.risk[i], values + i * width, width)
            for k in range(stage.first_factor, stage.first_factor + stage.n_factors):
                departed, scale = self.departed[k], 1 / self.total_risk[k]
                for j in range(width):
                    means[k * width + j] = (running[j] - departed * tied[j]) * scale

    cdef void fill_derivatives(self, double* gradient, double* hessian) noexcept nogil:
        Likelihood.fill_derivatives(self, gradient, hessian)
        self.fill_means(&self.design[0, 0], self.n_columns, &self.means[0, 0])
        add_gram(
            &self.means[0, 0], self.n_factors, self.n_columns, &self.factor_weight[0], -1,
            &self.block[0, 0], hessian,
        )

    cdef void differentiate_trace(self, const double[:, ::1] square) noexcept nogil:
        cdef int width = self.n_columns
        cdef double* running = &self.running[0]
        cdef double* tied = &self.tied[0]
        cdef double level = 0, tied_level, jump, term, slope
        cdef Py_ssize_t s, i, k
        cdef Stage* stage
        self.fill_means(&self.leverage[0], 1, &self.correction[0])
        matmul(
            &self.means[0, 0], self.n_factors, width, &square[0, 0], width, &self.projected[0, 0]
        )
        for i in range(self.n_rows):
            self.leverage[i] *= self.curvature[i]
        clear(running, width)
        for s in range(self.n_stages - 1, -1, -1):
            stage = &self.stages[s]
            clear(tied, width)
            tied_level = 0
            for k in range(stage.first_factor, stage.first_factor + stage.n_factors):
                jump = self.factor_weight[k] / self.total_risk[k]
                term = 2 * dot(&self.means[k, 0], &self.projected[k, 0], width) - self.correction[k]
                level += jump * term
                add_scaled(running, jump, &self.projected[k, 0], width)
                if self.departed[k] > 0:
                    tied_level += self.departed[k] * jump * term
                    add_scaled(tied, self.departed[k] * jump, &self.projected[k, 0], width)
            for i in range(stage.start, stage.stop):
                slope = level - 2 * dot(&self.design[i, 0], running, width)
                if i >= stage.first_event and stage.n_factors > 1:
                    slope -= tied_level - 2 * dot(&self.design[i, 0], tied, width)
                self.leverage[i] += self.risk[i] * slope
            if stage.decay != 1:
                level *= stage.decay
                rescale(running, stage.decay, width)

    def log_hazard_jumps(self):
        """Return the log of the baseline hazard's jump at each event time, earliest first."""
        cdef double[::1] out = np.empty(self.n_stages)
        cdef double jump
        cdef Py_ssize_t s, k
        cdef Stage* stage
        for s in range(self.n_stages):
            stage = &self.stages[s]
            jump = 0
            for k in range(stage.first_factor, stage.first_factor + stage.n_factors):
                jump += self.factor_weight[k] / self.total_risk[k]
            out[self.n_stages - 1 - s] = log(jump) - stage.shift
        return out.base
