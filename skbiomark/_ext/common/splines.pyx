"""Piecewise cubic bases, and their integrals along quantile functions.

A basis is its increasing `breaks` and `pieces[piece, power, function]`. Piece 0 lies below the
first break and is expanded there; every other piece is expanded at the break where it starts.
"""
import numpy as np

from .linalg cimport matmul


cdef inline void evaluate_at(
    const double* breaks, Py_ssize_t n_breaks, const double* pieces, Py_ssize_t size, double x,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t piece = 0, k
    # There are few breaks, so counting beats a search that mispredicts its branches.
    for k in range(n_breaks):
        piece += x >= breaks[k]
    cdef double t = x - breaks[piece - (piece > 0)]
    cdef const double* c = pieces + piece * 4 * size
    for k in range(size):
        out[k] = c[k] + t * (c[size + k] + t * (c[2 * size + k] + t * c[3 * size + k]))


def evaluate_basis(const double[::1] breaks, const double[:, :, ::1] pieces, const double[:] x):
    """Return each basis function (columns) at each x (rows)."""
    cdef Py_ssize_t size = pieces.shape[2], i
    cdef double[:, ::1] out = np.empty((x.shape[0], size))
    with nogil:
        for i in range(x.shape[0]):
            evaluate_at(&breaks[0], breaks.shape[0], &pieces[0, 0, 0], size, x[i], &out[i, 0])
    return out.base


def integrate_tensor(
    const double[::1] breaks,
    const double[:, :, ::1] pieces,
    const double[:, :] quantiles,
    const double[:, ::1] grid_weights,
):
    """Return out[i, a, b] = sum over j of grid_weights[a, j] * basis_b(quantiles[i, j])."""
    cdef Py_ssize_t size = pieces.shape[2], n_grid = quantiles.shape[1]
    cdef Py_ssize_t n_weights = grid_weights.shape[0], i, j
    cdef double[:, :, ::1] out = np.empty((quantiles.shape[0], n_weights, size))
    cdef double[:, ::1] values = np.empty((n_grid, size))
    with nogil:
        for i in range(quantiles.shape[0]):
            for j in range(n_grid):
                evaluate_at(
                    &breaks[0], breaks.shape[0], &pieces[0, 0, 0], size, quantiles[i, j],
                    &values[j, 0],
                )
            matmul(&grid_weights[0, 0], n_weights, n_grid, &values[0, 0], size, &out[i, 0, 0])
    return out.base
