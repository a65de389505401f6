"""One Markov chain for a quantile regression whose slopes are thresholded sums of blocks.

The target uses the check loss itself, with no latent weights. Its normal approximation, with
precision X'X tau (1 - tau) / scale^2 plus the prior's, only shapes the moves:

- Coefficients are slice sampled along the directions that this precision whitens.
- Blocks are born, die or swap by reversible jumps. The blocks that stay keep their whitened
  coordinates, so they make up for the change, and new ones come from a scoring step.

A column of the model is a Level 1 column times a basis function. Only those of included blocks
exist, each in a `slot`. A block's coefficients are N(sign * eta, eta^2), which is peNMIG.
"""
import numpy as np

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport M_LN2, exp, fabs, log, log1p, pow, sqrt
from libc.string cimport memcpy
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport (
    random_beta, random_standard_exponential, random_standard_gamma, random_standard_normal,
    random_standard_uniform,
)
from scipy.linalg.cython_blas cimport dasum, daxpy, dgemm, dtrmv, dtrsv

from ..common.linalg cimport cholesky, clear, matvec

cdef enum:
    SWAPS_PER_SWEEP = 5
    # Warm-up lowers the scale to its value over this many sweeps, with a sampled threshold held.
    COOLING_SWEEPS = 80
    # The slice's bracket, in standard deviations of the normal approximation.
    BRACKET = 7

cdef packed struct Block:
    Py_ssize_t slope
    Py_ssize_t basis
    Py_ssize_t size
    Py_ssize_t offset
    Py_ssize_t kind
    Py_ssize_t parent
    Py_ssize_t sibling
    Py_ssize_t group_without_parent
    Py_ssize_t group_with_parent
    Py_ssize_t forced
    double slab

# One end of a jump: the blocks that only it has, and its slots, the shared ones first.
cdef struct Side:
    int n_blocks
    Py_ssize_t[2] blocks
    int size
    int* slots
    double* factor
    int stride


cdef inline void add_multiple(double* target, double factor, double* source, int n) noexcept nogil:
    cdef int step = 1
    daxpy(&n, &factor, source, &step, target, &step)


cdef inline void whiten(Side* side, double* vector) noexcept nogil:
    cdef int step = 1
    dtrmv("L", "T", "N", &side.size, side.factor, &side.stride, vector, &step)


cdef inline void unwhiten(Side* side, int size, double* vector) noexcept nogil:
    cdef int step = 1
    dtrsv("L", "T", "N", &size, side.factor, &side.stride, vector, &step)


cdef inline double log_sum_of_signs(double x) noexcept nogil:
    """The log density of an even mixture of N(1, 1) and N(-1, 1), without the log(2 pi) / 2."""
    return log1p(exp(-2 * fabs(x))) - M_LN2 - (fabs(x) - 1) ** 2 / 2


cdef class QuantileSampler:
    """See `skbiomark.quantico._sampling` for the arguments. Block 0 must be forced."""

    cdef public double scale, threshold
    cdef object bit_generator
    cdef bitgen_t* rng
    cdef const double[::1] y
    cdef const double[:, ::1] level1, basis, rate_prior
    cdef const Block[::1] blocks
    cdef double quantile, slab_shape, threshold_shape, threshold_scale, scale_shape, scale_rate
    cdef double loss, hot_scale, working_scale
    cdef int n, n_slots, n_present, capacity
    cdef Py_ssize_t n_warm
    # By block, by group of blocks and by coefficient.
    cdef unsigned char[::1] included
    cdef double[::1] eta, frequency, birth_rate, death_rate, coef, sign
    cdef double[:, ::1] log_rate, group_count
    # By slot.
    cdef Py_ssize_t[::1] block_at, coef_at
    cdef double[:, ::1] columns, gram, factors
    cdef int[:, ::1] orders
    cdef double[::1] values, whitened, projection, score
    # By slope that has a slot, and by subject.
    cdef Py_ssize_t[::1] place_of, present
    cdef double[:, ::1] parts, steps
    cdef double[::1] residual, trial, working, ones

    def __init__(
        self, y, level1, basis, blocks, rate_prior, *, quantile, slab_shape, scale, hot_scale,
        scale_prior, threshold, threshold_prior, capacity, bit_generator,
    ):
        self.y, self.level1, self.basis, self.blocks = y, level1, basis, blocks
        self.rate_prior, self.quantile, self.slab_shape = rate_prior, quantile, slab_shape
        self.scale, self.hot_scale, self.threshold = scale, hot_scale, threshold
        self.scale_shape, self.scale_rate = scale_prior or (0, 0)
        self.threshold_shape, self.threshold_scale = threshold_prior or (0, 0)
        self.bit_generator = bit_generator
        self.rng = <bitgen_t*> PyCapsule_GetPointer(bit_generator.capsule, "BitGenerator")

        n, n_blocks, n_coefs = len(y), len(blocks), blocks["size"].sum()
        self.n, self.capacity = n, min(capacity, n_coefs)
        room = self.capacity + 2 * blocks["size"].max()
        self.included = np.zeros(n_blocks, np.uint8)
        self.eta, self.frequency, self.birth_rate, self.death_rate = np.zeros((4, n_blocks))
        self.coef, self.sign = np.zeros(n_coefs), np.ones(n_coefs)
        self.log_rate, self.group_count = np.zeros((2, len(rate_prior), 2))
        self.block_at, self.coef_at = np.zeros((2, room), np.intp)
        self.columns, self.gram = np.empty((room, n)), np.empty((room, room))
        self.factors, self.orders = np.empty((2, room * room)), np.empty((2, room), np.intc)
        self.values, self.whitened, self.projection, self.score = np.zeros((4, room))
        self.place_of, self.present = np.zeros((2, len(level1)), np.intp)
        self.parts, self.steps = np.empty((2, min(len(level1), room), n))
        self.residual, self.trial, self.working, self.ones = np.ones((4, n))

        cdef Py_ssize_t block
        for block in np.flatnonzero(blocks["forced"]):
            self.included[block], self.eta[block] = True, self.draw_eta(block)
            self.n_slots = self.add_columns(block, self.n_slots)
        self.extend_gram(0, self.n_slots)
        self.adapt()

    @property
    def residuals(self):
        """Those of the latest sweep."""
        return np.array(self.residual)

    @property
    def is_cooling(self):
        return self.n_warm < COOLING_SWEEPS

    def warm_up(self, Py_ssize_t n_sweeps):
        """Sweep while cooling, and while learning how often to try each block."""
        cdef Py_ssize_t _
        cdef double heat
        with nogil:
            for _ in range(n_sweeps):
                heat = max(1 - self.n_warm / <double> COOLING_SWEEPS, 0)
                self.sweep(self.scale * pow(max(self.hot_scale / self.scale, 1), heat), heat > 0)
                self.n_warm += 1
                self.adapt()

    def sample(self, Py_ssize_t n_draws, Py_ssize_t thinning, const Py_ssize_t[::1] watched):
        """Return draws of the coefficients, and of (watched fits..., threshold, scale)."""
        cdef Py_ssize_t draw, i, _, n_watched = watched.shape[0]
        cdef double[:, ::1] coefs = np.empty((n_draws, self.coef.shape[0]))
        cdef double[:, ::1] outputs = np.empty((n_draws, n_watched + 2))
        with nogil:
            for draw in range(n_draws):
                for _ in range(thinning):
                    self.sweep(self.scale, False)
                memcpy(&coefs[draw, 0], &self.coef[0], self.coef.shape[0] * sizeof(double))
                for i in range(n_watched):
                    outputs[draw, i] = self.y[watched[i]] - self.residual[watched[i]]
                outputs[draw, n_watched] = self.threshold
                outputs[draw, n_watched + 1] = self.scale
        return coefs.base, outputs.base

    cdef void sweep(self, double scale, bint is_cooling) noexcept nogil:
        cdef Py_ssize_t block, _
        self.working_scale = scale
        self.update_rates()
        self.update_slabs()
        self.slice_coefficients()
        if self.threshold_shape and not is_cooling:
            self.update_threshold()
        for block in range(self.blocks.shape[0]):
            if not self.blocks[block].forced:
                self.try_birth_or_death(block)
        for _ in range(SWAPS_PER_SWEEP):
            self.try_swap()
        if self.scale_shape and not is_cooling:
            self.scale = (self.scale_rate + self.loss) / random_standard_gamma(
                self.rng, self.scale_shape + self.n
            )

    cdef void adapt(self) noexcept nogil:
        """Spend jumps on the blocks that are in doubt, and on the children of included ones."""
        cdef Py_ssize_t b, parent
        cdef double weight = min(2.0 / (self.n_warm + 1), 1), share
        for b in range(self.blocks.shape[0]):
            self.frequency[b] += weight * (self.included[b] - self.frequency[b])
            share, parent = self.frequency[b], self.blocks[b].parent
            self.birth_rate[b] = min(
                0.03 + 0.2 * (1 if parent < 0 else self.frequency[parent]) + 6 * share, 1
            )
            self.death_rate[b] = min(0.25 + 6 * (1 - share), 1)

    cdef inline bint accepts(self, double log_ratio) noexcept nogil:
        return log_ratio > -random_standard_exponential(self.rng)

    # The likelihood

    cdef int add_columns(self, Py_ssize_t block, int slot) noexcept nogil:
        """Write a block's columns from `slot` on, and return the next free slot."""
        cdef const Block* spec = &self.blocks[block]
        cdef const double* level1 = &self.level1[spec.slope, 0]
        cdef const double* function
        cdef double* column
        cdef Py_ssize_t k, i
        for k in range(spec.size):
            function, column = &self.basis[spec.basis + k, 0], &self.columns[slot + k, 0]
            for i in range(self.n):
                column[i] = level1[i] * function[i]
            self.block_at[slot + k], self.coef_at[slot + k] = block, spec.offset + k
        return slot + spec.size

    cdef void extend_gram(self, int start, int stop) noexcept nogil:
        cdef int count = stop - start, stride = self.gram.shape[1]
        cdef double one = 1, zero = 0
        dgemm("T", "N", &stop, &count, &self.n, &one, &self.columns[0, 0], &self.n,
              &self.columns[start, 0], &self.n, &zero, &self.gram[start, 0], &stride)

    cdef void find_slopes(self, Side* side) noexcept nogil:
        """Give each slope that the side has a row of `parts` and `steps`."""
        cdef Py_ssize_t k, slope, place
        self.n_present = 0
        for k in range(side.size):
            slope = self.blocks[self.block_at[side.slots[k]]].slope
            place = self.place_of[slope]
            if place >= self.n_present or self.present[place] != slope:
                self.place_of[slope], self.present[self.n_present] = self.n_present, slope
                self.n_present += 1

    cdef void spread(self, int* slots, int size, double* values, double* out) noexcept nogil:
        """Sum columns times values by slope, which gives T_j beta_j before the threshold."""
        cdef Py_ssize_t k, place
        clear(out, <Py_ssize_t> self.n_present * self.n)
        for k in range(size):
            place = self.place_of[self.blocks[self.block_at[slots[k]]].slope]
            add_multiple(out + place * self.n, values[k], &self.columns[slots[k], 0], self.n)

    cdef double check_loss(self, double distance, double threshold) noexcept nogil:
        """Return the loss at `parts + distance * steps`, leaving the residuals in `trial`."""
        cdef double* trial = &self.trial[0]
        cdef const double* level1
        cdef double* part
        cdef double* step
        cdef double value, cutoff, total
        cdef int i, place, n = self.n, one = 1
        memcpy(trial, &self.y[0], n * sizeof(double))
        for place in range(self.n_present):
            part = &self.parts[place, 0]
            step = &self.steps[place, 0] if distance else part
            level1 = &self.level1[self.present[place], 0]
            cutoff = threshold if self.present[place] else 0
            for i in range(n):
                value = part[i] + distance * step[i]
                trial[i] -= value if fabs(value) > cutoff * fabs(level1[i]) else 0
        matvec(trial, 1, n, &self.ones[0], &total)
        return dasum(&n, trial, &one) / 2 + (self.quantile - 0.5) * total

    cdef void keep_trial(self, double loss) noexcept nogil:
        self.loss = loss
        memcpy(&self.residual[0], &self.trial[0], self.n * sizeof(double))

    # The normal approximation

    cdef inline double curvature(self) noexcept nogil:
        return self.quantile * (1 - self.quantile) / (self.working_scale * self.working_scale)

    cdef bint factorise(self, Side* side) noexcept nogil:
        cdef int i, j, a, b, size = side.size
        cdef double curvature = self.curvature(), eta
        cdef double* row
        side.stride = size
        for i in range(size):
            a, row = side.slots[i], side.factor + i * size
            for j in range(i, size):
                b = side.slots[j]
                row[j] = curvature * self.gram[max(a, b), min(a, b)]
            eta = self.eta[self.block_at[a]]
            # The margin keeps repeated columns positive definite.
            row[i] = row[i] * (1 + 1e-10) + 0.5 / (eta * eta)
        return cholesky(side.factor, size)

    cdef void scoring_step(self, Side* side, double* residual, int n_slots) noexcept nogil:
        """Set `score` to the side's whitened coefficients after a step from these residuals."""
        cdef double curvature = self.curvature(), precision = 1 / self.working_scale
        cdef double above = self.quantile * precision, below = above - precision
        cdef double* working = &self.working[0]
        cdef const double* y = &self.y[0]
        cdef int i, step = 1
        for i in range(self.n):
            working[i] = below if residual[i] < 0 else above
        for i in range(self.n):
            working[i] += curvature * (y[i] - residual[i])
        matvec(&self.columns[0, 0], n_slots, self.n, working, &self.projection[0])
        for i in range(side.size):
            self.score[i] = self.projection[side.slots[i]]
        dtrsv("L", "N", "N", &side.size, side.factor, &side.stride, &self.score[0], &step)

    cdef Side empty_side(self, int which) noexcept nogil:
        cdef Side side
        side.n_blocks = side.size = side.stride = 0
        side.blocks[0] = side.blocks[1] = -1
        side.slots, side.factor = &self.orders[which, 0], &self.factors[which, 0]
        return side

    # Moves within a model

    cdef void slice_coefficients(self) noexcept nogil:
        cdef Side side = self.empty_side(0)
        cdef int k
        side.size = self.n_slots
        for k in range(side.size):
            side.slots[k], self.values[k] = k, self.coef[self.coef_at[k]]
        self.find_slopes(&side)
        self.spread(side.slots, side.size, &self.values[0], &self.parts[0, 0])
        self.keep_trial(self.check_loss(0, self.threshold))
        if self.factorise(&side):
            for k in range(side.size):
                clear(&self.values[0], k)
                self.values[k] = 1
                unwhiten(&side, k + 1, &self.values[0])
                self.slice_along(side.slots, k + 1, &self.values[0])

    cdef void slice_along(self, int* slots, int size, double* direction) noexcept nogil:
        cdef double linear = 0, quadratic = 0, eta, distance, loss
        cdef Py_ssize_t k, at
        for k in range(size):
            eta, at = self.eta[self.block_at[k]], self.coef_at[k]
            linear += direction[k] / eta * (self.coef[at] / eta - self.sign[at])
            quadratic += (direction[k] / eta) ** 2 / 2
        self.spread(slots, size, direction, &self.steps[0, 0])

        # Below the threshold the likelihood is flat, and far wider than its approximation.
        cdef double width = BRACKET * (8 if random_standard_uniform(self.rng) < 0.05 else 1)
        cdef double low = -width * random_standard_uniform(self.rng), high = low + width
        cdef double depth = random_standard_exponential(self.rng)
        while high - low > 1e-9:
            distance = low + (high - low) * random_standard_uniform(self.rng)
            loss = self.check_loss(distance, self.threshold)
            if (loss - self.loss) / self.working_scale + distance * (
                linear + distance * quadratic
            ) < depth:
                self.keep_trial(loss)
                for k in range(self.n_present):
                    add_multiple(&self.parts[k, 0], distance, &self.steps[k, 0], self.n)
                for k in range(size):
                    self.coef[self.coef_at[k]] += distance * direction[k]
                return
            if distance < 0:
                low = distance
            else:
                high = distance

    cdef void update_threshold(self) noexcept nogil:
        """Propose from the gamma prior, then by ever shorter steps. `parts` must be current."""
        cdef double proposal, log_ratio, step, loss
        cdef int attempt
        for attempt in range(4):
            if attempt:
                step = random_standard_normal(self.rng) * pow(0.3, attempt - 1)
                proposal = self.threshold * exp(step)
                log_ratio = (
                    self.threshold_shape * step - (proposal - self.threshold) / self.threshold_scale
                )
            else:
                proposal = self.threshold_scale * random_standard_gamma(
                    self.rng, self.threshold_shape
                )
                log_ratio = 0
            loss = self.check_loss(0, proposal)
            if self.accepts(log_ratio + (self.loss - loss) / self.working_scale):
                self.threshold = proposal
                self.keep_trial(loss)

    # The prior

    cdef double draw_eta(self, Py_ssize_t block) noexcept nogil:
        cdef double variance = self.blocks[block].slab / random_standard_gamma(
            self.rng, self.slab_shape
        )
        return fabs(random_standard_normal(self.rng)) * sqrt(variance)

    cdef double log_slab(self, double* values, Py_ssize_t size, double eta) noexcept nogil:
        """The density of a block's coefficients given eta, with their signs summed out."""
        cdef double total = -size * log(eta)
        cdef Py_ssize_t k
        for k in range(size):
            total += log_sum_of_signs(values[k] / eta)
        return total

    cdef double log_eta_posterior(self, const Block* spec, double eta) noexcept nogil:
        """On the log scale. Integrating out its inverse gamma variance makes eta a Student t."""
        return (
            self.log_slab(&self.coef[spec.offset], spec.size, eta)
            + log(eta)
            - (self.slab_shape + 0.5) * log1p(eta * eta / (2 * spec.slab))
        )

    cdef void draw_signs(self, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t at, start = self.blocks[block].offset
        cdef double odds_against
        for at in range(start, start + self.blocks[block].size):
            odds_against = exp(-2 * self.coef[at] / self.eta[block])
            self.sign[at] = 1 if random_standard_uniform(self.rng) * (1 + odds_against) < 1 else -1

    cdef void update_slabs(self) noexcept nogil:
        cdef Py_ssize_t block, _
        cdef const Block* spec
        cdef double current, proposed, eta
        for block in range(self.blocks.shape[0]):
            spec = &self.blocks[block]
            # A forced block starts at exactly zero, which would pull eta there.
            if not self.included[block] or not self.coef[spec.offset]:
                continue
            current = self.log_eta_posterior(spec, self.eta[block])
            for _ in range(3):
                eta = self.eta[block] * exp(1.6 * random_standard_normal(self.rng) / sqrt(spec.size))
                proposed = self.log_eta_posterior(spec, eta)
                if self.accepts(proposed - current):
                    self.eta[block], current = eta, proposed
            self.draw_signs(block)

    cdef inline Py_ssize_t group_of(self, Py_ssize_t block) noexcept nogil:
        cdef const Block* spec = &self.blocks[block]
        if spec.parent >= 0 and self.included[spec.parent]:
            return spec.group_with_parent
        return spec.group_without_parent

    cdef void update_rates(self) noexcept nogil:
        cdef Py_ssize_t block, group
        cdef double rate
        clear(&self.group_count[0, 0], 2 * self.group_count.shape[0])
        for block in range(self.blocks.shape[0]):
            if not self.blocks[block].forced:
                self.group_count[self.group_of(block), self.included[block]] += 1
        for group in range(self.group_count.shape[0]):
            rate = random_beta(
                self.rng,
                self.rate_prior[group, 0] + self.group_count[group, 1],
                self.rate_prior[group, 1] + self.group_count[group, 0],
            )
            self.log_rate[group, 0], self.log_rate[group, 1] = log1p(-rate), log(rate)

    cdef double log_inclusion(self, Py_ssize_t block) noexcept nogil:
        """The prior's factors for a block and the rest of its slope, where its children are."""
        cdef Py_ssize_t other = block
        cdef double total = 0
        while other < self.blocks.shape[0] and self.blocks[other].slope == self.blocks[block].slope:
            if other == block or self.blocks[other].parent == block:
                total += self.log_rate[self.group_of(other), self.included[other]]
            other += 1
        return total

    cdef double toggle(self, Side* side) noexcept nogil:
        """Flip the side's own blocks, and return the change in their log prior."""
        cdef double change = 0
        cdef int k
        for k in range(side.n_blocks):
            change -= self.log_inclusion(side.blocks[k])
            self.included[side.blocks[k]] ^= 1
            change += self.log_inclusion(side.blocks[k])
        return change

    # Moves between models

    cdef void try_birth_or_death(self, Py_ssize_t block) noexcept nogil:
        cdef double forth = self.birth_rate[block], back = self.death_rate[block]
        if self.included[block]:
            forth, back = back, forth
        if random_standard_uniform(self.rng) >= forth:
            return
        cdef Side old = self.empty_side(0), new = self.empty_side(1)
        cdef Side* side = &old if self.included[block] else &new
        side.n_blocks, side.blocks[0] = 1, block
        self.jump(&old, &new, log(back / forth))

    cdef inline bint is_rival(self, Py_ssize_t block, Py_ssize_t other, bint across) noexcept nogil:
        cdef const Block* a = &self.blocks[block]
        cdef const Block* b = &self.blocks[other]
        return not self.included[other] and (
            a.basis == b.basis if across else a.slope == b.slope and a.kind == b.kind
        )

    cdef void try_swap(self) noexcept nogil:
        """Move a block, perhaps with its sibling, to another slope or another Level 2 column."""
        cdef Py_ssize_t n_blocks = self.blocks.shape[0], block = -1, rival = -1, count = 0, other
        for other in range(n_blocks):
            count += self.included[other]
        count = <Py_ssize_t> (count * random_standard_uniform(self.rng))
        while count >= 0:
            block += 1
            count -= self.included[block]
        if self.blocks[block].forced:
            return

        cdef bint across = random_standard_uniform(self.rng) < 0.75
        cdef double total = 0, left
        for other in range(n_blocks):
            if self.is_rival(block, other, across):
                total += self.birth_rate[other]
        left = total * random_standard_uniform(self.rng)
        for other in range(n_blocks):
            if left >= 0 and self.is_rival(block, other, across):
                rival, left = other, left - self.birth_rate[other]
        if rival < 0:
            return

        cdef Side old = self.empty_side(0), new = self.empty_side(1)
        old.n_blocks = new.n_blocks = 1
        old.blocks[0], new.blocks[0] = block, rival
        cdef Py_ssize_t leaving = self.blocks[block].sibling, coming = self.blocks[rival].sibling
        if (
            leaving >= 0 and coming >= 0 and self.included[leaving] and not self.included[coming]
            and random_standard_uniform(self.rng) < 0.7
        ):
            old.n_blocks = new.n_blocks = 2
            old.blocks[1], new.blocks[1] = leaving, coming
        cdef double forth = self.birth_rate[rival] / total
        cdef double back = self.birth_rate[block] / (
            total - self.birth_rate[rival] + self.birth_rate[block]
        )
        if old.n_blocks == 1 and leaving >= 0 and coming >= 0:
            # Going alone was a choice in whichever direction the sibling could have come along.
            if self.included[leaving] and not self.included[coming]:
                forth *= 0.3
            elif self.included[coming] and not self.included[leaving]:
                back *= 0.3
        self.jump(&old, &new, log(back / forth))

    cdef int lay_out(self, Side* old, Side* new) noexcept nogil:
        """Order both sides' slots, make the new columns, and return how many slots are shared."""
        cdef int slot, k, shared = 0, stop = self.n_slots
        for slot in range(self.n_slots):
            if self.block_at[slot] != old.blocks[0] and self.block_at[slot] != old.blocks[1]:
                old.slots[shared] = new.slots[shared] = slot
                shared += 1
        old.size = new.size = shared
        for k in range(old.n_blocks):
            for slot in range(self.n_slots):
                if self.block_at[slot] == old.blocks[k]:
                    old.slots[old.size] = slot
                    old.size += 1
        for k in range(new.n_blocks):
            self.eta[new.blocks[k]] = self.draw_eta(new.blocks[k])
            stop = self.add_columns(new.blocks[k], stop)
        for slot in range(self.n_slots, stop):
            new.slots[new.size] = slot
            new.size += 1
        if new.n_blocks:
            self.extend_gram(self.n_slots, stop)
        return shared

    cdef bint factorise_both(self, Side* old, Side* new) noexcept nogil:
        """A side with no blocks of its own is the leading part of the other."""
        if old.n_blocks and not self.factorise(old) or new.n_blocks and not self.factorise(new):
            return False
        if not old.n_blocks:
            old.factor, old.stride = new.factor, new.stride
        if not new.n_blocks:
            new.factor, new.stride = old.factor, old.stride
        return True

    cdef double log_prior(self, Side* side, int shared, double* values) noexcept nogil:
        """The density of a side's coefficients, up to what both sides have in common."""
        cdef double total = 0
        cdef Py_ssize_t k, slot, size, start = shared
        for k in range(shared):
            slot = side.slots[k]
            total -= (
                values[k] / self.eta[self.block_at[slot]] - self.sign[self.coef_at[slot]]
            ) ** 2 / 2
        for k in range(side.n_blocks):
            size = self.blocks[side.blocks[k]].size
            total += self.log_slab(values + start, size, self.eta[side.blocks[k]])
            start += size
        return total

    cdef double log_proposal(self, Side* side, int shared, double* whitened) noexcept nogil:
        """The density of a side's own coefficients, whose whitened mean is in `score`."""
        cdef double total = 0
        cdef int k
        for k in range(shared, side.size):
            total += log(side.factor[k * side.stride + k]) - (whitened[k] - self.score[k]) ** 2 / 2
        return total

    cdef void jump(self, Side* old, Side* new, double log_ratio) noexcept nogil:
        cdef int shared = self.lay_out(old, new), k
        cdef int n_slots = self.n_slots + new.size - shared
        cdef double* whitened = &self.whitened[0]
        cdef double* values = &self.values[0]
        if new.size > self.capacity or not self.factorise_both(old, new):
            return
        for k in range(old.size):
            whitened[k] = self.coef[self.coef_at[old.slots[k]]]
        log_ratio -= self.log_prior(old, shared, whitened)
        whiten(old, whitened)

        memcpy(values, whitened, shared * sizeof(double))
        if new.n_blocks:
            self.scoring_step(new, &self.residual[0], n_slots)
            for k in range(shared, new.size):
                values[k] = self.score[k] + random_standard_normal(self.rng)
            log_ratio -= self.log_proposal(new, shared, values)
        unwhiten(new, new.size, values)
        log_ratio += self.log_prior(new, shared, values)

        self.find_slopes(new)
        self.spread(new.slots, new.size, values, &self.parts[0, 0])
        cdef double loss = self.check_loss(0, self.threshold)
        if old.n_blocks:
            self.scoring_step(old, &self.trial[0], self.n_slots)
            log_ratio += self.log_proposal(old, shared, whitened)
        log_ratio += self.toggle(old) + self.toggle(new) + (self.loss - loss) / self.working_scale
        if self.accepts(log_ratio):
            self.keep_trial(loss)
            self.adopt(old, new, shared)
        else:
            self.toggle(old)
            self.toggle(new)

    cdef void adopt(self, Side* old, Side* new, int shared) noexcept nogil:
        """Make the new side the state, closing the gaps between its slots, which increase."""
        cdef int k, j, slot
        for k in range(shared, old.size):
            self.coef[self.coef_at[old.slots[k]]] = 0
        for k in range(new.size):
            slot = new.slots[k]
            self.coef[self.coef_at[slot]] = self.values[k]
            if slot != k:
                self.block_at[k], self.coef_at[k] = self.block_at[slot], self.coef_at[slot]
                memcpy(&self.columns[k, 0], &self.columns[slot, 0], self.n * sizeof(double))
                for j in range(k + 1):
                    self.gram[k, j] = self.gram[slot, new.slots[j]]
        self.n_slots = new.size
        for k in range(new.n_blocks):
            self.draw_signs(new.blocks[k])
