"""Curves and likelihoods under posterior draws, for prediction.

A draw is a plate's parameters followed by the two noise parameters.
"""
import numpy as np

cimport cython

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
            respond(curve, Table(&tables[d, 0, 0], x.shape[0], x.shape[0]), False)
    return tables.base[:, MEAN], 1 / tables.base[:, PRECISION]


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
    cdef double inverse_df

    def __init__(self, frames, draws, points, nodes, double df):
        self.frames, self.draws, self.nodes, self.inverse_df = frames, draws, nodes, 1 / df
        self.plate, self.sample, self.bounds = points.plate, points.sample, points.bounds
        self.offset, self.signal, self.n_wells = points.offset, points.signal, points.n_wells
        self.responses = np.empty((N_ROWS, nodes.shape[1]))
        self.out = np.zeros((nodes.shape[0], draws.shape[1], nodes.shape[1]))

    cdef void fill(self) noexcept nogil:
        cdef Table table = Table(&self.responses[0, 0], self.nodes.shape[1], self.nodes.shape[1])
        cdef Curve curve
        cdef Replicates readings
        cdef Py_ssize_t point, d, j, r, k, i
        for point in range(self.plate.shape[0]):
            k, i, r = self.plate[point], self.sample[point], self.bounds[point]
            readings = Replicates(
                &self.signal[r], &self.n_wells[r], self.bounds[point + 1] - r, self.inverse_df
            )
            for j in range(table.count):
                self.responses[<int> X, j] = self.nodes[i, j] + self.offset[point]
            for d in range(self.draws.shape[1]):
                set_curve(
                    &curve, &self.frames[k, 0], &self.draws[k, d, 0], &self.draws[k, d, PER_PLATE]
                )
                respond(curve, table, False)
                add_log_likelihood(table, readings, &self.out[i, d, 0])


cdef void fill "skb_fill"(void* grid) noexcept nogil:
    (<LikelihoodGrid> grid).fill()
