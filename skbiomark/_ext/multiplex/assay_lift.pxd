cimport cython

from .assay_curves cimport Curves
from .assay_population cimport Population


@cython.final
cdef class Lift:
    cdef Curves curves
    cdef Population population
    cdef const Py_ssize_t[::1] plate
    cdef const double[::1] dilution_offset
    cdef double[::1] saved_curves, saved_population

    cdef void move(self, Py_ssize_t sample) noexcept nogil
