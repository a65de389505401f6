"""Sums over the close pairs of cells in one image. Each pair is listed once."""
import numpy as np

from libc.math cimport M_PI, acos, fabs, sqrt

cdef enum:
    LANES = 16

N_LANES = LANES
CORRECTIONS = ("none", "translate", "isotropic")
cdef double MAX_WEIGHT = 100


cdef inline double half_arc(double gap, double radius) noexcept nogil:
    """Half the angle of a circle that lies beyond an edge at this gap from its centre."""
    return acos(gap / radius) if gap < radius else 0


cdef inline double isotropic_weight(
    double x, double y, double width, double height, double radius
) noexcept nogil:
    cdef double left = half_arc(x, radius), right = half_arc(width - x, radius)
    cdef double below = half_arc(y, radius), above = half_arc(height - y, radius)
    cdef double outside = (
        min(left + below, M_PI / 2) + min(left + above, M_PI / 2)
        + min(right + below, M_PI / 2) + min(right + above, M_PI / 2)
    )
    return 1 / max(1 - outside / (2 * M_PI), 1 / MAX_WEIGHT)


def measure_pairs(
    const double[:, ::1] points, const int[:, ::1] pairs, double width, double height, correction
):
    """Return each pair's distance, and its edge weight as seen from either cell.

    The window runs from the origin to (width, height).
    """
    cdef Py_ssize_t k, count = pairs.shape[0]
    cdef int kind = CORRECTIONS.index(correction), i, j
    cdef double[::1] distance = np.empty(count)
    cdef float[:, ::1] weight = np.ones((count, 2), np.float32)
    cdef double dx, dy, overlap
    with nogil:
        for k in range(count):
            i, j = pairs[k, 0], pairs[k, 1]
            dx, dy = fabs(points[i, 0] - points[j, 0]), fabs(points[i, 1] - points[j, 1])
            distance[k] = sqrt(dx * dx + dy * dy)
            if kind == 1:
                overlap = (1 - dx / width) * (1 - dy / height)
                weight[k, 0] = weight[k, 1] = 1 / max(overlap, 1 / MAX_WEIGHT)
            elif kind == 2:
                weight[k, 0] = isotropic_weight(
                    points[i, 0], points[i, 1], width, height, distance[k]
                )
                weight[k, 1] = isotropic_weight(
                    points[j, 0], points[j, 1], width, height, distance[k]
                )
    return distance.base, weight.base


def sum_products(
    const int[:, ::1] pairs,
    const double[::1] distance,
    const float[:, ::1] weight,
    const double[::1] radii,
    const double[:, ::1] marks,
):
    """Sum the weighted products of marks between each two of the evenly spaced radii.

    `marks` has N_LANES columns, each one labelling, so that a pair is read once for them all.
    A ring holds its inner radius, and the last holds its outer one too.
    """
    cdef Py_ssize_t k, lane, ring, last = radii.shape[0] - 2
    cdef double[:, ::1] sums = np.zeros((last + 1, LANES))
    cdef double per_step = 1 / radii[1], both
    cdef double[LANES] products
    cdef const double* first
    cdef const double* second
    cdef double* total
    with nogil:
        for k in range(pairs.shape[0]):
            ring = min(<Py_ssize_t> (distance[k] * per_step + 1e-9), last)
            ring -= distance[k] < radii[ring]
            both = <double> weight[k, 0] + weight[k, 1]
            first, second, total = &marks[pairs[k, 0], 0], &marks[pairs[k, 1], 0], &sums[ring, 0]
            for lane in range(LANES):
                products[lane] = both * (first[lane] * second[lane])
            for lane in range(LANES):
                total[lane] += products[lane]
    return sums.base


def bin_moments(
    const int[:, ::1] pairs,
    const double[::1] distance,
    const float[:, ::1] weight,
    const double[::1] radii,
    const double[::1] marks,
):
    """Share each pair's weights, times 1, the mark and its square, between the nearest radii."""
    cdef Py_ssize_t k, power, ring, last = radii.shape[0] - 2
    cdef double[:, ::1] sums = np.zeros((last + 2, 3))
    cdef double per_step = 1 / radii[1], outer, first, second
    with nogil:
        for k in range(pairs.shape[0]):
            ring = min(<Py_ssize_t> (distance[k] * per_step), last)
            outer = min(distance[k] * per_step - ring, 1)
            first, second = weight[k, 0], weight[k, 1]
            for power in range(3):
                sums[ring, power] += (1 - outer) * (first + second)
                sums[ring + 1, power] += outer * (first + second)
                first *= marks[pairs[k, 0]]
                second *= marks[pairs[k, 1]]
    return sums.base
