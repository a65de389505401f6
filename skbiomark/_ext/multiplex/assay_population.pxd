cimport cython
from numpy.random cimport bitgen_t

from .assay_wells cimport Wells

cdef enum:
    # The components of each group's mixture. Most hold no samples.
    N_COMPONENTS = 5


cdef struct Component:
    # `offset` is from the group's coefficient, and `count` is of the samples in it.
    double weight, offset, sd, count


@cython.final
cdef class Population:
    cdef Wells wells
    cdef object generator
    cdef bitgen_t* rng
    cdef Py_ssize_t n_samples, n_groups, n_coefs, n_subjects
    cdef const double[:, ::1] design, coef_precision
    cdef const double[::1] coef_mean
    cdef double concentration, offset_scale, subject_prior_sd
    cdef const Py_ssize_t[::1] group, subject, by_group, group_bounds
    # The position holds the coefficients, the subjects' SD, the components' typical SD, and each
    # group's components.
    cdef double[::1] position, effect
    cdef double* coef
    cdef double* subject_sd
    cdef double* typical_sd
    cdef Component* components
    # By sample. `expected` is the mean that its group, covariates and subject give it.
    cdef Py_ssize_t[::1] member_of
    cdef double[::1] expected
    # In the order of `by_group`.
    cdef double[::1] residual, log_mixture
    cdef double[:, ::1] heights
    # By component, for `follow_wells`.
    cdef double[:, ::1] moments, gaps

    cdef void set_sample_priors(self) noexcept nogil
    cdef void weigh_residuals(self) noexcept nogil
    cdef void draw_memberships(self) noexcept nogil
    cdef void draw_mixtures(self) noexcept nogil
    cdef void draw_from_prior(self, Py_ssize_t k) noexcept nogil
    cdef double follow_wells(self, const double* trust, bint keeps_components) noexcept nogil
    cdef double component_log_prior(self, Py_ssize_t k) noexcept nogil
    cdef double log_prior(self) noexcept nogil
