"""A chain's log concentrations, and the likelihood of the wells under its curves.

A concentration that its wells pin down must move with its curve, and one that they do not must
move with its population. So those moves hold fixed each sample's standard `score` under a normal
approximation to its conditional posterior. The approximation affects only how well chains mix.

A move changes the state in place, and then settles it: the state is saved, or else restored.
"""
import numpy as np

cimport cython
from libc.math cimport copysign, fabs, log, sqrt
from libc.string cimport memcpy

from ..common.simd cimport Input, Output, vector_exp, vector_log
from .assay cimport (
    LOG_VARIANCE, MEAN, N_ROWS, VARIANCE, X, Pair, least_variance, pair_log_likelihood, respond,
    row, signal_variance_at, squared,
)

cdef extern from *:
    """
    #include "simd.h"
    SKB_WIDEST(gauge_widest, skb_gauge)
    SKB_WIDEST(weigh_widest, skb_weigh)
    SKB_WIDEST(slide_widest, skb_slide)
    SKB_WIDEST(transport_widest, skb_transport)
    """
    void gauge_widest(void* task) noexcept nogil
    void weigh_widest(void* task) noexcept nogil
    void slide_widest(void* task) noexcept nogil
    void transport_widest(void* task) noexcept nogil

cdef enum:
    # The rows of `readings`, as in joint/_layout.py. A column is a pair of readings.
    OFFSET = 0
    ONE = 1
    OTHER = 2
    ONE_WEIGHT = 3
    OTHER_WEIGHT = 4
    COUNT = 5
    AVERAGE = 6
    ERROR_SHARE = 7
    DISCORD = 8
    # The rows of `state`: the pair as a normal observation of x, and its log-likelihood.
    INFORMATION = 0
    PULL = 1
    FIT = 2
    N_STATES = 3


cdef struct PlateTask:
    const Curve* curve
    Table readings, responses, state
    Py_ssize_t n_standards
    double df


cdef struct SampleTask:
    Py_ssize_t count
    bint keeps_x
    double *information
    double *pull
    double *prior_mean
    double *prior_precision
    double *x
    double *score
    double *density


cdef struct SlideTask:
    SampleTask samples
    const double* offset
    # The log of the net signal over the noise is about `intercept + rate * x` in the well.
    double intercept, rate, rise


@cython.final
@cython.auto_pickle(False)
cdef class Wells:
    def __init__(self, layout, double df):
        self.readings, self.pair_sample, self.df = layout.readings, layout.pair_sample, df
        self.pair_bounds, self.first_unknown = layout.pair_bounds, layout.first_unknown
        self.own_bounds, self.own_pairs = layout.own_bounds, layout.own_pairs
        self.sample_bounds, self.first_offset = layout.sample_bounds, np.append(layout.first_offset, 0)
        self.n_plates, self.n_samples = len(layout.first_unknown), len(layout.order)
        self.responses = np.zeros((N_ROWS, np.diff(layout.pair_bounds).max()))
        self.state, self.saved_state = np.zeros((2, N_STATES, len(layout.pair_sample)))
        self.curve_bytes = np.zeros(self.n_plates * sizeof(Curve), np.uint8)
        self.curves = <Curve*> &self.curve_bytes[0]
        # Standards belong to one more sample, whose x stays 0.
        self.x, self.saved_x, self.score, self.density = np.zeros((4, self.n_samples + 1))
        self.information, self.pull = np.zeros((2, self.n_samples + 1))
        self.prior_mean, self.prior_precision = np.ones((2, self.n_samples + 1))

    @property
    def log_concentrations(self):
        return np.array(self.x[: self.n_samples])

    @property
    def sample_information(self):
        """Roughly the precision with which each sample's wells give its log concentration."""
        return np.array(self.information[: self.n_samples])

    cdef void gauge(self, Py_ssize_t plate) noexcept nogil:
        """Read the plate's unknowns off its curve."""
        cdef PlateTask task = plate_task(self, plate, self.first_unknown[plate])
        gauge_widest(&task)

    cdef double weigh(self, Py_ssize_t plate) noexcept nogil:
        """Update the log-likelihood of the plate's standards and unknowns, and return it."""
        cdef Py_ssize_t j, first = self.pair_bounds[plate]
        cdef PlateTask task = plate_task(self, plate, first)
        cdef const Py_ssize_t* sample = &self.pair_sample[first]
        cdef const double* x = &self.x[0]
        for j in range(task.state.count):
            row(task.responses, X)[j] = x[sample[j]] + row(task.readings, OFFSET)[j]
        weigh_widest(&task)
        return self.plate_fit(plate)

    cdef void collect(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Total these samples' information and pull over their pairs."""
        cdef const double* information = &self.state[<int> INFORMATION, 0]
        cdef const double* pull = &self.state[<int> PULL, 0]
        cdef const Py_ssize_t* bounds = &self.own_bounds[0]
        cdef const Py_ssize_t* pairs = &self.own_pairs[0]
        cdef double* informations = &self.information[0]
        cdef double* pulls = &self.pull[0]
        cdef Py_ssize_t i, j
        for i in range(first, last):
            informations[i], pulls[i] = information[pairs[bounds[i]]], pull[pairs[bounds[i]]]
            for j in range(bounds[i] + 1, bounds[i + 1]):
                informations[i] += information[pairs[j]]
                pulls[i] += pull[pairs[j]]

    cdef double standardize(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Set these samples' scores from x, and return the scores' log prior density."""
        return transport(self, first, last, True)

    cdef double place(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Set these samples' x from their scores, and return the scores' log prior density."""
        return transport(self, first, last, False)

    cdef double slide(self, Py_ssize_t plate, double rise, double noise) noexcept nogil:
        """Add `rise` to the net signals of the plate's own samples, except those far under `noise`.

        Returns the change in their log prior density, Jacobian included.
        """
        cdef const Curve* curve = self.curves + plate
        cdef Py_ssize_t first = self.sample_bounds[plate]
        cdef double rate = curve.direction * curve.steepness * curve.asymmetry
        cdef double at_anchor = curve.level + curve.asymmetry * (curve.logit - curve.log_share)
        cdef SlideTask task = SlideTask(
            sample_task(self, first, self.sample_bounds[plate + 1], False), &self.first_offset[first],
            at_anchor - rate * curve.anchor - log(noise), rate, rise / noise,
        )
        slide_widest(&task)
        return total(task.samples.density, task.samples.count)

    cdef double plate_fit(self, Py_ssize_t plate) noexcept nogil:
        cdef Py_ssize_t first = self.pair_bounds[plate]
        return total(&self.state[<int> FIT, first], self.pair_bounds[plate + 1] - first)

    cdef void add_sample_fits(self, double sign, double* totals) noexcept nogil:
        """`totals` has room for one more than the samples."""
        cdef const double* fit = &self.state[<int> FIT, 0]
        cdef const Py_ssize_t* sample = &self.pair_sample[0]
        cdef Py_ssize_t plate, j
        for plate in range(self.n_plates):
            for j in range(self.first_unknown[plate], self.pair_bounds[plate + 1]):
                totals[sample[j]] += sign * fit[j]

    cdef void settle_plate(self, Py_ssize_t plate, bint accepted) noexcept nogil:
        settle_pairs(self, self.pair_bounds[plate], self.pair_bounds[plate + 1], accepted)
        settle(
            &self.x[0], &self.saved_x[0], self.sample_bounds[plate], self.sample_bounds[plate + 1],
            accepted,
        )

    cdef void settle_all(self, bint accepted) noexcept nogil:
        settle_pairs(self, 0, self.state.shape[1], accepted)
        settle(&self.x[0], &self.saved_x[0], 0, self.n_samples, accepted)

    cdef void settle_samples(self, const unsigned char* accepted) noexcept nogil:
        """End a move that left the curves alone. `accepted` has one more entry than the samples."""
        # Indexing by the verdict avoids branches that cannot be predicted.
        cdef double* fits[2]
        cdef double* xs[2]
        cdef const Py_ssize_t* sample = &self.pair_sample[0]
        cdef Py_ssize_t j
        fits[0], fits[1] = &self.saved_state[<int> FIT, 0], &self.state[<int> FIT, 0]
        xs[0], xs[1] = &self.saved_x[0], &self.x[0]
        for j in range(self.state.shape[1]):
            fits[0][j] = fits[1][j] = fits[accepted[sample[j]]][j]
        for j in range(self.n_samples):
            xs[0][j] = xs[1][j] = xs[accepted[j]][j]


cdef inline PlateTask plate_task(Wells wells, Py_ssize_t plate, Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t count = wells.pair_bounds[plate + 1] - first, stride = wells.state.shape[1]
    return PlateTask(
        wells.curves + plate,
        Table(&wells.readings[0, 0] + first, stride, count),
        Table(&wells.responses[0, 0], wells.responses.shape[1], count),
        Table(&wells.state[0, 0] + first, stride, count),
        wells.first_unknown[plate] - first,
        wells.df,
    )


cdef inline void settle(
    double* state, double* saved, Py_ssize_t first, Py_ssize_t last, bint accepted
) noexcept nogil:
    if not accepted:
        state, saved = saved, state
    memcpy(saved + first, state + first, (last - first) * sizeof(double))


cdef inline void settle_pairs(
    Wells wells, Py_ssize_t first, Py_ssize_t last, bint accepted
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(N_STATES):
        settle(&wells.state[k, 0], &wells.saved_state[k, 0], first, last, accepted)


cdef inline double total(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double even = values[count - 1] if count % 2 else 0, odd = 0
    cdef Py_ssize_t j
    for j in range(count // 2):
        even += values[2 * j]
        odd += values[2 * j + 1]
    return even + odd


cdef void weigh_pairs "skb_weigh"(void* address) noexcept nogil:
    cdef PlateTask* task = <PlateTask*> address
    respond(task.curve[0], task.responses, task.n_standards)
    fill_fits(task.readings, task.responses, task.df, row(task.state, FIT))


cdef inline void fill_fits(Table readings, Table responses, double df, Output fit) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(readings.count):
        fit[j] = pair_log_likelihood(
            Pair(
                row(readings, ONE)[j], row(readings, OTHER)[j], row(readings, ONE_WEIGHT)[j],
                row(readings, OTHER_WEIGHT)[j], row(readings, COUNT)[j],
            ),
            row(responses, MEAN)[j], row(responses, VARIANCE)[j], row(responses, LOG_VARIANCE)[j], df,
        )


cdef void gauge_pairs "skb_gauge"(void* address) noexcept nogil:
    cdef PlateTask* task = <PlateTask*> address
    cdef double* log_share = row(task.responses, 0)
    cdef double* error = row(task.responses, 1)
    fill_shares(task.curve[0], task.readings, log_share, error)
    invert_shares(
        task.curve[0], task.readings, log_share, error, row(task.state, INFORMATION),
        row(task.state, PULL),
    )


cdef inline double above_zero(double value, double variance) noexcept nogil:
    """Roughly what a positive quantity is, if it was measured as `value`."""
    return (value + sqrt(value * value + 2 * variance)) / 2


cdef inline void fill_shares(
    Curve curve, Table readings, Output log_share, Output error
) noexcept nogil:
    """Set the log of the logistic function at each pair's average signal, and its variance."""
    cdef Input average = row(readings, AVERAGE)
    cdef Input error_share = row(readings, ERROR_SHARE)
    cdef Input discord = row(readings, DISCORD)
    cdef double inverse_asymmetry = 1 / curve.asymmetry
    cdef Py_ssize_t j
    for j in range(readings.count):
        error[j] = above_zero(average[j] - curve.floor, curve.background_variance * error_share[j])
    for j in range(readings.count):
        log_share[j] = vector_log(error[j])
    for j in range(readings.count):
        error[j] = error_share[j] / squared(error[j] * curve.asymmetry) * (
            signal_variance_at(&curve, log_share[j]) + curve.background_variance
            + least_variance(average[j]) + discord[j]
        )
        log_share[j] = min(curve.log_share + (log_share[j] - curve.level) * inverse_asymmetry, 2.0)


cdef inline void invert_shares(
    Curve curve, Table readings, Input log_share, Input error, Output information, Output pull
) noexcept nogil:
    cdef Input offset = row(readings, OFFSET)
    cdef double share, clarity, run = curve.direction / curve.steepness
    cdef Py_ssize_t j
    for j in range(readings.count):
        pull[j] = vector_exp(log_share[j])
    for j in range(readings.count):
        share = pull[j]
        pull[j] = above_zero(1 - share, error[j] * squared(min(share, 1.0)))
        # Within two standard errors of an asymptote a reading gives a bound, and not a value.
        clarity = squared(pull[j]) / error[j]
        information[j] = squared(curve.steepness * clarity) * clarity / (squared(clarity) + 16)
    for j in range(readings.count):
        pull[j] = information[j] * (
            curve.anchor - offset[j] + run * (log_share[j] - vector_log(pull[j]) - curve.logit)
        )


cdef inline SampleTask sample_task(
    Wells wells, Py_ssize_t first, Py_ssize_t last, bint keeps_x
) noexcept nogil:
    return SampleTask(
        last - first, keeps_x, &wells.information[first], &wells.pull[first],
        &wells.prior_mean[first], &wells.prior_precision[first], &wells.x[first],
        &wells.score[first], &wells.density[first],
    )


cdef double transport(Wells wells, Py_ssize_t first, Py_ssize_t last, bint keeps_x) noexcept nogil:
    cdef SampleTask task = sample_task(wells, first, last, keeps_x)
    wells.collect(first, last)
    transport_widest(&task)
    return total(task.density, task.count)


cdef void transport_samples "skb_transport"(void* address) noexcept nogil:
    cdef SampleTask* task = <SampleTask*> address
    fill_transport(
        task.count, task.keeps_x, task.information, task.pull, task.prior_mean,
        task.prior_precision, task.x, task.score, task.density,
    )


cdef inline void fill_transport(
    Py_ssize_t count, bint keeps_x, Input information, Input pull, Input mean, Input precision,
    Output x, Output score, Output density,
) noexcept nogil:
    cdef double variance, centre
    cdef Py_ssize_t i
    for i in range(count):
        variance = 1 / (information[i] + precision[i])
        centre = (pull[i] + precision[i] * mean[i]) * variance
        if keeps_x:
            score[i] = (x[i] - centre) / sqrt(variance)
        else:
            x[i] = centre + score[i] * sqrt(variance)
        density[i] = precision[i] * variance
    for i in range(count):
        density[i] = (vector_log(density[i]) - precision[i] * squared(x[i] - mean[i])) / 2


cdef void slide_samples "skb_slide"(void* address) noexcept nogil:
    cdef SlideTask* task = <SlideTask*> address
    fill_slide(
        task[0], task.offset, task.samples.prior_mean, task.samples.prior_precision, task.samples.x,
        task.samples.density,
    )


cdef inline void fill_slide(
    SlideTask task, Input offset, Input mean, Input precision, Output x, Output density
) noexcept nogil:
    """Shift the sinh of the log net signal, which is linear above the noise and steep below."""
    cdef double log_net, net, sinh, cosh, move
    cdef Py_ssize_t i
    for i in range(task.samples.count):
        log_net = min(max(task.intercept + task.rate * (x[i] + offset[i]), -30.0), 30.0)
        net = vector_exp(log_net)
        sinh = (net - 1 / net + task.rise) / 2
        cosh = sqrt(1 + sinh * sinh)
        move = (copysign(vector_log(fabs(sinh) + cosh), sinh) - log_net) / task.rate
        density[i] = vector_log((net + 1 / net) / (2 * cosh))
        density[i] -= precision[i] * move * (x[i] - mean[i] + move / 2)
        x[i] += move
