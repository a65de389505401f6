"""Random effects: the sparse algebra of their curvature, and adaptive quadrature over them."""
import numpy as np

from libc.math cimport INFINITY, NAN, exp, log

from .censored cimport Terms
from ..common.linalg cimport (
    add_scaled, cholesky, cholesky_invert, cholesky_solve, clear, dot, half_log_determinant
)
from .rows cimport TiterRows

# Quadrature nodes with a smaller share of the posterior add nothing to the gradient.
cdef double NEGLIGIBLE = 1e-13


cdef inline double invert(double* square, int size) noexcept nogil:
    """Invert a small positive definite matrix by sweeping, and return its log determinant."""
    cdef double determinant = 1, inverse, factor
    cdef int i, j, k
    for k in range(size):
        determinant *= square[k * size + k]
        inverse, square[k * size + k] = 1 / square[k * size + k], 1
        for j in range(size):
            square[k * size + j] *= inverse
        for i in range(size):
            if i != k:
                factor, square[i * size + k] = square[i * size + k], 0
                add_scaled(square + i * size, -factor, square + k * size, size)
    return log(determinant)


cdef class Curvature:
    """H = I + Z' W Z, with the effects of the largest factor eliminated group by group.

    Row i of Z holds `z[i]` in the columns `index[i]`. The first `size` belong to its group of the
    largest factor, whose effects come first. The others make up the rest, whose Schur complement
    is dense. Only the pairs of a group and another effect that share a row are stored: row i
    touches the pairs `pair[i]`, and those of group g begin at `pair_start[g]`.
    """

    cdef const Py_ssize_t[:, ::1] index, pair
    cdef const Py_ssize_t[::1] pair_start, pair_effect
    cdef Py_ssize_t n_groups, n_first
    cdef int size, n_rest
    cdef double[:, :, ::1] blocks
    cdef double[:, ::1] links, solved, rest

    def __init__(self, index, int size, pair, pair_start, pair_effect, int n_rest):
        self.index, self.size, self.n_rest = index, size, n_rest
        self.pair, self.pair_start, self.pair_effect = pair, pair_start, pair_effect
        self.n_groups = len(pair_start) - 1
        self.n_first = self.n_groups * size
        self.blocks = np.empty((self.n_groups, size, size))
        self.links, self.solved = np.empty((2, len(pair_effect), size))
        self.rest = np.empty((n_rest, n_rest))

    def expand(self, const double[:, ::1] z, const double[::1] effects):
        """Return Z effects."""
        result = np.zeros(z.shape[0])
        cdef double[::1] out = result
        cdef Py_ssize_t i, a
        with nogil:
            for i in range(z.shape[0]):
                for a in range(z.shape[1]):
                    out[i] += z[i, a] * effects[self.index[i, a]]
        return result

    def contract(self, const double[:, ::1] z, const double[::1] values):
        """Return Z' values."""
        result = np.zeros(self.n_first + self.n_rest)
        cdef double[::1] out = result
        cdef Py_ssize_t i, a
        with nogil:
            for i in range(z.shape[0]):
                for a in range(z.shape[1]):
                    out[self.index[i, a]] += z[i, a] * values[i]
        return result

    def factor(self, const double[:, ::1] z, const double[::1] weight):
        """Factor H and return half its log determinant, which is NaN if that fails."""
        cdef int q = self.size, a, b, m = z.shape[1]
        cdef Py_ssize_t i, g, s, t
        cdef double total = 0, scaled
        cdef double* row
        with nogil:
            clear(&self.blocks[0, 0, 0], self.n_first * q)
            if self.n_rest:
                clear(&self.links[0, 0], self.links.shape[0] * q)
                clear(&self.rest[0, 0], self.n_rest * self.n_rest)
            for i in range(z.shape[0]):
                row = &self.blocks[0, 0, 0] + self.index[i, 0] * q
                for a in range(q):
                    add_scaled(row + a * q, weight[i] * z[i, a], &z[i, 0], q)
                for a in range(q, m):
                    scaled = weight[i] * z[i, a]
                    add_scaled(&self.links[self.pair[i, a - q], 0], scaled, &z[i, 0], q)
                    row = &self.rest[self.index[i, a] - self.n_first, 0]
                    for b in range(a, m):
                        row[self.index[i, b] - self.n_first] += scaled * z[i, b]
            for g in range(self.n_groups):
                for a in range(q):
                    self.blocks[g, a, a] += 1
                total += invert(&self.blocks[g, 0, 0], q) / 2
                for s in range(self.pair_start[g], self.pair_start[g + 1]):
                    row = &self.rest[self.pair_effect[s], 0]
                    for a in range(q):
                        scaled = dot(&self.blocks[g, a, 0], &self.links[s, 0], q)
                        self.solved[s, a] = scaled
                        for t in range(s, self.pair_start[g + 1]):
                            row[self.pair_effect[t]] -= scaled * self.links[t, a]
            for a in range(self.n_rest):
                self.rest[a, a] += 1
            if self.n_rest and not cholesky(&self.rest[0, 0], self.n_rest):
                total = NAN
        return total + (half_log_determinant(&self.rest[0, 0], self.n_rest) if self.n_rest else 0)

    def solve(self, const double[::1] vector):
        """Return the inverse of the factored H times a vector."""
        result = np.array(vector)
        cdef double[::1] out = result
        cdef double* rest = &out[0] + self.n_first
        cdef int q = self.size, a
        cdef Py_ssize_t g, s
        with nogil:
            for g in range(self.n_groups):
                for s in range(self.pair_start[g], self.pair_start[g + 1]):
                    rest[self.pair_effect[s]] -= dot(&self.solved[s, 0], &vector[g * q], q)
            if self.n_rest:
                cholesky_solve(&self.rest[0, 0], self.n_rest, rest)
            for g in range(self.n_groups):
                for a in range(q):
                    out[g * q + a] = dot(&self.blocks[g, a, 0], &vector[g * q], q)
                for s in range(self.pair_start[g], self.pair_start[g + 1]):
                    add_scaled(&out[g * q], -rest[self.pair_effect[s]], &self.solved[s, 0], q)
        return result

    def invert(self, const double[:, ::1] z):
        """Return parts of the inverse: the groups' blocks, the rest, and its product with rows.

        The last holds H^-1 Z[i]' at the columns `index[i]`.
        """
        parts = np.array(self.blocks), np.array(self.rest), np.zeros_like(z)
        cdef double[:, :, ::1] blocks = parts[0]
        cdef double[:, ::1] rest = parts[1], out = parts[2], links = np.zeros_like(self.links)
        cdef int q = self.size, a, b, m = z.shape[1]
        cdef Py_ssize_t i, g, s, t
        cdef const double* row
        cdef double total
        with nogil:
            if self.n_rest:
                cholesky_invert(&rest[0, 0], self.n_rest)
            for g in range(self.n_groups):
                for s in range(self.pair_start[g], self.pair_start[g + 1]):
                    row = &rest[self.pair_effect[s], 0]
                    for a in range(q):
                        total = 0
                        for t in range(self.pair_start[g], self.pair_start[g + 1]):
                            total += row[self.pair_effect[t]] * self.solved[t, a]
                        links[s, a] = -total
                        add_scaled(&blocks[g, a, 0], total, &self.solved[s, 0], q)
            for i in range(z.shape[0]):
                row = &blocks[0, 0, 0] + self.index[i, 0] * q
                for a in range(q):
                    out[i, a] = dot(row + a * q, &z[i, 0], q)
                for a in range(q, m):
                    row = &links[self.pair[i, a - q], 0]
                    add_scaled(&out[i, 0], z[i, a], row, q)
                    out[i, a] = dot(row, &z[i, 0], q)
                    row = &rest[self.index[i, a] - self.n_first, 0]
                    for b in range(q, m):
                        out[i, a] += row[self.index[i, b] - self.n_first] * z[i, b]
        return parts


def integrate_groups(
    TiterRows rows,
    const Py_ssize_t[::1] members,
    const Py_ssize_t[::1] group_start,
    const double[:, ::1] z,
    const double[:, ::1] modes,
    const double[:, :, ::1] roots,
    const double[:, ::1] nodes,
    const double[::1] log_rule,
):
    """Sum each group's joint density h over the effects u = mode + root node.

    Returns the total of the log sums, and posterior means: of each row's e times u, and of each
    group's dh/du, alone and times the node. The rows accumulate their mean gradient.
    """
    cdef int q = z.shape[1], a
    parts = np.zeros_like(z), np.zeros_like(modes), np.zeros_like(roots)
    cdef double[:, ::1] by_row = parts[0], by_mode = parts[1], effects = np.empty_like(nodes)
    cdef double[:, :, ::1] by_root = parts[2]
    cdef double[::1] share = np.empty_like(log_rule), slope = np.empty(q)
    cdef double total = 0, top, mass, score
    cdef Py_ssize_t g, k, i, position
    cdef Terms terms
    with nogil:
        for g in range(modes.shape[0]):
            top, mass = -INFINITY, 0
            for k in range(nodes.shape[0]):
                for a in range(q):
                    effects[k, a] = modes[g, a] + dot(&roots[g, a, 0], &nodes[k, 0], q)
                share[k] = log_rule[k] - dot(&effects[k, 0], &effects[k, 0], q) / 2
                for position in range(group_start[g], group_start[g + 1]):
                    i = members[position]
                    rows.evaluate(i, dot(&z[i, 0], &effects[k, 0], q), &terms)
                    share[k] += terms.value
                top = max(top, share[k])
            for k in range(nodes.shape[0]):
                share[k] = exp(share[k] - top)
                mass += share[k]
            total += top + log(mass)
            for k in range(nodes.shape[0]):
                share[k] /= mass
                if share[k] < NEGLIGIBLE:
                    continue
                for a in range(q):
                    slope[a] = -share[k] * effects[k, a]
                for position in range(group_start[g], group_start[g + 1]):
                    i = members[position]
                    rows.evaluate(i, dot(&z[i, 0], &effects[k, 0], q), &terms)
                    score = rows.accumulate(i, share[k], 0, 0)
                    add_scaled(&by_row[i, 0], score, &effects[k, 0], q)
                    add_scaled(&slope[0], score, &z[i, 0], q)
                for a in range(q):
                    by_mode[g, a] += slope[a]
                    add_scaled(&by_root[g, a, 0], slope[a], &nodes[k, 0], q)
    return total, *parts
