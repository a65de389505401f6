"""Curves and likelihoods under posterior draws, for prediction.

A draw is a plate's parameters followed by the two noise parameters.
"""
import numpy as np

cimport cython

from ..common.simd cimport Output

cdef extern from *:
    """
    #include "simd.h"
    SKB_WIDEST(fill_widest, skb_fill)
    """
    void fill_widest(void* task) noexcept nogil


def mean_and_variance(const double[::1] frame, const double[:, ::1] draws, const double[::1] x):
    """Return one well's mean and variance, by draw and log concentration."""
    cdef double[:, :, ::1] tables = np.empty((draws.shape[0], N_ROWS, x.shape[0]))
    cdef Curve curve
    cdef Py_ssize_t d
    tables.base[:, X] = x
    with nogil:
        for d in range(draws.shape[0]):
            set_curve(&curve, &frame[0], &draws[d, 0], &draws[d, PER_PLATE])
            respond(curve, Table(&tables[d, 0, 0], x.shape[0], x.shape[0]), 0)
    return tables.base[:, MEAN], tables.base[:, VARIANCE]


def sample_log_likelihood(frames, draws, points, nodes, double df):
    """Return the log-likelihood by sample, draw and node, less the errors' normalising constants.

    `draws` runs over plates first. Each row of `nodes` holds a sample's log concentrations.
    """
    cdef LikelihoodGrid grid = LikelihoodGrid(frames, draws, points, nodes, df)
    with nogil:
        fill_widest(<void*> grid)
    return grid.out.base


@cython.final
cdef class LikelihoodGrid:
    cdef const double[:, ::1] frames, nodes
    cdef const double[:, :, ::1] draws
    cdef const Py_ssize_t[::1] plate, sample, bounds
    cdef const double[::1] offset, signal, n_wells
    cdef double[:, ::1] responses
    cdef double[:, :, ::1] out
    cdef double df

    def __init__(self, frames, draws, points, nodes, double df):
        self.frames, self.draws, self.nodes, self.df = frames, draws, nodes, df
        self.plate, self.sample, self.bounds = points.plate, points.sample, points.bounds
        self.offset, self.signal, self.n_wells = points.offset, points.signal, points.n_wells
        self.responses = np.empty((N_ROWS, nodes.shape[1]))
        self.out = np.zeros((nodes.shape[0], draws.shape[1], nodes.shape[1]))

    cdef void fill(self) noexcept nogil:
        cdef Table table = Table(&self.responses[0, 0], self.nodes.shape[1], self.nodes.shape[1])
        cdef Curve curve
        cdef Py_ssize_t point, d, j, r, k, i
        for point in range(self.plate.shape[0]):
            k, i = self.plate[point], self.sample[point]
            for j in range(table.count):
                self.responses[<int> X, j] = self.nodes[i, j] + self.offset[point]
            for d in range(self.draws.shape[1]):
                set_curve(
                    &curve, &self.frames[k, 0], &self.draws[k, d, 0], &self.draws[k, d, PER_PLATE]
                )
                respond(curve, table, 0)
                for r in range(self.bounds[point], self.bounds[point + 1], 2):
                    add_pair(table, self.pair(r, self.bounds[point + 1]), self.df, &self.out[i, d, 0])

    cdef inline Pair pair(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        cdef Py_ssize_t last = min(first + 1, end - 1)
        return Pair(
            self.signal[first], self.signal[last], self.n_wells[first],
            self.n_wells[last] * (last - first), last - first + 1,
        )


cdef inline void add_pair(Table table, Pair pair, double df, Output out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(table.count):
        out[j] += pair_log_likelihood(
            pair, row(table, MEAN)[j], row(table, VARIANCE)[j], row(table, LOG_VARIANCE)[j], df
        )


cdef void fill "skb_fill"(void* grid) noexcept nogil:
    (<LikelihoodGrid> grid).fill()
