"""The no-U-turn sampler (Hoffman and Gelman 2014), with multinomial draws (Betancourt 2017).

Momenta live in whitened coordinates, where a block-diagonal root of the covariance maps them
to moves of the position.
"""
import numpy as np

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, exp, isfinite, log, sqrt
from libc.string cimport memcpy
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_normal, random_standard_uniform

from .linalg cimport add_scaled, clear, dot

cdef enum:
    MAX_DEPTH = 10
    # The vectors of a point: position, gradient, whitened gradient and momentum.
    POSITION = 0
    GRADIENT = 1
    FORCE = 2
    MOMENTUM = 3
    # The vectors of a stretch of trajectory: its first and last momenta, and the sum of all.
    FIRST = 0
    LAST = 1
    TOTAL = 2

cdef double DIVERGENCE = 1000

STATISTICS = ("lp", "acceptance_rate", "n_steps", "diverging", "energy", "step_size")


cdef class LogDensity:
    """A target to sample. Subclasses set `size`, and may keep scratch space: one serves a chain."""

    cdef double evaluate(self, const double* position, double* gradient) noexcept nogil:
        """Return the log density up to a constant, and overwrite `gradient`."""
        return -INFINITY

    def __call__(self, const double[::1] position):
        cdef double[::1] gradient = np.empty(self.size)
        if position.shape[0] != self.size:
            raise ValueError(f"Expected {self.size} parameters, got {position.shape[0]}.")
        return self.evaluate(&position[0], &gradient[0]), gradient.base


cdef class CallableDensity(LogDensity):
    """A Python function that returns a log density and its gradient, for trying out a model."""

    cdef object function

    def __init__(self, function, Py_ssize_t size):
        self.function, self.size = function, size

    cdef double evaluate(self, const double* position, double* gradient) noexcept nogil:
        with gil:
            value, slope = self.function(np.array(<const double[:self.size]> position))
            np.asarray(<double[:self.size]> gradient)[:] = slope
            return value


cdef class Nuts:
    """One chain. Its draws do not depend on how the iterations are split among calls."""

    cdef LogDensity density
    cdef object bit_generator
    cdef bitgen_t* rng
    cdef Py_ssize_t size
    cdef const double[::1] roots, scales
    cdef const Py_ssize_t[::1] block_sizes
    cdef double[:, ::1] current, candidate
    cdef double[:, :, ::1] ends, stretches
    cdef double log_density, candidate_log_density, start_energy, acceptance, n_steps
    cdef bint diverged
    cdef public double step_size, target_acceptance
    cdef public int max_depth
    # Dual averaging of the log step size.
    cdef double n_tuned, mean_shortfall, anchor, mean_log_step

    def __init__(self, LogDensity density, const double[::1] start, bit_generator):
        self.density, self.size, self.bit_generator = density, density.size, bit_generator
        self.rng = <bitgen_t*> PyCapsule_GetPointer(bit_generator.capsule, "BitGenerator")
        self.current, self.candidate = np.empty((2, 3, self.size))
        self.ends = np.empty((2, 4, self.size))
        self.stretches = np.empty((MAX_DEPTH + 2, 3, self.size))
        self.step_size, self.target_acceptance, self.max_depth = 0.25, 0.8, MAX_DEPTH
        self.log_density, gradient = density(start)
        if not (isfinite(self.log_density) and np.isfinite(gradient).all()):
            raise ValueError("The log density is not finite where the chain starts.")
        np.asarray(self.current)[:2] = start, gradient
        self.set_metric([], np.ones(self.size))

    def set_metric(self, roots, scales):
        """Take square roots R of the leading blocks' covariances R R', then the others' scales.

        This restarts the tuning of the step size.
        """
        self.block_sizes = np.array([len(root) for root in roots], np.intp)
        # A spare element lets both arrays be addressed when they would be empty.
        self.roots = np.concatenate([*(np.ravel(root) for root in roots), [0.0]])
        self.scales = np.append(scales, 0.0)
        if sum(self.block_sizes) + len(scales) != self.size:
            raise ValueError("The metric does not match the number of parameters.")
        self.whiten(&self.current[GRADIENT, 0], &self.current[FORCE, 0])
        self.n_tuned = self.mean_shortfall = 0
        self.anchor = self.mean_log_step = log(self.step_size)

    def settle_step_size(self):
        """Replace the latest trial step size by the tuned average."""
        self.step_size = exp(self.mean_log_step)

    def run(self, Py_ssize_t count, bint tune):
        """Return the positions, gradients and STATISTICS of `count` iterations."""
        cdef double[:, ::1] positions = np.empty((count, self.size))
        cdef double[:, ::1] gradients = np.empty((count, self.size))
        cdef double[:, ::1] statistics = np.empty((count, len(STATISTICS)))
        cdef Py_ssize_t i
        with nogil:
            for i in range(count):
                self.transition()
                self.copy(&positions[i, 0], &self.current[POSITION, 0], 1)
                self.copy(&gradients[i, 0], &self.current[GRADIENT, 0], 1)
                statistics[i, 0] = self.log_density
                statistics[i, 1] = self.acceptance / self.n_steps
                statistics[i, 2] = self.n_steps
                statistics[i, 3] = self.diverged
                statistics[i, 4] = self.start_energy
                statistics[i, 5] = self.step_size
                if tune:
                    self.tune_step_size(statistics[i, 1])
        return positions.base, gradients.base, statistics.base

    cdef inline void copy(self, double* target, const double* source, int count) noexcept nogil:
        memcpy(target, source, count * self.size * sizeof(double))

    cdef void tune_step_size(self, double acceptance) noexcept nogil:
        cdef double log_step, memory
        self.n_tuned += 1
        self.mean_shortfall += (self.target_acceptance - acceptance - self.mean_shortfall) / (
            self.n_tuned + 10
        )
        # Gentler than the usual gain of 20, which leaves short warm-ups with too small a step.
        log_step = self.anchor - 5 * sqrt(self.n_tuned) * self.mean_shortfall
        memory = self.n_tuned ** -0.75
        self.mean_log_step += memory * (log_step - self.mean_log_step)
        self.step_size = exp(log_step)

    cdef void whiten(self, const double* gradient, double* force) noexcept nogil:
        cdef const double* root = &self.roots[0]
        cdef const double* scales = &self.scales[0]
        cdef Py_ssize_t start = 0, block, width, i
        for block in range(self.block_sizes.shape[0]):
            width = self.block_sizes[block]
            clear(force + start, width)
            for i in range(width):
                add_scaled(force + start, gradient[start + i], root, width)
                root += width
            start += width
        for i in range(self.size - start):
            force[start + i] = scales[i] * gradient[start + i]

    cdef double leapfrog(self, double* point, double step) noexcept nogil:
        cdef double* force = point + FORCE * self.size
        cdef double* momentum = point + MOMENTUM * self.size
        cdef const double* root = &self.roots[0]
        cdef const double* scales = &self.scales[0]
        cdef Py_ssize_t start = 0, block, width, i
        cdef double log_density
        add_scaled(momentum, step / 2, force, self.size)
        for block in range(self.block_sizes.shape[0]):
            width = self.block_sizes[block]
            for i in range(width):
                point[start + i] += step * dot(root, momentum + start, width)
                root += width
            start += width
        for i in range(self.size - start):
            point[start + i] += step * scales[i] * momentum[start + i]
        log_density = self.density.evaluate(point, point + GRADIENT * self.size)
        self.whiten(point + GRADIENT * self.size, force)
        add_scaled(momentum, step / 2, force, self.size)
        return log_density

    cdef void begin_stretch(self, Py_ssize_t level, const double* momentum) noexcept nogil:
        cdef int vector
        for vector in range(3):
            self.copy(&self.stretches[level, vector, 0], momentum, 1)

    cdef bint join_turns(self, Py_ssize_t level, int far, int near) noexcept nogil:
        """Append stretch level + 1 to the `near` end of stretch `level`; tell if it turns back.

        Each half is also tested with the other's adjoining point, or periodic orbits slip by.
        """
        cdef const double* outer = &self.stretches[level, far, 0]
        cdef double* inner = &self.stretches[level, near, 0]
        cdef double* total = &self.stretches[level, TOTAL, 0]
        cdef const double* first = &self.stretches[level + 1, FIRST, 0]
        cdef const double* last = &self.stretches[level + 1, LAST, 0]
        cdef const double* added = &self.stretches[level + 1, TOTAL, 0]
        cdef double a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, left, right
        cdef Py_ssize_t i
        for i in range(self.size):
            left, right = total[i] + first[i], added[i] + inner[i]
            total[i] += added[i]
            a += outer[i] * total[i]
            b += last[i] * total[i]
            c += outer[i] * left
            d += first[i] * left
            e += inner[i] * right
            f += last[i] * right
            inner[i] = last[i]
        return min(a, b, c, d, e, f) <= 0

    cdef double extend(self, int end, Py_ssize_t count) noexcept nogil:
        """Build stretch 1 from `count` steps past an end, and draw `candidate` from it.

        Returns its weight relative to the starting point, or -1 if it turned or diverged.
        """
        cdef double* point = &self.ends[end, 0, 0]
        cdef const double* momentum = point + MOMENTUM * self.size
        cdef double step = self.step_size if end == LAST else -self.step_size
        cdef double total = 0, log_density, error, weight
        cdef Py_ssize_t level = 0, taken, pending
        for taken in range(1, count + 1):
            log_density = self.leapfrog(point, step)
            error = dot(momentum, momentum, self.size) / 2 - log_density - self.start_energy
            self.n_steps += 1
            if not (-INFINITY < error < DIVERGENCE):
                self.diverged = True
                return -1
            weight = exp(min(-error, 600))
            self.acceptance += min(weight, 1)
            total += weight
            if random_standard_uniform(self.rng) * total <= weight:
                self.copy(&self.candidate[0, 0], point, 3)
                self.candidate_log_density = log_density
            level += 1
            self.begin_stretch(level, momentum)
            # Stretches of equal length merge, as the carries of a binary counter do.
            pending = taken
            while pending % 2 == 0:
                level -= 1
                pending //= 2
                if self.join_turns(level, FIRST, LAST):
                    return -1
        return total

    cdef void transition(self) noexcept nogil:
        cdef double* momentum = &self.ends[FIRST, MOMENTUM, 0]
        cdef double total = 1, added
        cdef Py_ssize_t i
        cdef int depth, end
        self.copy(&self.ends[FIRST, 0, 0], &self.current[0, 0], 3)
        for i in range(self.size):
            momentum[i] = random_standard_normal(self.rng)
        self.copy(&self.ends[LAST, 0, 0], &self.ends[FIRST, 0, 0], 4)
        self.begin_stretch(0, momentum)
        self.start_energy = dot(momentum, momentum, self.size) / 2 - self.log_density
        self.acceptance = self.n_steps = 0
        self.diverged = False
        for depth in range(min(self.max_depth, MAX_DEPTH)):
            end = random_standard_uniform(self.rng) < 0.5
            added = self.extend(end, 1 << depth)
            if added < 0:
                break
            if random_standard_uniform(self.rng) * total < added:
                self.copy(&self.current[0, 0], &self.candidate[0, 0], 3)
                self.log_density = self.candidate_log_density
            total += added
            if self.join_turns(0, 1 - end, end):
                break
