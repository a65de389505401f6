"""The posterior density of a titer regression, in coordinates that make it nearly standard normal.

The parameters are mode + root x, with the diagonal of the random effects' factor on the log
scale. Each effect is written as its approximate conditional mean plus its conditional SD times a
coordinate, which avoids the funnels of both the centred and the non-centred form. The
approximation only shapes the coordinates: the density is exact.
"""
import numpy as np

from libc.math cimport INFINITY, exp, log, sqrt

from ..common.linalg cimport add_scaled, clear, dot
from ..common.nuts cimport LogDensity
from .rows cimport TiterRows


cdef class TiterPosterior(LogDensity):
    """The prior is -p' precision p / 2 + linear' p + powers' log(p).

    `effects` holds the design (columns, index, entries) and, for each effect: the parameter that
    is its scale, its mode, the mode's derivatives, and the data's precision over the prior's.
    """

    cdef TiterRows rows
    cdef int n_parameters
    cdef Py_ssize_t n_effects
    cdef const double[::1] mode, linear, powers, effect_mode, evidence
    cdef const double[:, ::1] root, precision, columns, drift
    cdef const Py_ssize_t[:, ::1] index, entries
    cdef const Py_ssize_t[::1] scale_of
    cdef double[::1] move, values, ratio, slope, offsets, effects, centre, gain, sd, sums

    def __init__(self, rows, mode, root, precision, linear, powers, effects=None):
        self.rows, self.mode, self.root = rows, mode, root
        self.precision, self.linear, self.powers = precision, linear, powers
        self.n_parameters = len(mode)
        self.move, self.values, self.ratio, self.slope = np.empty((4, len(mode)))
        self.offsets = np.empty(rows.n_rows)
        if effects is not None:
            self.columns, self.index = effects[0].T.copy(), effects[1].T.copy()
            self.entries = effects[2]
            self.scale_of, self.effect_mode, self.drift, self.evidence = effects[3:]
            self.n_effects = self.scale_of.shape[0]
        # A spare column lets the rows be addressed when there are no random effects.
        self.effects, self.centre, self.gain, self.sd, self.sums = np.empty((5, self.n_effects + 1))
        self.size = self.n_parameters + self.n_effects

    cdef double place(self, const double* position) noexcept nogil:
        """Set the parameters and effects, and return the effects' log prior and Jacobian."""
        cdef int size = self.n_parameters, a
        cdef Py_ssize_t j
        cdef double total = 0, ratio, variance
        for a in range(size):
            self.move[a] = dot(&self.root[a, 0], position, size)
            self.values[a] = self.mode[a] + self.move[a]
            if self.powers[a]:
                self.ratio[a] = exp(self.move[a])
                self.values[a] = self.mode[a] * self.ratio[a]
        for j in range(self.n_effects):
            ratio = self.ratio[self.scale_of[j]]
            variance = 1 / (1 + self.evidence[j] * ratio * ratio)
            self.sd[j], self.gain[j] = sqrt(variance), ratio * (1 + self.evidence[j]) * variance
            self.centre[j] = self.gain[j] * (
                self.effect_mode[j] + dot(&self.drift[j, 0], &self.move[0], size)
            )
            self.effects[j] = self.centre[j] + self.sd[j] * position[size + j]
            total += log(variance) - self.effects[j] * self.effects[j]
        return total / 2

    cdef double evaluate(self, const double* position, double* gradient) noexcept nogil:
        cdef int size = self.n_parameters, first = self.rows.n_parameters, a
        cdef double total = self.place(position), force, share, factor
        cdef double* offsets = &self.offsets[0]
        cdef double* slope = &self.slope[0]
        cdef double* by_effect = gradient + size
        cdef double* effects = &self.effects[0]
        cdef double* sums = &self.sums[0]
        cdef const double* column
        cdef const Py_ssize_t* index
        cdef Py_ssize_t n_rows = self.rows.n_rows, half = n_rows // 2, i, j
        clear(gradient, self.size)
        if not self.rows.move_to(&self.values[0]):
            return -INFINITY
        clear(offsets, n_rows)
        for a in range(first, size):
            column, factor = &self.columns[self.entries[0, a - first], 0], self.values[a]
            index = &self.index[self.entries[1, a - first], 0]
            for i in range(n_rows):
                offsets[i] += factor * column[i] * effects[index[i]]
        clear(slope, size)
        total += self.rows.add_gradient(offsets, slope)
        for a in range(first, size):
            column, factor = &self.columns[self.entries[0, a - first], 0], self.values[a]
            index = &self.index[self.entries[1, a - first], 0]
            # Neighbouring rows often share a level, so two sums run from far apart.
            clear(sums, self.n_effects)
            for i in range(half):
                sums[index[i]] += offsets[i] * column[i]
                sums[index[i + half]] += offsets[i + half] * column[i + half]
            for i in range(2 * half, n_rows):
                sums[index[i]] += offsets[i] * column[i]
            slope[a] = dot(sums, effects, self.n_effects)
            add_scaled(by_effect, factor, sums, self.n_effects)

        for a in range(size):
            force = dot(&self.precision[a, 0], &self.values[0], size)
            total += self.values[a] * (self.linear[a] - force / 2) + self.powers[a] * self.move[a]
            slope[a] += self.linear[a] - force
            if self.powers[a]:
                slope[a] = slope[a] * self.values[a] + self.powers[a]
        for j in range(self.n_effects):
            force, share = by_effect[j] - self.effects[j], 1 - self.sd[j] * self.sd[j]
            by_effect[j] = force * self.sd[j]
            add_scaled(slope, force * self.gain[j], &self.drift[j, 0], size)
            slope[self.scale_of[j]] += (
                force * (self.centre[j] * (1 - share) - share * self.effects[j]) - share
            )
        for a in range(size):
            add_scaled(gradient, slope[a], &self.root[a, 0], size)
        return total

    def transform(self, const double[:, :] positions):
        """Return the parameters, then the standardised effects, at each position."""
        result = np.array(positions, order="C")
        cdef double[:, ::1] out = result
        cdef Py_ssize_t i
        for i in range(out.shape[0]):
            self.place(&out[i, 0])
            out[i, :self.n_parameters] = self.values
            out[i, self.n_parameters:] = self.effects[: self.n_effects]
        return result
