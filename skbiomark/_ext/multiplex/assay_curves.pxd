cimport cython
from numpy.random cimport bitgen_t

from .assay_population cimport Population
from .assay_wells cimport Wells


@cython.final
cdef class Curves:
    cdef Wells wells
    cdef object generator
    cdef bitgen_t* rng
    cdef const double[:, ::1] frames, noise_prior
    cdef const double[:, :, ::1] priors
    cdef const Py_ssize_t[::1] pool_bounds, blank_bounds
    cdef const double[::1] log_blank, blank_n_wells
    cdef double[::1] position, saved_position
    cdef double* noise
    # A normal approximation to each plate's likelihood, and the conditional posterior it gives.
    cdef const double[:, :, ::1] information
    cdef const double[:, ::1] pull, bow, bow_frames
    cdef const double[::1] cv_drift
    cdef double[:, :, ::1] roots
    cdef double[:, ::1] centres, scores
    # Blocks of shared parameters.
    cdef const Py_ssize_t[:, ::1] members
    cdef const Py_ssize_t[::1] block_sizes, repeats
    cdef const double[:, :, ::1] block_roots
    cdef const double[:, ::1] block_centres
    cdef double[::1] steps
    # The population follows moves of those blocks if `trust` weights its samples.
    cdef Population population
    cdef const double[::1] trust
    cdef double[::1] saved_population

    cdef attach(self, Population population)
    cdef void sweep(self, double rate) noexcept nogil
    cdef void set_curves(self) noexcept nogil
    cdef void read_plates(self) noexcept nogil
    cdef double log_density(self) noexcept nogil
