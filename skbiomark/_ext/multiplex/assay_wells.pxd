cimport cython

from .assay cimport Curve, Table


@cython.final
cdef class Wells:
    cdef Py_ssize_t n_plates, n_samples
    cdef double df
    cdef const Py_ssize_t[::1] pair_bounds, first_unknown, pair_sample
    cdef const Py_ssize_t[::1] sample_bounds, own_bounds, own_pairs
    cdef const double[::1] first_offset
    cdef double[:, ::1] readings, responses, state, saved_state
    cdef unsigned char[::1] curve_bytes
    cdef Curve* curves
    # By sample. `x` is the log concentration, and `density` is set by `standardize` and `place`.
    cdef double[::1] x, saved_x, prior_mean, prior_precision, score, density, information, pull

    cdef void gauge(self, Py_ssize_t plate) noexcept nogil
    cdef double weigh(self, Py_ssize_t plate) noexcept nogil
    cdef void collect(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil
    cdef double standardize(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil
    cdef double place(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil
    cdef double slide(self, Py_ssize_t plate, double rise, double noise) noexcept nogil
    cdef double plate_fit(self, Py_ssize_t plate) noexcept nogil
    cdef void add_sample_fits(self, double sign, double* totals) noexcept nogil
    cdef void settle_plate(self, Py_ssize_t plate, bint accepted) noexcept nogil
    cdef void settle_all(self, bint accepted) noexcept nogil
    cdef void settle_samples(self, const unsigned char* accepted) noexcept nogil
