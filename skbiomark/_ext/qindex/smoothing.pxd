cdef class LocalCriterion:
    cdef const double[:, ::1] penalties, hessian
    cdef const double[::1] coef, gradient, trace_gradient
    cdef double loss, residual_df, misfit
    cdef int size, count
    cdef double[::1] total, slope, shift, moved, solved_trace
    cdef double[::1] first, misfit_first, eigenvalues, direction, trial, work
    cdef double[:, ::1] factor, scaled, penalty_slope, response, squared, second

    cdef void descend(
        self, double[::1] position, const double[::1] lower, const double[::1] upper,
        double tolerance,
    ) noexcept nogil
    cdef double evaluate(self, const double* log_smoothing) noexcept nogil
    cdef void differentiate(self) noexcept nogil
    cdef bint choose_direction(
        self, const double[::1] position, const double[::1] lower, const double[::1] upper,
        double tolerance,
    ) noexcept nogil
