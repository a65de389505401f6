"""Harrell's concordance in O(n log n)."""
import numpy as np


cdef inline double weight_below(const double[::1] tree, Py_ssize_t rank) noexcept nogil:
    cdef double total = 0
    while rank > 0:
        total += tree[rank]
        rank &= rank - 1
    return total


def count_pairs(
    const Py_ssize_t[::1] rank,
    const double[::1] time,
    const unsigned char[::1] event,
    const double[::1] weight,
):
    """Return the weights of concordant pairs (ties in risk count half) and of comparable ones.

    Rows come by falling time, censored first within a time. Ranks of risk start at 0.
    """
    cdef Py_ssize_t n = rank.shape[0], i, entered = 0, node
    cdef double[::1] tree = np.zeros(n + 1)  # a Fenwick tree of weight by rank
    cdef double concordant = 0, comparable = 0, outliving = 0
    with nogil:
        for i in range(n):
            if not event[i]:
                continue
            while time[entered] > time[i] or not event[entered]:
                node = rank[entered] + 1
                while node <= n:
                    tree[node] += weight[entered]
                    node += node & -node
                outliving += weight[entered]
                entered += 1
            comparable += weight[i] * outliving
            concordant += weight[i] * (
                weight_below(tree, rank[i]) + weight_below(tree, rank[i] + 1)
            ) / 2
    return concordant, comparable
