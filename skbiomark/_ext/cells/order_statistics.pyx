"""Order statistics of many segments of one array, without sorting them.

A histogram of a segment tells which buckets hold the wanted ranks. Only those buckets' values,
typically a few in a hundred, are collected and searched again.
"""

import numpy as np

from cython cimport floating
from libc.float cimport FLT_MAX, FLT_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

cdef enum:
    FEW_VALUES = 24  # sorting this many beats a histogram
    MAX_DEPTH = 8  # only values spread over dozens of decades get this far
    MAX_LANES = 64
    BLOCK = 16
    PROBES = 24  # values that are asked whether the lowest is common
    OCTAVES = 6
    MAX_OCTAVE_BITS = 9  # keeps the histogram in the first-level cache
    MAX_BUCKETS = (OCTAVES << MAX_OCTAVE_BITS) + 1
    MANTISSA_BITS = 23
    BITS_OF_ONE = 0x3F800000

cdef union FloatBits:
    float value
    uint32_t bits

cdef struct Request:
    int64_t rank  # from 0, among the values still being searched
    int64_t first  # where its bucket was collected
    int64_t size
    double value

cdef struct Workspace:
    uint16_t* buckets
    uint32_t* hits
    uint32_t counts[MAX_BUCKETS]
    uint8_t wanted[MAX_BUCKETS]


cdef int compare_floats(const void* a, const void* b) noexcept nogil:
    return ((<float*>a)[0] > (<float*>b)[0]) - ((<float*>a)[0] < (<float*>b)[0])


cdef int compare_doubles(const void* a, const void* b) noexcept nogil:
    return ((<double*>a)[0] > (<double*>b)[0]) - ((<double*>a)[0] < (<double*>b)[0])


cdef inline void sort_into(const floating* values, int64_t n, floating* out) noexcept nogil:
    cdef int64_t i, j
    cdef floating x, previous, current
    if n > FEW_VALUES:
        memcpy(out, values, n * sizeof(floating))
        if floating is float:
            qsort(out, n, sizeof(float), compare_floats)
        else:
            qsort(out, n, sizeof(double), compare_doubles)
        return
    # Insertion by min and max has no branch to mispredict.
    out[0] = values[0]
    for i in range(1, n):
        x = values[i]
        previous = out[0]
        out[0] = min(previous, x)
        for j in range(1, i):
            current = out[j]
            out[j] = max(previous, min(current, x))
            previous = current
        out[i] = max(previous, x)


cdef inline (floating, floating) extremes(const floating* values, int64_t n) noexcept nogil:
    # Compilers will not reorder a floating-point reduction, so the lanes are spelled out. Were
    # their number fixed, they would be unrolled into scalars.
    cdef floating lows[MAX_LANES]
    cdef floating highs[MAX_LANES]
    cdef floating low = values[0], high = values[0]
    cdef int64_t block, lane, n_lanes = min(4 + n // 64 * 4, MAX_LANES)
    for lane in range(n_lanes):
        lows[lane] = highs[lane] = values[n - n_lanes + lane]
    for block in range(n // n_lanes):
        for lane in range(n_lanes):
            lows[lane] = min(values[lane], lows[lane])
            highs[lane] = max(values[lane], highs[lane])
        values += n_lanes
    for lane in range(n_lanes):
        low = min(low, lows[lane])
        high = max(high, highs[lane])
    return low, high


cdef inline bint is_common(const floating* values, int64_t n, floating value) noexcept nogil:
    """Guess whether over a quarter of the values equal this one. A wrong guess only costs time."""
    cdef int64_t i, step = n // PROBES
    cdef int count = 0
    for i in range(PROBES):
        count += values[i * step] == value
    return 4 * count > PROBES


cdef inline int64_t keep_above(
    const floating* values, int64_t n, floating low, floating* kept
) noexcept nogil:
    cdef int64_t block, i, n_kept = 0
    cdef floating value
    # A step is so short that the loop's own count would double it, so they come in fixed blocks.
    for block in range(n // BLOCK):
        for i in range(BLOCK):
            value = values[i]
            kept[n_kept] = value
            n_kept += value > low
        values += BLOCK
    for i in range(n % BLOCK):
        kept[n_kept] = values[i]
        n_kept += values[i] > low
    return n_kept


cdef inline void assign_buckets(
    const floating* values, int64_t n, floating low, floating span, int octave_bits,
    uint16_t* buckets,
) noexcept nogil:
    """Number each value's bucket.

    The range is mapped onto [1, 2 ** OCTAVES], where a float's leading bits are a cheap logarithm.
    That suits right-skewed intensities, and each rounded step is monotone, so order is kept.
    """
    cdef floating offset = span / ((1 << OCTAVES) - 1)
    cdef floating scale = (<floating>1.000001) / offset  # never rounds below 1
    cdef int shift = MANTISSA_BITS - octave_bits
    cdef FloatBits mapped
    cdef int64_t i
    for i in range(n):
        mapped.value = <float>(((values[i] - low) + offset) * scale)
        buckets[i] = <uint16_t>((mapped.bits - <uint32_t>BITS_OF_ONE) >> shift)


cdef inline void collect_buckets(
    const floating* values, int64_t n, int n_buckets, Request* requests, int64_t n_requests,
    floating* collected, Workspace* work,
) noexcept nogil:
    """Copy out the buckets that hold the requested ranks, and point each request at its own."""
    cdef uint16_t* buckets = work.buckets
    cdef uint32_t* hits = work.hits
    cdef uint32_t* counts = work.counts
    cdef uint8_t* wanted = work.wanted
    cdef int64_t i, j = 0, bucket = 0, below = 0, filled = 0, size, n_hits = 0
    memset(counts, 0, n_buckets * sizeof(uint32_t))
    memset(wanted, 0, n_buckets)
    for i in range(n):
        counts[buckets[i]] += 1
    while j < n_requests:
        while below + counts[bucket] <= requests[j].rank:
            below += counts[bucket]
            bucket += 1
        size = counts[bucket]
        while j < n_requests and requests[j].rank < below + size:
            requests[j].rank -= below
            requests[j].first = filled
            requests[j].size = size
            j += 1
        wanted[bucket] = 1
        counts[bucket] = <uint32_t>filled  # from here on, its write position
        filled += size
        below += size
        bucket += 1
    for i in range(n):
        hits[n_hits] = <uint32_t>i
        n_hits += wanted[buckets[i]]
    for j in range(n_hits):
        bucket = buckets[hits[j]]
        collected[counts[bucket]] = values[hits[j]]
        counts[bucket] += 1


cdef void select(
    const floating* values, int64_t n, Request* requests, int64_t n_requests,
    floating* front, floating* back, Workspace* work, int depth,
) noexcept nogil:
    """Answer requests of non-decreasing rank. `front` and `back` swap roles at each level."""
    cdef floating low = 0, high = 0, span = 0
    cdef int64_t i, j = 0, stop, first, n_lowest
    cdef int octave_bits = 3
    if n > FEW_VALUES:
        low, high = extremes(values, n)
        if low == high:
            for j in range(n_requests):
                requests[j].value = low
            return
        span = high - low
    if depth == MAX_DEPTH or not (1e3 * FLT_MIN < span < 1e-3 * FLT_MAX):
        sort_into(values, n, front)
        for j in range(n_requests):
            requests[j].value = front[requests[j].rank]
        return

    if is_common(values, n, low):
        # Many markers are mostly zeros, and counting into one bucket stalls the processor.
        n_lowest = n - keep_above(values, n, low, front)
        while j < n_requests and requests[j].rank < n_lowest:
            requests[j].value = low
            j += 1
        if j < n_requests:
            for i in range(j, n_requests):
                requests[i].rank -= n_lowest
            select(front, n - n_lowest, requests + j, n_requests - j, back, front, work, depth + 1)
        return

    while octave_bits < MAX_OCTAVE_BITS and (2 * OCTAVES << octave_bits) < n:
        octave_bits += 1
    assign_buckets(values, n, low, span, octave_bits, work.buckets)
    collect_buckets(values, n, (OCTAVES << octave_bits) + 1, requests, n_requests, front, work)
    while j < n_requests:
        first = requests[j].first
        stop = j + 1
        while stop < n_requests and requests[stop].first == first:
            stop += 1
        select(
            front + first, requests[j].size, requests + j, stop - j,
            back + first, front + first, work, depth + 1,
        )
        j = stop


def order_statistics(
    const floating[::1] values,
    const int64_t[::1] starts,
    const int64_t[::1] sizes,
    const int64_t[:, ::1] ranks,
    const int64_t[::1] rank_rows,
):
    """Return `sort(values[starts[i]:][:sizes[i]])[ranks[rank_rows[i]]]` for each i, as float64.

    Values are finite, sizes lie between 1 and 2 ** 32 - 1, and no row of ranks decreases.
    """
    cdef int64_t n_ranks = ranks.shape[1], largest = np.max(sizes), i, j
    result = np.empty((starts.shape[0], n_ranks))
    cdef double[:, ::1] out = result
    cdef floating[:, ::1] buffers = np.empty((2, largest), np.asarray(values).dtype)
    cdef uint16_t[::1] buckets = np.empty(largest, np.uint16)
    cdef uint32_t[::1] hits = np.empty(largest, np.uint32)
    cdef uint8_t[::1] request_bytes = np.empty(n_ranks * sizeof(Request), np.uint8)
    cdef Request* requests = <Request*>&request_bytes[0]
    cdef Workspace work
    work.buckets = &buckets[0]
    work.hits = &hits[0]
    with nogil:
        for i in range(starts.shape[0]):
            for j in range(n_ranks):
                requests[j].rank = ranks[rank_rows[i], j]
            select(
                &values[starts[i]], sizes[i], requests, n_ranks,
                &buffers[0, 0], &buffers[1, 0], &work, 0,
            )
            for j in range(n_ranks):
                out[i, j] = requests[j].value
    return result


def all_finite_above(const floating[::1] values, floating floor):
    """Return `np.all((values > floor) & np.isfinite(values))`, in one pass."""
    cdef int64_t i
    cdef floating ceiling = INFINITY
    cdef int32_t faults = 0
    with nogil:
        for i in range(values.shape[0]):
            faults |= 0 if (values[i] > floor) & (values[i] < ceiling) else 1
    return not faults
