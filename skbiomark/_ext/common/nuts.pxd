cdef class LogDensity:
    cdef readonly Py_ssize_t size

    cdef double evaluate(self, const double* position, double* gradient) noexcept nogil
