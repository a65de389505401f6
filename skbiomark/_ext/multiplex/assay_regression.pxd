cimport cython

from .assay_population cimport Population


@cython.final
cdef class RegressionMoves:
    cdef Population population
    # By subject, sums over its samples: of their precisions, and of those times the residuals
    # and times the design.
    cdef double[::1] information, pull
    cdef double[:, ::1] design_sums, precision
    cdef double[::1] move

    cdef void sweep(self) noexcept nogil
