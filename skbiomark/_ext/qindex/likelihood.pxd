cdef class Likelihood:
    cdef const double[:, ::1] design
    cdef const double[::1] weight
    cdef readonly Py_ssize_t n_rows
    cdef readonly int n_columns
    cdef double[::1] predictor, residual, curvature, leverage
    cdef double[:, ::1] block

    cdef double loss_at(self, const double* coef) noexcept nogil
    cdef double loss_of_predictor(self) noexcept nogil
    cdef void fill_derivatives(self, double* gradient, double* hessian) noexcept nogil
    cdef void fill_trace_gradient(self, const double[:, ::1] square, double* out) noexcept nogil
    cdef void differentiate_trace(self, const double[:, ::1] square) noexcept nogil
