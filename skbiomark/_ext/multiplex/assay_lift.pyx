"""Trade the plates' floors against the concentrations of samples that lie near them.

Faint signals are explained as well by a higher floor as by a little analyte in every sample.
Moves of either alone would creep along that ridge.
"""
import numpy as np

cimport cython
from libc.math cimport exp, expm1, log, log1p
from numpy.random.c_distributions cimport random_standard_normal

from .assay cimport LOG_FLOOR, N_NOISE, PER_PLATE, Curve
from .assay_moves cimport accepts, any_size, copy, uniform
from .assay_population cimport N_COMPONENTS, Component


@cython.final
@cython.auto_pickle(False)
cdef class Lift:
    def __init__(self, Curves curves, Population population, layout):
        self.curves, self.population = curves, population
        self.plate, self.dilution_offset = layout.first_plate, layout.first_offset
        self.saved_curves = np.zeros(len(curves.position))
        self.saved_population = np.zeros(len(population.position))

    cdef void move(self, Py_ssize_t sample) noexcept nogil:
        """Shift this sample's component, and move the floors and the other components to suit."""
        cdef Py_ssize_t lead = self.population.member_of[sample], k, count = self.population.n_samples
        cdef double shift = any_size(self.curves.rng) * random_standard_normal(self.curves.rng)
        cdef double x = centre_of(self.population, lead) + self.dilution_offset[sample]
        cdef double log_ratio = -log_posterior(self) - self.curves.wells.standardize(0, count)
        cdef bint accepted
        copy(self.saved_curves, self.curves.position)
        copy(self.saved_population, self.population.position)
        log_ratio += lift_components(
            self.population, self.curves.wells.curves + self.plate[sample], lead, shift
        )
        log_ratio += lower_floors(self.curves, x, shift)
        self.curves.read_plates()
        self.population.set_sample_priors()
        log_ratio += self.curves.wells.place(0, count)
        for k in range(self.curves.wells.n_plates):
            self.curves.wells.weigh(k)
        accepted = accepts(self.curves.rng, log_ratio + log_posterior(self))
        if not accepted:
            copy(self.curves.position, self.saved_curves)
            copy(self.population.position, self.saved_population)
            self.curves.set_curves()
            self.population.set_sample_priors()
        self.curves.wells.settle_all(accepted)


cdef inline double log_posterior(Lift self) noexcept nogil:
    return self.curves.log_density() + self.population.log_prior()


cdef inline double centre_of(Population population, Py_ssize_t k) noexcept nogil:
    return population.coef[k // N_COMPONENTS] + population.components[k].offset


cdef inline double net_at(const Curve* curve, double x) noexcept nogil:
    cdef double logit = curve.logit + curve.steepness * curve.direction * (x - curve.anchor)
    return exp(curve.level - curve.asymmetry * (log1p(exp(-logit)) + curve.log_share))


cdef double lift_components(
    Population population, const Curve* curve, Py_ssize_t lead, double shift
) noexcept nogil:
    """Add the lead's gain in net signal to every component of over two samples, and narrow each.

    Near the floor the net signal is a power of the concentration. Returns the log Jacobian, which
    is NaN if a component would pass below the floor.
    """
    cdef double x = centre_of(population, lead), rate, rise, log_jacobian = 0
    cdef double narrowing = uniform(population.rng)
    cdef Component* component
    cdef Py_ssize_t k
    rate = curve.direction * curve.steepness * curve.asymmetry
    for k in range(population.n_groups * N_COMPONENTS):
        component = population.components + k
        if k == lead:
            rise = rate * shift
        elif component.count > 2:
            rise = log1p(expm1(rate * shift) * exp(rate * (x - centre_of(population, k))))
            log_jacobian -= rise
        else:
            continue
        component.offset += rise / rate
        component.sd *= exp(-narrowing * rise)
    return log_jacobian


cdef double lower_floors(Curves curves, double x, double shift) noexcept nogil:
    """Keep each plate's signal at `x + shift` what it was at `x`. Returns the log Jacobian."""
    cdef const Curve* curve
    cdef double* position = &curves.position[0]
    cdef double* means
    cdef double change, log_jacobian = 0
    cdef Py_ssize_t pool, k, first, last
    for pool in range(curves.priors.shape[0]):
        means = curves.noise + N_NOISE + 2 * PER_PLATE * pool
        first, last = curves.pool_bounds[pool], curves.pool_bounds[pool + 1]
        for k in range(first, last):
            curve = curves.wells.curves + k
            change = log1p((net_at(curve, x) - net_at(curve, x + shift)) / curve.floor)
            position[k * PER_PLATE + LOG_FLOOR] += change
            means[LOG_FLOOR] += change / (last - first)
            log_jacobian -= change
    return log_jacobian
