"""Update a chain's log concentrations, alone or together with their population.

Drawing the population given the concentrations mixes well where the wells measure them. Where
the wells only bound them, the population must carry them along.
"""
import numpy as np

cimport cython
from libc.math cimport exp, log, sqrt
from numpy.random.c_distributions cimport random_standard_normal

from ..common.linalg cimport clear, rescale
from .assay cimport squared
from .assay_moves cimport accepts, any_size, copy, uniform
from .assay_population cimport N_COMPONENTS, Component


@cython.final
@cython.auto_pickle(False)
cdef class SampleMoves:
    def __init__(self, Population population):
        n_owners = max(population.n_groups * N_COMPONENTS, population.n_subjects)
        self.population, self.wells, self.rng = population, population.wells, population.rng
        self.gain = np.zeros(population.n_samples + 1)
        self.accepted = np.zeros(population.n_samples + 1, np.uint8)
        self.owner_gain, self.prior_gain = np.zeros((2, n_owners))
        self.owner_accepted = np.zeros(n_owners, np.uint8)
        self.saved_position = np.zeros(len(population.position))
        self.saved_effect = np.zeros(len(population.effect))
        self.everyone = np.zeros(population.n_samples, np.intp)

    cdef void draw_from_wells(self) noexcept nogil:
        """Propose each concentration from a t about its wells' reading, memberships summed out.

        Several dilutions or plates can disagree, so such a sample takes random steps half the time.
        """
        cdef double* scores = &self.wells.score[0]
        cdef const Py_ssize_t* bounds = &self.wells.own_bounds[0]
        cdef double share, score
        cdef Py_ssize_t i, count = self.wells.n_samples
        begin(self)
        add_log_mixtures(self, -1)
        for i in range(count):
            self.wells.prior_mean[i], self.wells.prior_precision[i] = self.population.expected[i], 0.1
        self.wells.standardize(0, count)
        for i in range(count):
            # The quantile of a t on 2 degrees of freedom.
            share = uniform(self.rng)
            score = (2 * share - 1) / sqrt(2 * share * (1 - share))
            if bounds[i + 1] - bounds[i] > 1 and uniform(self.rng) < 0.5:
                scores[i] += 2 * score
            else:
                self.gain[i] += 1.5 * log((2 + squared(score)) / (2 + squared(scores[i])))
                scores[i] = score
        self.wells.place(0, count)
        add_log_mixtures(self, 1)
        judge_samples(self)

    cdef void draw_from_population(self) noexcept nogil:
        """Propose each concentration from its group's mixture, memberships summed out."""
        cdef const Component* component
        cdef double mark
        cdef Py_ssize_t i, k, chosen
        begin(self)
        for i in range(self.wells.n_samples):
            component = self.population.components + self.population.group[i] * N_COMPONENTS
            mark, chosen = uniform(self.rng), 0
            for k in range(N_COMPONENTS - 1):
                mark -= component[k].weight
                chosen += mark > 0
            self.wells.x[i] = self.population.expected[i] + component[chosen].offset + (
                component[chosen].sd * random_standard_normal(self.rng)
            )
        judge_samples(self)

    cdef void carry_components(self) noexcept nogil:
        """Shift and stretch each occupied component. One pass over the wells serves them all.

        Draws from the prior bring a component back from far beyond the curve's ends.
        """
        cdef Component* components = self.population.components
        cdef const Component* saved = <Component*> (
            &self.saved_position[0] + (<double*> components - self.population.coef)
        )
        cdef Py_ssize_t k, count = self.population.n_groups * N_COMPONENTS
        pick_up(self)
        for k in range(count):
            if components[k].count and uniform(self.rng) < 0.3:
                self.population.draw_from_prior(k)
                self.prior_gain[k] = 0
            elif components[k].count:
                self.prior_gain[k] = -self.population.component_log_prior(k)
                jiggle(components + k, self.rng)
                self.prior_gain[k] += self.population.component_log_prior(k)
        carry(self, &self.population.member_of[0])
        for k in range(count):
            self.owner_accepted[k] = components[k].count > 0 and accepts(
                self.rng, self.owner_gain[k] + self.prior_gain[k]
            )
            if not self.owner_accepted[k]:
                components[k] = saved[k]
        put_down(self, &self.population.member_of[0])

    cdef void carry_regression(self) noexcept nogil:
        if self.population.n_coefs > self.population.n_groups:
            carry_coefficient(self)
        if self.population.n_subjects:
            carry_subjects(self)
            carry_subject_sd(self)


cdef void begin(SampleMoves self) noexcept nogil:
    clear(&self.gain[0], self.gain.shape[0])
    self.wells.add_sample_fits(-1, &self.gain[0])


cdef void reweigh(SampleMoves self) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(self.wells.n_plates):
        self.wells.weigh(k)
    self.wells.add_sample_fits(1, &self.gain[0])


cdef void judge_samples(SampleMoves self) noexcept nogil:
    cdef Py_ssize_t i
    reweigh(self)
    for i in range(self.wells.n_samples):
        self.accepted[i] = accepts(self.rng, self.gain[i])
    self.wells.settle_samples(&self.accepted[0])


cdef void add_log_mixtures(SampleMoves self, double sign) noexcept nogil:
    cdef Py_ssize_t j
    self.population.weigh_residuals()
    for j in range(self.wells.n_samples):
        self.gain[self.population.by_group[j]] += sign * self.population.log_mixture[j]


cdef inline void jiggle(Component* component, bitgen_t* rng) noexcept nogil:
    cdef double step = any_size(rng)
    component.offset += step * random_standard_normal(rng)
    component.sd *= exp(min(step, 1.5) * random_standard_normal(rng) / 2)


cdef void pick_up(SampleMoves self) noexcept nogil:
    """Start a move that carries the samples along, each at its score and in its component."""
    cdef Py_ssize_t i
    begin(self)
    self.wells.standardize(0, self.wells.n_samples)
    for i in range(self.wells.n_samples):
        self.gain[i] -= self.wells.density[i]
    copy(self.saved_position, self.population.position)
    copy(self.saved_effect, self.population.effect)


cdef void carry(SampleMoves self, const Py_ssize_t* owner) noexcept nogil:
    """Move the samples to suit the population, and total their gains by owner."""
    cdef Py_ssize_t i
    self.population.set_sample_priors()
    self.wells.place(0, self.wells.n_samples)
    reweigh(self)
    clear(&self.owner_gain[0], self.owner_gain.shape[0])
    for i in range(self.wells.n_samples):
        self.owner_gain[owner[i]] += self.gain[i] + self.wells.density[i]


cdef void put_down(SampleMoves self, const Py_ssize_t* owner) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(self.wells.n_samples):
        self.accepted[i] = self.owner_accepted[owner[i]]
    self.wells.settle_samples(&self.accepted[0])
    self.population.set_sample_priors()


cdef void judge_together(SampleMoves self, double log_prior_before) noexcept nogil:
    carry(self, &self.everyone[0])
    self.owner_accepted[0] = accepts(
        self.rng, self.owner_gain[0] + self.population.log_prior() - log_prior_before
    )
    if not self.owner_accepted[0]:
        copy(self.population.position, self.saved_position)
        copy(self.population.effect, self.saved_effect)
    put_down(self, &self.everyone[0])


cdef void carry_coefficient(SampleMoves self) noexcept nogil:
    cdef Py_ssize_t first = self.population.n_groups
    cdef Py_ssize_t j = first + <Py_ssize_t> ((self.population.n_coefs - first) * uniform(self.rng))
    cdef double* coef = self.population.coef
    cdef double before = self.population.log_prior()
    pick_up(self)
    coef[j] += any_size(self.rng) * random_standard_normal(self.rng)
    judge_together(self, before)


cdef void carry_subject_sd(SampleMoves self) noexcept nogil:
    """The subjects' effects are rescaled with their SD."""
    cdef double before = self.population.log_prior()
    cdef double factor = exp(any_size(self.rng) * random_standard_normal(self.rng) / 2)
    pick_up(self)
    rescale(self.population.subject_sd, factor, 1)
    rescale(&self.population.effect[0], factor, self.population.n_subjects)
    judge_together(self, before)


cdef void carry_subjects(SampleMoves self) noexcept nogil:
    """Propose each subject's effect from its prior."""
    cdef Py_ssize_t s
    pick_up(self)
    for s in range(self.population.n_subjects):
        self.population.effect[s] = self.population.subject_sd[0] * random_standard_normal(self.rng)
    carry(self, &self.population.subject[0])
    for s in range(self.population.n_subjects):
        self.owner_accepted[s] = accepts(self.rng, self.owner_gain[s])
        if not self.owner_accepted[s]:
            self.population.effect[s] = self.saved_effect[s]
    put_down(self, &self.population.subject[0])
