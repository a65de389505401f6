cimport cython
from numpy.random cimport bitgen_t

from .assay_population cimport Population
from .assay_wells cimport Wells


@cython.final
cdef class SampleMoves:
    cdef Population population
    cdef Wells wells
    cdef bitgen_t* rng
    # A move's log ratio and verdict, by sample and by the component or subject that owns it.
    cdef double[::1] gain, owner_gain, prior_gain
    cdef unsigned char[::1] accepted, owner_accepted
    cdef double[::1] saved_position, saved_effect
    cdef const Py_ssize_t[::1] everyone

    cdef void draw_from_wells(self) noexcept nogil
    cdef void draw_from_population(self) noexcept nogil
    cdef void carry_components(self) noexcept nogil
    cdef void carry_regression(self) noexcept nogil
