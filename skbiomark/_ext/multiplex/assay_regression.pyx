"""Update a chain's coefficients and subjects, given the concentrations and their components.

That is a normal mixed model, so the subjects' effects are integrated out until they are drawn.
"""
import numpy as np

cimport cython
from libc.math cimport exp, log, sqrt
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_normal

from ..common.linalg cimport add_scaled, cholesky, cholesky_solve, clear, dot
from .assay cimport squared
from .assay_moves cimport accepts, any_size
from .assay_population cimport N_COMPONENTS


@cython.final
@cython.auto_pickle(False)
cdef class RegressionMoves:
    def __init__(self, Population population):
        self.population = population
        self.information, self.pull = np.zeros((2, population.n_subjects + 1))
        self.design_sums = np.zeros((population.n_subjects + 1, population.n_coefs))
        self.precision = np.zeros((population.n_coefs, population.n_coefs))
        self.move = np.zeros(population.n_coefs)

    cdef void sweep(self) noexcept nogil:
        if self.population.n_subjects:
            clear(&self.population.effect[0], self.population.n_subjects)
            move_spreads(self)
        elif self.population.n_coefs == self.population.n_groups:
            return
        draw_coefficients(self)
        draw_effects(self)
        self.population.set_sample_priors()


cdef inline double residual(RegressionMoves self, Py_ssize_t i) noexcept nogil:
    return self.population.wells.x[i] - self.population.wells.prior_mean[i]


cdef double sum_by_subject(RegressionMoves self) noexcept nogil:
    """Set `information` and `pull`, and return the log posterior of the position."""
    cdef double prior = 1 / squared(self.population.subject_sd[0]), weight, total = 0
    cdef Py_ssize_t i, s
    self.population.set_sample_priors()
    for s in range(self.population.n_subjects):
        self.information[s], self.pull[s] = prior, 0
    for i in range(self.population.n_samples):
        s, weight = self.population.subject[i], self.population.wells.prior_precision[i]
        self.information[s] += weight
        self.pull[s] += weight * residual(self, i)
        total += log(weight) - weight * squared(residual(self, i))
    for s in range(self.population.n_subjects):
        total += squared(self.pull[s]) / self.information[s] - log(self.information[s] / prior)
    return total / 2 + self.population.log_prior()


cdef void stretch(Population population, double within, double between) noexcept nogil:
    cdef double factor = exp(within)
    cdef Py_ssize_t k
    population.subject_sd[0] *= exp(between)
    population.typical_sd[0] *= factor
    for k in range(population.n_groups * N_COMPONENTS):
        population.components[k].sd *= factor


cdef void move_spreads(RegressionMoves self) noexcept nogil:
    cdef double current = sum_by_subject(self), proposed, within, between
    cdef bitgen_t* rng = self.population.rng
    cdef Py_ssize_t _
    for _ in range(3):
        within = any_size(rng) * random_standard_normal(rng) / 10
        between = any_size(rng) * random_standard_normal(rng) / 2
        stretch(self.population, within, between)
        proposed = sum_by_subject(self)
        if accepts(rng, proposed - current):
            current = proposed
        else:
            stretch(self.population, -within, -between)
    sum_by_subject(self)


cdef inline void add_observation(
    RegressionMoves self, const double* row, double weight, double value
) noexcept nogil:
    """Add to the normal equations. Only the upper triangle is read."""
    cdef Py_ssize_t j, size = self.move.shape[0]
    add_scaled(&self.move[0], weight * value, row, size)
    for j in range(size):
        if row[j] != 0:
            add_scaled(&self.precision[j, j], weight * row[j], row + j, size - j)


cdef void draw_coefficients(RegressionMoves self) noexcept nogil:
    cdef Py_ssize_t i, j, k, size = self.move.shape[0]
    cdef double weight, score
    for j in range(size):
        self.move[j] = 0
        for k in range(size):
            self.precision[j, k] = self.population.coef_precision[j, k]
            self.move[j] += self.precision[j, k] * (self.population.coef_mean[k] - self.population.coef[k])
    clear(&self.design_sums[0, 0], self.design_sums.shape[0] * size)
    for i in range(self.population.n_samples):
        weight = self.population.wells.prior_precision[i]
        add_observation(self, &self.population.design[i, 0], weight, residual(self, i))
        add_scaled(
            &self.design_sums[self.population.subject[i], 0], weight, &self.population.design[i, 0], size
        )
    for i in range(self.population.n_subjects):
        add_observation(self, &self.design_sums[i, 0], -1 / self.information[i], self.pull[i])
    cholesky(&self.precision[0, 0], size)
    # Noise whose covariance is the precision becomes, once solved, the posterior's own.
    for j in range(size):
        score = random_standard_normal(self.population.rng)
        add_scaled(&self.move[j], score, &self.precision[j, j], size - j)
    cholesky_solve(&self.precision[0, 0], size, &self.move[0])
    add_scaled(self.population.coef, 1, &self.move[0], size)


cdef void draw_effects(RegressionMoves self) noexcept nogil:
    cdef Py_ssize_t s
    for s in range(self.population.n_subjects):
        self.pull[s] -= dot(&self.design_sums[s, 0], &self.move[0], self.move.shape[0])
        self.population.effect[s] = self.pull[s] / self.information[s] + (
            random_standard_normal(self.population.rng) / sqrt(self.information[s])
        )
