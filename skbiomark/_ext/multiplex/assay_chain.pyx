"""One Markov chain over an analyte's curves, concentrations and population."""
import numpy as np

cimport cython
from libc.string cimport memcpy

from .assay_curves cimport Curves
from .assay_lift cimport Lift
from .assay_moves cimport uniform
from .assay_population cimport Population
from .assay_regression cimport RegressionMoves
from .assay_samples cimport SampleMoves
from .assay_wells cimport Wells


@cython.final
@cython.auto_pickle(False)
cdef class AssayChain:
    """With `model` None there are no unknowns, and it samples the curves alone.

    `steps` holds the step sizes of the plates and the shared blocks, and is adapted in place.
    """

    cdef readonly Wells wells
    cdef Curves curves
    cdef Population population
    cdef SampleMoves samples
    cdef RegressionMoves regression
    cdef Lift lift
    cdef bint has_samples
    cdef const Py_ssize_t[::1] faint
    cdef Py_ssize_t n_carries, n_regroupings

    def __init__(self, plates, layout, model, double df, curve_start, population_start, steps, rng):
        self.wells, self.has_samples = Wells(layout, df), model is not None
        self.curves = Curves(self.wells, plates, curve_start, steps, rng)
        if self.has_samples:
            self.population = Population(self.wells, model, population_start, rng)
            self.curves.attach(self.population)
            self.samples = SampleMoves(self.population)
            self.lift = Lift(self.curves, self.population, layout)
            self.regression = RegressionMoves(self.population)
        for k in range(self.wells.n_plates):
            self.wells.weigh(k)
        self.wells.settle_all(True)

    def adopt(self, shapes, blocks, schedule):
        """Take the proposals and the schedule of joint/_tuning.py."""
        self.curves.adopt(shapes, blocks, schedule)
        self.faint, self.n_carries = schedule.faint, schedule.n_carries
        self.n_regroupings = schedule.n_regroupings

    def run(self, Py_ssize_t count, Py_ssize_t n_sweeps, double rate):
        """Return `count` rows, each after `n_sweeps` sweeps. Step sizes adapt at this `rate`.

        A row holds the curves' position, the population's, and the log density of the wells and
        the curves given the concentrations.
        """
        cdef Py_ssize_t first = self.curves.position.shape[0], i, _
        cdef Py_ssize_t size = self.population.position.shape[0] if self.has_samples else 0
        cdef double[:, ::1] rows = np.empty((count, first + size + 1))
        with nogil:
            for i in range(count):
                for _ in range(n_sweeps):
                    if self.has_samples:
                        self.sweep_samples()
                    self.curves.sweep(rate)
                memcpy(&rows[i, 0], &self.curves.position[0], first * sizeof(double))
                if self.has_samples:
                    memcpy(&rows[i, first], self.population.coef, size * sizeof(double))
                rows[i, first + size] = self.curves.log_density()
        return rows.base

    cdef void sweep_samples(self) noexcept nogil:
        cdef Py_ssize_t turn, n_faint = self.faint.shape[0]
        self.samples.draw_from_wells()
        for turn in range(max(self.n_carries, 1)):
            self.samples.draw_from_population()
            self.population.draw_memberships()
            self.population.draw_mixtures()
            if turn < self.n_carries:
                self.samples.carry_components()
                self.samples.carry_regression()
                self.lift.move(self.faint[<Py_ssize_t> (n_faint * uniform(self.curves.rng))])
        for turn in range(self.n_regroupings):
            self.population.draw_memberships()
            self.population.draw_mixtures()
        self.regression.sweep()
