"""Update a chain's standard curves: plate by plate, and then through what the plates share.

The position holds each plate's parameters, the noise parameters, and for each pool its plates'
means and then their log scatters. `rate` is how fast step sizes adapt, and is 0 after warm-up.
"""
import numpy as np

cimport cython
from libc.math cimport exp, expm1, log, sqrt
from libc.string cimport memcpy
from numpy.random.c_distributions cimport random_standard_gamma, random_standard_normal

from ..common.linalg cimport add_scaled
from .assay cimport (
    BLANK_OFFSET, LOG_ASYMMETRY, LOG_BACKGROUND_CV, LOG_CV, LOG_FLOOR, N_NOISE, PER_PLATE, POWER,
    Pair, least_variance, pair_log_likelihood, set_curve, squared,
)
from .assay_moves cimport (
    MAX_BLOCK, accepts, bit_generator_of, copy, propose, tune, unwhiten, whiten,
)

cdef enum:
    # The degrees of freedom of the prior on how far plates differ.
    SCATTER_DF = 3
    N_FLOOR_MOVES = 3


cdef struct Prior:
    double[PER_PLATE] mean
    double[PER_PLATE] precision


@cython.final
@cython.auto_pickle(False)
cdef class Curves:
    def __init__(self, Wells wells, plates, start, steps, rng):
        cdef Py_ssize_t count = wells.n_plates
        self.wells, self.generator, self.rng = wells, rng, bit_generator_of(rng)
        self.frames, self.pool_bounds = plates.frames, plates.pool_bounds
        self.priors, self.noise_prior = plates.priors, plates.noise_prior
        self.blank_bounds = np.searchsorted(plates.blank_plate, np.arange(count + 1))
        self.log_blank, self.blank_n_wells = plates.log_blank, plates.blank_n_wells
        self.position, self.saved_position = np.array([start, start])
        self.noise, self.steps = &self.position[count * PER_PLATE], steps
        self.roots = np.zeros((count, PER_PLATE, MAX_BLOCK))
        self.centres, self.scores = np.zeros((2, count, PER_PLATE))
        self.read_plates()

    def adopt(self, shapes, blocks, schedule):
        self.information, self.pull, self.cv_drift = shapes.information, shapes.pull, shapes.cv_drift
        self.bow, self.bow_frames = shapes.bow, shapes.bow_frames
        self.members, self.block_sizes = blocks.members, blocks.sizes
        self.block_roots, self.block_centres = blocks.roots, blocks.centres
        self.repeats, self.trust = schedule.repeats, schedule.trust

    cdef attach(self, Population population):
        self.population, self.saved_population = population, np.array(population.position)

    cdef void sweep(self, double rate) noexcept nogil:
        cdef Py_ssize_t pool
        for pool in range(self.priors.shape[0]):
            move_plates(self, pool, rate)
            draw_pool(self, pool)
        move_shared(self, rate)

    cdef void set_curves(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.wells.n_plates):
            draw_curve(self, k)

    cdef void read_plates(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.wells.n_plates):
            read_plate(self, k)

    cdef double log_density(self) noexcept nogil:
        """Of the wells and of the position, up to a constant."""
        cdef double value = shared_log_prior(self)
        cdef Py_ssize_t pool, k
        cdef Prior prior
        for pool in range(self.priors.shape[0]):
            value += pool_prior(self, pool, &prior) * pool_size(self, pool)
            for k in range(self.pool_bounds[pool], self.pool_bounds[pool + 1]):
                value += self.wells.plate_fit(k) + blanks_and_prior(self, k, &prior)
        return value


cdef inline double* plate_at(Curves self, Py_ssize_t k) noexcept nogil:
    return &self.position[k * PER_PLATE]


cdef inline double* means_at(Curves self, Py_ssize_t pool) noexcept nogil:
    return self.noise + N_NOISE + 2 * PER_PLATE * pool


cdef inline Py_ssize_t pool_size(Curves self, Py_ssize_t pool) noexcept nogil:
    return self.pool_bounds[pool + 1] - self.pool_bounds[pool]


cdef inline void draw_curve(Curves self, Py_ssize_t k) noexcept nogil:
    set_curve(self.wells.curves + k, &self.frames[k, 0], plate_at(self, k), self.noise)


cdef inline void read_plate(Curves self, Py_ssize_t k) noexcept nogil:
    draw_curve(self, k)
    self.wells.gauge(k)


cdef double blanks_and_prior(Curves self, Py_ssize_t k, const Prior* prior) noexcept nogil:
    """Blanks are log-t, with the background's coefficient of variation."""
    cdef const double* plate = plate_at(self, k)
    cdef double variance = log(1 + exp(2 * self.noise[LOG_BACKGROUND_CV]) + least_variance(1))
    cdef double log_variance = log(variance), value = 0
    cdef Py_ssize_t j
    for j in range(self.blank_bounds[k], self.blank_bounds[k + 1]):
        value += pair_log_likelihood(
            Pair(self.log_blank[j], 0, self.blank_n_wells[j], 0, 1),
            plate[LOG_FLOOR] + plate[BLANK_OFFSET], variance, log_variance, self.wells.df,
        )
    for j in range(PER_PLATE):
        value -= prior.precision[j] * squared(plate[j] - prior.mean[j]) / 2
    return value


cdef double pool_prior(Curves self, Py_ssize_t pool, Prior* prior) noexcept nogil:
    """Set the prior of the pool's plates, and return the log of its normalising factor."""
    cdef const double* means = means_at(self, pool)
    cdef double value = 0
    cdef Py_ssize_t j
    for j in range(PER_PLATE):
        prior.mean[j], prior.precision[j] = means[j], exp(-2 * means[PER_PLATE + j])
        value -= means[PER_PLATE + j]
    return value


cdef double shared_log_prior(Curves self) noexcept nogil:
    cdef const double* prior
    cdef double value = 0, log_scatter
    cdef Py_ssize_t pool, j
    for j in range(N_NOISE):
        value -= squared((self.noise[j] - self.noise_prior[j, 0]) / self.noise_prior[j, 1]) / 2
    for pool in range(self.priors.shape[0]):
        for j in range(PER_PLATE):
            prior, log_scatter = &self.priors[pool, j, 0], means_at(self, pool)[PER_PLATE + j]
            value -= squared((means_at(self, pool)[j] - prior[0]) / prior[1]) / 2
            value -= SCATTER_DF * (log_scatter + squared(prior[2]) * exp(-2 * log_scatter) / 2)
    return value


cdef double factorize(Curves self, Py_ssize_t k, const Prior* prior) noexcept nogil:
    """Set the root of plate k's approximate posterior, and return its log determinant."""
    cdef double* root = &self.roots[k, 0, 0]
    cdef const double* information = &self.information[k, 0, 0]
    cdef double[PER_PLATE] inverse
    cdef double value, determinant = 1
    cdef Py_ssize_t i, j, m
    # LAPACK's overhead is several times this arithmetic.
    for j in range(PER_PLATE):
        for i in range(j, PER_PLATE):
            value = information[i * PER_PLATE + j]
            for m in range(j):
                value -= root[i * MAX_BLOCK + m] * root[j * MAX_BLOCK + m]
            if i == j:
                value += prior.precision[j]
                inverse[j] = 1 / sqrt(value)
                determinant *= inverse[j]
            root[i * MAX_BLOCK + j] = value * inverse[j]
    return -log(determinant)


cdef void locate(Curves self, Py_ssize_t k, const Prior* prior) noexcept nogil:
    """Set the centre of plate k's approximate posterior, given its root."""
    cdef const double* root = &self.roots[k, 0, 0]
    cdef double[PER_PLATE] solved, origin
    cdef double drift = (
        self.cv_drift[<int> LOG_BACKGROUND_CV] * self.noise[LOG_BACKGROUND_CV]
        + self.cv_drift[<int> POWER] * self.noise[POWER]
    )
    cdef double value
    cdef Py_ssize_t i, j
    for i in range(PER_PLATE):
        value = self.pull[k, i] + prior.precision[i] * prior.mean[i]
        value += drift * self.information[k, i, <int> LOG_CV]
        for j in range(i):
            value -= root[i * MAX_BLOCK + j] * solved[j]
        solved[i], origin[i] = value * (1 / root[i * MAX_BLOCK + i]), 0
    unwhiten(root, origin, solved, &self.centres[k, 0], PER_PLATE)


cdef inline void bend(Curves self, Py_ssize_t k, double* plate, double sign) noexcept nogil:
    """The posterior is a ridge that bows as the asymmetry changes. This shear keeps volumes."""
    cdef double spread = self.bow_frames[k, 1]
    cdef double amount = sqrt(squared(plate[LOG_ASYMMETRY] - self.bow_frames[k, 0]) + spread)
    add_scaled(plate, sign * (amount - self.bow_frames[k, 2]), &self.bow[k, 0], PER_PLATE)


cdef void score_plate(Curves self, Py_ssize_t k, double* scores) noexcept nogil:
    cdef double[PER_PLATE] straight
    memcpy(straight, plate_at(self, k), sizeof(straight))
    bend(self, k, straight, -1)
    whiten(&self.roots[k, 0, 0], &self.centres[k, 0], straight, scores, PER_PLATE)


cdef void place_plate(Curves self, Py_ssize_t k, const double* scores) noexcept nogil:
    unwhiten(&self.roots[k, 0, 0], &self.centres[k, 0], scores, plate_at(self, k), PER_PLATE)
    bend(self, k, plate_at(self, k), 1)
    read_plate(self, k)


cdef void move_plates(Curves self, Py_ssize_t pool, double rate) noexcept nogil:
    """Each plate's prior is given the pool's other plates, with their means integrated out."""
    cdef double[PER_PLATE] sums, mean_variance
    cdef Prior prior, about_mean
    cdef Py_ssize_t j, k
    pool_prior(self, pool, &about_mean)
    for j in range(PER_PLATE):
        mean_variance[j] = 1 / (
            1 / squared(self.priors[pool, j, 1]) + (pool_size(self, pool) - 1) * about_mean.precision[j]
        )
        prior.precision[j] = 1 / (mean_variance[j] + 1 / about_mean.precision[j])
        sums[j] = pool_sum(self, pool, j)
    for k in range(self.pool_bounds[pool], self.pool_bounds[pool + 1]):
        for j in range(PER_PLATE):
            sums[j] -= plate_at(self, k)[j]
            prior.mean[j] = mean_variance[j] * (
                self.priors[pool, j, 0] / squared(self.priors[pool, j, 1])
                + sums[j] * about_mean.precision[j]
            )
        move_plate(self, k, &prior, rate)
        move_floor(self, k, &prior)
        for j in range(PER_PLATE):
            sums[j] += plate_at(self, k)[j]


cdef inline double pool_sum(Curves self, Py_ssize_t pool, Py_ssize_t j) noexcept nogil:
    cdef double value = 0
    cdef Py_ssize_t k
    for k in range(self.pool_bounds[pool], self.pool_bounds[pool + 1]):
        value += plate_at(self, k)[j]
    return value


cdef void move_plate(Curves self, Py_ssize_t k, const Prior* prior, double rate) noexcept nogil:
    """The samples that were read on this plate alone move with it."""
    cdef Py_ssize_t first = self.wells.sample_bounds[k], last = self.wells.sample_bounds[k + 1], _
    cdef double[PER_PLATE] scores, trial, kept
    cdef double* plate = plate_at(self, k)
    cdef double current, proposed, hastings
    cdef bint accepted
    factorize(self, k, prior)
    locate(self, k, prior)
    score_plate(self, k, scores)
    memcpy(kept, plate, sizeof(kept))
    current = self.wells.standardize(first, last) + self.wells.plate_fit(k)
    current += blanks_and_prior(self, k, prior)
    for _ in range(self.repeats[k]):
        hastings = propose(self.rng, scores, trial, PER_PLATE, self.steps[k])
        place_plate(self, k, trial)
        proposed = blanks_and_prior(self, k, prior) + self.wells.place(first, last)
        proposed += self.wells.weigh(k)
        accepted = accepts(self.rng, proposed - current + hastings)
        tune(&self.steps[k], accepted, rate)
        if accepted:
            current = proposed
            memcpy(scores, trial, sizeof(trial))
            memcpy(kept, plate, sizeof(kept))
            self.wells.settle_plate(k, True)
    memcpy(plate, kept, sizeof(kept))
    draw_curve(self, k)
    self.wells.settle_plate(k, False)


cdef void move_floor(Curves self, Py_ssize_t k, const Prior* prior) noexcept nogil:
    """Move the floor under signals that stay put, which scores do poorly for the faintest."""
    cdef double* log_floor = plate_at(self, k) + LOG_FLOOR
    cdef double cv = exp(self.noise[LOG_BACKGROUND_CV]), change, floor, log_ratio
    cdef bint accepted
    cdef Py_ssize_t _
    for _ in range(N_FLOOR_MOVES):
        change, floor = cv * 1.5 * random_standard_normal(self.rng), self.wells.curves[k].floor
        log_ratio = -self.wells.plate_fit(k) - blanks_and_prior(self, k, prior)
        # The noise is taken midway, so that the move back undoes this one.
        log_ratio += self.wells.slide(k, -floor * expm1(change), cv * floor * exp(change / 2) / 3)
        log_floor[0] += change
        draw_curve(self, k)
        accepted = accepts(self.rng, log_ratio + self.wells.weigh(k) + blanks_and_prior(self, k, prior))
        if accepted:
            self.wells.gauge(k)
        else:
            log_floor[0] -= change
            draw_curve(self, k)
        self.wells.settle_plate(k, accepted)


cdef void draw_pool(Curves self, Py_ssize_t pool) noexcept nogil:
    """Draw the means, and then the scatters, given the plates."""
    cdef double* means = means_at(self, pool)
    cdef const double* prior
    cdef double weight, precision, squares
    cdef Py_ssize_t j, k, count = pool_size(self, pool)
    for j in range(PER_PLATE):
        prior, weight = &self.priors[pool, j, 0], exp(-2 * means[PER_PLATE + j])
        precision = 1 / squared(prior[1]) + count * weight
        means[j] = (prior[0] / squared(prior[1]) + pool_sum(self, pool, j) * weight) / precision
        means[j] += random_standard_normal(self.rng) / sqrt(precision)
        squares = SCATTER_DF * squared(prior[2])
        for k in range(self.pool_bounds[pool], self.pool_bounds[pool + 1]):
            squares += squared(plate_at(self, k)[j] - means[j])
        means[PER_PLATE + j] = log(
            squares / (2 * random_standard_gamma(self.rng, (SCATTER_DF + count) / 2.0))
        ) / 2


cdef double follow_shared(Curves self, bint keeps_plates) noexcept nogil:
    """Set the plates' and the samples' scores, or else set the plates and samples from them.

    Returns the joint log density of the shared parameters and those scores.
    """
    cdef double value = shared_log_prior(self)
    cdef Py_ssize_t pool, k
    cdef Prior prior
    for pool in range(self.priors.shape[0]):
        value += pool_prior(self, pool, &prior) * pool_size(self, pool)
        for k in range(self.pool_bounds[pool], self.pool_bounds[pool + 1]):
            value -= factorize(self, k, &prior)
            locate(self, k, &prior)
            if keeps_plates:
                score_plate(self, k, &self.scores[k, 0])
                value += self.wells.plate_fit(k)
            else:
                place_plate(self, k, &self.scores[k, 0])
            value += blanks_and_prior(self, k, &prior)
    if self.trust.shape[0]:
        value += self.population.follow_wells(&self.trust[0], keeps_plates)
    if keeps_plates:
        return value + self.wells.standardize(0, self.wells.n_samples)
    value += self.wells.place(0, self.wells.n_samples)
    for k in range(self.wells.n_plates):
        value += self.wells.weigh(k)
    return value


cdef void move_shared(Curves self, double rate) noexcept nogil:
    """Plates follow as far as their own wells let them, so many plates mix as fast as few."""
    cdef double current = follow_shared(self, True)
    cdef Py_ssize_t block, _
    save(self)
    for block in range(self.members.shape[0]):
        for _ in range(self.repeats[self.wells.n_plates + block]):
            current = move_block(self, block, current, rate)
    self.set_curves()
    self.wells.settle_all(False)
    if self.trust.shape[0]:
        copy(self.population.position, self.saved_population)
        self.population.set_sample_priors()


cdef void save(Curves self) noexcept nogil:
    copy(self.saved_position, self.position)
    if self.trust.shape[0]:
        copy(self.saved_population, self.population.position)


cdef double move_block(Curves self, Py_ssize_t block, double current, double rate) noexcept nogil:
    cdef const double* root = &self.block_roots[block, 0, 0]
    cdef double* step = &self.steps[self.wells.n_plates + block]
    cdef double[MAX_BLOCK] values, scores, trial
    cdef double hastings, proposed
    cdef Py_ssize_t j, size = self.block_sizes[block]
    cdef bint accepted
    for j in range(size):
        values[j] = self.position[self.members[block, j]]
    whiten(root, &self.block_centres[block, 0], values, scores, size)
    hastings = propose(self.rng, scores, trial, size, step[0])
    unwhiten(root, &self.block_centres[block, 0], trial, values, size)
    for j in range(size):
        self.position[self.members[block, j]] = values[j]
    proposed = follow_shared(self, False)
    accepted = accepts(self.rng, proposed - current + hastings)
    tune(step, accepted, rate)
    if not accepted:
        copy(self.position, self.saved_position)
        return current
    save(self)
    self.wells.settle_all(True)
    return proposed
