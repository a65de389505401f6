from .censored cimport Family, Tables, Terms


cdef class TiterRows:
    cdef readonly Py_ssize_t n_rows, n_parameters
    cdef int n_columns, n_latent, n_latent_columns, n_local
    cdef bint is_gamma
    cdef const double[:, ::1] matrix, latent_matrix, nodes
    cdef const double[::1] lower, upper, weight, log_rule
    cdef const Py_ssize_t[::1] node_start
    cdef double fineness, per_step
    cdef signed char[::1] table_of
    cdef double[::1] anchor, predictor, shift, log_prior, share, precision
    cdef double[:, ::1] local, residual, node_terms
    cdef Terms last
    cdef Family family
    cdef Tables tables

    cdef bint move_to(self, const double* parameters) noexcept nogil
    cdef void weigh_nodes(self, const double* parameters) noexcept nogil
    cdef void evaluate(self, Py_ssize_t i, double offset, Terms* out) noexcept nogil
    cdef double accumulate(self, Py_ssize_t i, double c0, double c1, double c2) noexcept nogil
    cdef void collect(self, Py_ssize_t i, double* gradient) noexcept nogil
    cdef double add_gradient(self, double* offsets, double* gradient) noexcept nogil
