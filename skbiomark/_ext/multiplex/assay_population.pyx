"""A chain's law of log concentration: a regression whose errors are a mixture in each group.

The weights' Dirichlet prior is sparse, so a group uses only the components that it needs.
"""
import numpy as np

cimport cython
from libc.math cimport log, sqrt
from numpy.random.c_distributions cimport (
    random_standard_gamma, random_standard_normal, random_standard_t,
)

from ..common.linalg cimport add_scaled, clear, dot
from ..common.simd cimport Input, Output, vector_exp, vector_log
from .assay cimport squared
from .assay_moves cimport bit_generator_of, uniform

cdef extern from *:
    """
    #include "simd.h"
    SKB_WIDEST(mix_widest, skb_mix)
    """
    void mix_widest(void* task) noexcept nogil

cdef enum:
    # The degrees of freedom of the priors on the components' offsets and on their variances.
    OFFSET_DF = 6
    SD_DF = 4


@cython.final
@cython.auto_pickle(False)
cdef class Population:
    """The chain starts with each sample where its wells put it."""

    def __init__(self, Wells wells, model, start, rng):
        self.wells, self.generator, self.rng = wells, rng, bit_generator_of(rng)
        self.design, self.group, self.subject = model.design, model.group, model.subject
        self.n_samples, self.n_coefs = model.design.shape
        self.n_groups, self.n_subjects = model.n_groups, model.n_subjects
        self.coef_mean, self.coef_precision = model.coef_mean, model.coef_precision
        self.concentration, self.offset_scale = model.concentration, model.offset_scale
        self.subject_prior_sd = model.subject_prior_sd
        self.by_group = np.argsort(model.group, kind="stable")
        self.group_bounds = np.append(0, np.cumsum(np.bincount(model.group)))
        self.position, self.effect = np.array(start), np.zeros(self.n_subjects + 1)
        self.coef = &self.position[0]
        self.subject_sd, self.typical_sd = self.coef + self.n_coefs, self.coef + self.n_coefs + 1
        self.components = <Component*> (self.typical_sd + 1)
        self.member_of = model.group * N_COMPONENTS
        self.expected, self.residual, self.log_mixture = np.zeros((3, self.n_samples))
        self.heights = np.zeros((N_COMPONENTS, self.n_samples))
        self.moments, self.gaps = np.zeros((2, self.n_groups * N_COMPONENTS, 3))
        self.set_sample_priors()
        wells.place(0, self.n_samples)

    cdef void set_sample_priors(self) noexcept nogil:
        """Set `expected`, and give `wells` each sample's normal prior, given its component."""
        cdef const Component* component
        cdef double* mean = &self.wells.prior_mean[0]
        cdef double* precision = &self.wells.prior_precision[0]
        cdef Py_ssize_t i, first = self.n_groups
        for i in range(self.n_samples):
            self.expected[i] = self.coef[self.group[i]] + self.effect[self.subject[i]] + dot(
                &self.design[i, 0] + first, self.coef + first, self.n_coefs - first
            )
            component = self.components + self.member_of[i]
            mean[i], precision[i] = self.expected[i] + component.offset, 1 / squared(component.sd)

    cdef void weigh_residuals(self) noexcept nogil:
        """Set each sample's residual, its components' running total of density, and the log of all."""
        cdef Py_ssize_t j
        for j in range(self.n_samples):
            self.residual[j] = self.wells.x[self.by_group[j]] - self.expected[self.by_group[j]]
        mix_widest(<void*> self)

    cdef void draw_memberships(self) noexcept nogil:
        cdef double mark
        cdef Py_ssize_t j, k, chosen
        self.weigh_residuals()
        for k in range(self.n_groups * N_COMPONENTS):
            self.components[k].count = 0
        for j in range(self.n_samples):
            mark = uniform(self.rng) * self.heights[N_COMPONENTS - 1, j]
            chosen = self.group[self.by_group[j]] * N_COMPONENTS
            for k in range(N_COMPONENTS - 1):
                chosen += mark > self.heights[k, j]
            self.member_of[self.by_group[j]] = chosen
            self.components[chosen].count += 1

    cdef void draw_mixtures(self) noexcept nogil:
        """Given the memberships just drawn. Empty components are integrated out until the end."""
        cdef double rate = 1, shape = 1
        cdef Py_ssize_t g, k
        for g in range(self.n_groups):
            draw_weights(self, self.components + g * N_COMPONENTS)
            draw_occupied(self, g)
        for k in range(self.n_groups * N_COMPONENTS):
            if self.components[k].count:
                shape += SD_DF / 2.0
                rate += SD_DF / (2 * squared(self.components[k].sd))
        self.typical_sd[0] = sqrt(random_standard_gamma(self.rng, shape) / rate)
        for k in range(self.n_groups * N_COMPONENTS):
            if not self.components[k].count:
                self.draw_from_prior(k)
        self.set_sample_priors()

    cdef void draw_from_prior(self, Py_ssize_t k) noexcept nogil:
        self.components[k].offset = self.offset_scale * random_standard_t(self.rng, OFFSET_DF)
        self.components[k].sd = draw_sd(self, 0, 0)

    cdef double follow_wells(self, const double* trust, bint keeps_components) noexcept nogil:
        """Note how each component stands to its samples' readings, or else put it back there.

        A move of all the curves then takes the components along. `trust` weights the samples.
        Returns the components' log prior.
        """
        cdef double reading, centre, spread, total = 0
        cdef Component* component
        cdef double* sums
        cdef Py_ssize_t i, k
        self.wells.collect(0, self.n_samples)
        clear(&self.moments[0, 0], 3 * self.moments.shape[0])
        for i in range(self.n_samples):
            reading = self.wells.pull[i] / self.wells.information[i] - self.expected[i]
            sums = &self.moments[self.member_of[i], 0]
            sums[0] += trust[i]
            sums[1] += trust[i] * reading
            sums[2] += trust[i] * reading * reading
        for k in range(self.moments.shape[0]):
            component, sums = self.components + k, &self.moments[k, 0]
            centre = sums[1] / (component.count + 1)
            spread = sqrt(sums[2] - squared(sums[1]) / (sums[0] + 1e-9) + component.count - sums[0] + 1)
            if keeps_components:
                self.gaps[k, 0], self.gaps[k, 1] = component.offset - centre, component.sd / spread
            else:
                component.offset, component.sd = centre + self.gaps[k, 0], spread * self.gaps[k, 1]
            total += self.component_log_prior(k)
        if not keeps_components:
            self.set_sample_priors()
        return total

    cdef double component_log_prior(self, Py_ssize_t k) noexcept nogil:
        """Of its offset and its log SD."""
        cdef double ratio = self.typical_sd[0] / self.components[k].sd
        return SD_DF * (log(ratio) - squared(ratio) / 2) - (OFFSET_DF + 1) / 2.0 * log(
            OFFSET_DF + squared(self.components[k].offset / self.offset_scale)
        )

    cdef double log_prior(self) noexcept nogil:
        """Of the position but for the weights, with every SD on the log scale."""
        cdef double total = 2 * log(self.typical_sd[0]) - squared(self.typical_sd[0])
        cdef Py_ssize_t j, k
        total += log(self.subject_sd[0]) - squared(self.subject_sd[0] / self.subject_prior_sd) / 2
        for j in range(self.n_coefs):
            for k in range(self.n_coefs):
                total -= self.coef_precision[j, k] / 2 * (
                    (self.coef[j] - self.coef_mean[j]) * (self.coef[k] - self.coef_mean[k])
                )
        for k in range(self.n_groups * N_COMPONENTS):
            total += self.component_log_prior(k)
        return total


cdef void draw_weights(Population self, Component* components) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t k
    for k in range(N_COMPONENTS):
        # The least weight keeps densities from being subnormal numbers, which are slow.
        components[k].weight = 1e-30 + random_standard_gamma(
            self.rng, components[k].count + self.concentration / N_COMPONENTS
        )
        total += components[k].weight
    for k in range(N_COMPONENTS):
        components[k].weight /= total


cdef inline double draw_sd(Population self, double count, double squares) noexcept nogil:
    squares += SD_DF * squared(self.typical_sd[0])
    return sqrt(squares / (2 * random_standard_gamma(self.rng, (SD_DF + count) / 2)))


cdef void draw_occupied(Population self, Py_ssize_t g) noexcept nogil:
    """Draw group g's occupied components, and then its coefficient with them held in place."""
    cdef Component* components = self.components + g * N_COMPONENTS
    cdef double[N_COMPONENTS] sums, squares
    cdef double information = self.coef_precision[g, g], pull = 0, prior, precision, move
    cdef Py_ssize_t j, k
    for k in range(N_COMPONENTS):
        sums[k] = squares[k] = 0
    for j in range(self.group_bounds[g], self.group_bounds[g + 1]):
        k = self.member_of[self.by_group[j]] - g * N_COMPONENTS
        sums[k] += self.residual[j]
        squares[k] += squared(self.residual[j] - components[k].offset)
    for k in range(N_COMPONENTS):
        if components[k].count:
            components[k].sd = draw_sd(self, components[k].count, squares[k])
            # A t is a normal whose precision is gamma.
            prior = 2 * random_standard_gamma(self.rng, (OFFSET_DF + 1) / 2.0) / (
                OFFSET_DF * squared(self.offset_scale) + squared(components[k].offset)
            )
            precision = prior + components[k].count / squared(components[k].sd)
            components[k].offset = draw_normal(self, sums[k] / squared(components[k].sd), precision)
            information, pull = information + prior, pull + prior * components[k].offset
    for j in range(self.n_coefs):
        pull += self.coef_precision[g, j] * (self.coef_mean[j] - self.coef[j])
    move = draw_normal(self, pull, information)
    self.coef[g] += move
    for k in range(N_COMPONENTS):
        components[k].offset -= move


cdef inline double draw_normal(Population self, double pull, double precision) noexcept nogil:
    return pull / precision + random_standard_normal(self.rng) / sqrt(precision)


cdef void mix "skb_mix"(void* population) noexcept nogil:
    mix_groups(<Population> population)


cdef inline void mix_groups(Population self) noexcept nogil:
    cdef Py_ssize_t g, k, first, count
    for g in range(self.n_groups):
        first, count = self.group_bounds[g], self.group_bounds[g + 1] - self.group_bounds[g]
        for k in range(N_COMPONENTS):
            fill_heights(
                self.components[g * N_COMPONENTS + k], count, &self.residual[first],
                &self.heights[k, first],
            )
    for k in range(1, N_COMPONENTS):
        add_scaled(&self.heights[k, 0], 1, &self.heights[k - 1, 0], self.n_samples)
    fill_logs(self.n_samples, &self.heights[N_COMPONENTS - 1, 0], &self.log_mixture[0])


cdef inline void fill_heights(
    Component component, Py_ssize_t count, Input x, Output height
) noexcept nogil:
    cdef double inverse_sd = 1 / component.sd
    cdef Py_ssize_t j
    for j in range(count):
        height[j] = component.weight * inverse_sd * vector_exp(
            -min(squared((x[j] - component.offset) * inverse_sd) / 2, 600.0)
        )


cdef inline void fill_logs(Py_ssize_t count, Input values, Output logs) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        logs[j] = vector_log(values[j])
