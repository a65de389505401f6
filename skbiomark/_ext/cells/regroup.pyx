"""Bring together the rows of each group in one pass."""

import numpy as np

from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcmp

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define prefetch_next_line(address) __builtin_prefetch((const char*)(address) + 64, 1, 2)
    #else
    #define prefetch_next_line(address)
    #endif
    """
    void prefetch_next_line(const void* address) noexcept nogil

cdef enum:
    BLOCK = 64  # strings compared at once

ctypedef fused Offset:
    int32_t
    int64_t


def count_codes(const int32_t[::1] codes, int64_t n_groups):
    """Return `np.bincount(codes)`, without its two extra passes and its 64-bit copy."""
    result = np.zeros(n_groups, np.int64)
    cdef int64_t[::1] counts = result
    cdef int64_t i
    with nogil:
        for i in range(codes.shape[0]):
            counts[codes[i]] += 1
    return result


def regroup(const floating[::1] values, const int32_t[::1] codes, const int64_t[::1] starts):
    """Return a copy in which the values of group g begin at `starts[g]`, in their first order."""
    result = np.empty_like(values)
    cdef floating[::1] out = result
    cdef int64_t[::1] cursors = np.array(starts)
    cdef int64_t i, position
    with nogil:
        for i in range(values.shape[0]):
            position = cursors[codes[i]]
            cursors[codes[i]] = position + 1
            out[position] = values[i]
            # The processor cannot follow a thousand streams of writes by itself.
            prefetch_next_line(&out[position])
    return result


def number_small_ids(const int64_t[::1] ids, int64_t lowest, int64_t highest):
    """Return `pd.factorize(ids)`, by a table that spans their range instead of by hashing."""
    result = np.empty(ids.shape[0], np.int32)
    found = np.empty(highest - lowest + 1, np.int64)
    cdef int32_t[::1] codes = result
    cdef int64_t[::1] labels = found
    cdef int32_t[::1] table = np.full(highest - lowest + 1, -1, np.int32)
    cdef int32_t n_labels = 0
    cdef int64_t i
    with nogil:
        for i in range(ids.shape[0]):
            if table[ids[i] - lowest] < 0:
                table[ids[i] - lowest] = n_labels
                labels[n_labels] = ids[i]
                n_labels += 1
            codes[i] = table[ids[i] - lowest]
    return result, found[:n_labels]


def mark_new_text(const Offset[::1] offsets, const uint8_t[::1] content, uint8_t[::1] changes):
    """Set `changes[i]` where string i differs from the one before, in Arrow's layout."""
    cdef int64_t n = changes.shape[0], block, first, stop, i
    cdef Offset size, uneven
    cdef const uint8_t* text = &content[0]
    with nogil:
        for block in range((n + BLOCK - 2) // BLOCK):
            first = 1 + block * BLOCK
            stop = min(first + BLOCK, n)
            size = offsets[first] - offsets[first - 1]
            uneven = 0
            for i in range(first, stop):
                uneven |= (offsets[i + 1] - offsets[i]) ^ size
            # Strings of one size are all equal if their bytes match when shifted by one string.
            if uneven or memcmp(
                text + offsets[first - 1], text + offsets[first], (stop - first) * size
            ):
                for i in range(first, stop):
                    size = offsets[i] - offsets[i - 1]
                    if offsets[i + 1] - offsets[i] != size or memcmp(
                        text + offsets[i - 1], text + offsets[i], size
                    ):
                        changes[i] = 1
