from .likelihood cimport Likelihood


cdef class Newton:
    cdef Likelihood likelihood
    cdef const double[:, ::1] ridge
    cdef int size
    cdef double loss
    cdef double[::1] penalty, coef, gradient, direction, slope, ridge_slope
    cdef double[:, ::1] hessian, inverse

    cdef bint minimize(self, const double* start, double tolerance) noexcept nogil
    cdef double objective(self) noexcept nogil
