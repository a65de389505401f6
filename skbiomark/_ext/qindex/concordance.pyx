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
    const Py_ssize_t[::1] first_event,
    const Py_ssize_t[::1] size,
    const double[::1] weight,
):
    """Return the weights of concordant pairs (ties in risk count half) and of comparable ones.

    Rows come in the order of the `RiskSets`. Ranks of risk start at 0.
    """
    cdef Py_ssize_t n = rank.shape[0], s, i, entered = 0, node
    cdef double[::1] tree = np.zeros(n + 1)  # a Fenwick tree of weight by rank
    cdef double concordant = 0, comparable = 0, outliving = 0
    with nogil:
        for s in range(size.shape[0]):
            while entered < first_event[s]:
                node = rank[entered] + 1
                while node <= n:
                    tree[node] += weight[entered]
                    node += node & -node
                outliving += weight[entered]
                entered += 1
            for i in range(first_event[s], size[s]):
                comparable += weight[i] * outliving
                concordant += weight[i] * (
                    weight_below(tree, rank[i]) + weight_below(tree, rank[i] + 1)
                ) / 2
    return concordant, comparable
