"""The joint posterior of one analyte's curves, noise and population.

Each sample's concentration is summed out over a fixed lattice. The position holds, in order: each
plate's parameters; the two noise parameters; the regression coefficients; each group's log
standard deviation; and, if there are subjects, theirs and a standard score for each.
"""
import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, fabs, log, sqrt

from .assay cimport (
    ASYMMETRIC, BACKGROUND_VARIANCE, BLANK_OFFSET, LEVEL, LOG_ASYMMETRY, LOG_BACKGROUND_CV,
    LOG_BEND, LOG_CV, LOG_FLOOR, LOG_NET, LOG_SLOPE, LOG_VARIANCE, MEAN, MEAN_SLOPE, N_ROWS,
    PER_PLATE, POWER, PRECISION, REMAINDER, SIGNAL_VARIANCE, VARIANCE_SLOPE, X, Curve, Replicates,
    Table, add_log_likelihood, invert, least_variance, respond, row, set_curve,
    signal_variance_at, squared,
)
from ..common.linalg cimport add_scaled, clear, dot, rescale
from ..common.nuts cimport LogDensity
from ..common.simd cimport Input, Output, vector_exp

cdef extern from *:
    """
    #include "simd.h"
    SKB_WIDEST(evaluate_widest, skb_evaluate)
    """
    void evaluate_widest(void* task) noexcept nogil

cdef enum:
    # The degrees of freedom of the prior on how far plates, or groups' spreads, differ.
    SPREAD_DF = 3
    # A sample's sum covers the nodes within this many log units of likelihood from its readings,
    LIKELIHOOD_DROP = 9
    # and within this many standard deviations of the population's mean.
    POPULATION_REACH = 5
    # How sharply `unfold` stretches.
    FOLD = 3
    # Windows start and end at multiples of this, as series do, which suits vector instructions.
    ALIGNMENT = 4


def unfold_means(const double[:] folded, const double[::1] limits):
    """Turn sampled values into groups' means.

    Past the `limits` of detection and saturation, a mean is known only to be low or high. Sampling
    on a scale that folds those long plateaus up lets one step size serve there and between them.
    """
    cdef double stretch, bend
    return np.array([unfold(folded[i], &limits[0], &stretch, &bend) for i in range(folded.shape[0])])


cdef inline double unfold(
    double folded, const double* limits, double* stretch, double* bend
) noexcept nogil:
    """Also set the first two derivatives."""
    cdef double low = exp(FOLD * (limits[0] - folded)), high = exp(FOLD * (folded - limits[1]))
    stretch[0], bend[0] = 1 + low + high, FOLD * (high - low)
    return folded + (high - low) / FOLD


cdef double exchangeable(
    const double* values, double* gradient, Py_ssize_t count, Py_ssize_t stride,
    const double* prior,
) noexcept nogil:
    """Add a prior on values that scatter about a common mean, their variance integrated out.

    `prior` is the mean and standard deviation of their average, and their typical scatter.
    """
    cdef double average = 0, squares = SPREAD_DF * prior[2] * prior[2], z
    cdef double df = SPREAD_DF + count - 1
    cdef Py_ssize_t k
    for k in range(count):
        average += values[k * stride] / count
    for k in range(count):
        squares += (values[k * stride] - average) ** 2
    z = (average - prior[0]) / prior[1]
    for k in range(count):
        gradient[k * stride] -= z / (prior[1] * count) + df * (values[k * stride] - average) / squares
    return -(z * z + df * log(squares)) / 2


cdef inline Py_ssize_t count_below(const double* nodes, Py_ssize_t size, double x) noexcept nogil:
    """A binary search without branches to mispredict."""
    cdef Py_ssize_t start = 0, half
    while size > 1:
        half = size >> 1
        start += half * (nodes[start + half - 1] < x)
        size -= half
    return start + (nodes[start] < x)


cdef inline void add_slopes(Table table, Replicates readings, Input mass) noexcept nogil:
    """Add the derivatives of `add_log_likelihood`, weighted by each response's posterior mass."""
    cdef Py_ssize_t r
    for r in range(readings.count):
        add_reading_slopes(
            table.count, readings.signal[r], readings.n_wells[r], readings.inverse_df, mass,
            row(table, MEAN), row(table, PRECISION), row(table, MEAN_SLOPE),
            row(table, VARIANCE_SLOPE),
        )


cdef inline void add_reading_slopes(
    Py_ssize_t count, double signal, double n_wells, double inverse_df, Input mass, Input mean,
    Input precision, Output mean_slope, Output variance_slope,
) noexcept nogil:
    cdef double error, score
    cdef Py_ssize_t j
    for j in range(count):
        error = signal - mean[j]
        score = n_wells * error * precision[j]
        score *= (1 + inverse_df) / (1 + score * error * inverse_df)
        mean_slope[j] += mass[j] * score
        variance_slope[j] += mass[j] * (score * error - 1) * precision[j] / 2


cdef inline void prepare(Curve curve, Table table, bint are_standards) noexcept nogil:
    respond(curve, table, are_standards)
    clear(row(table, MEAN_SLOPE), table.count)
    clear(row(table, VARIANCE_SLOPE), table.count)


@cython.final
cdef class AssayPosterior(LogDensity):
    """With `lattice` and `population` None it is the posterior from standards and blanks alone."""

    cdef const double[:, ::1] frames, noise_prior, design, coef_precision
    cdef const double[:, :, ::1] plate_priors
    cdef const Py_ssize_t[::1] pool_bounds, standard_bounds, blank_plate, group, subject
    cdef const double[::1] standard_signal, standard_n_wells, log_blank, blank_n_wells
    cdef const double[::1] coef_mean, spread_prior, guess, guess_variance
    cdef const Py_ssize_t[::1] node_bounds, dilution_bounds, dilution_plate, series, first_point, bounds
    cdef const double[::1] nodes, log_widths, dilution_offset, shift, finest, signal, n_wells, reach
    cdef double inverse_df, subject_prior_sd
    cdef Py_ssize_t n_plates, n_coefs, n_groups, n_subjects, n_samples, n_series
    cdef Py_ssize_t noise_at, coefs_at, spreads_at, subjects_at

    cdef unsigned char[::1] curve_bytes
    cdef Curve* curves
    # The responses are the standards', and then each dilution's at all of its series's nodes.
    cdef double[:, ::1] responses
    cdef const Py_ssize_t[::1] dilution_start, plate_start
    cdef const double* position
    cdef double* gradient
    cdef double value
    # The ranges of nodes in use, per sample and per series.
    cdef Py_ssize_t[:, ::1] window, series_window
    cdef double[:, ::1] shape_slopes
    cdef double[::1] mass, variance, coef, stretch, bend
    cdef const double[::1] limits
    # Per sample: the prior variance in use, and its derivative in the prior mean.
    cdef double[::1] prior_variance, widening
    # A name ending in `_slope` is the log density's derivative in that quantity.
    cdef double[::1] mean, mean_slope, gap, precision, information, weighted_gap, effect, effect_slope

    def __init__(self, plates, standards, lattice, population, double df):
        self.frames, self.pool_bounds = plates.frames, plates.pool_bounds
        self.plate_priors, self.noise_prior = plates.priors, plates.noise_prior
        self.blank_plate, self.log_blank = plates.blank_plate, plates.log_blank
        self.blank_n_wells, self.inverse_df = plates.blank_n_wells, 1 / df
        self.standard_bounds, self.standard_signal = standards.bounds, standards.signal
        self.standard_n_wells = standards.n_wells
        self.n_plates = self.frames.shape[0]
        self.shape_slopes = np.empty((self.n_plates, 2))
        self.plate_start = np.searchsorted(standards.plate, np.arange(self.n_plates + 1))
        self.curve_bytes = np.empty(self.n_plates * sizeof(Curve), np.uint8)
        self.curves = <Curve*> &self.curve_bytes[0]
        x = [standards.offset]
        if lattice is not None:
            self.read_population(population)
            self.read_lattice(lattice, df)
            x += lattice.dilution_nodes()
        self.dilution_start = np.cumsum([len(part) for part in x], dtype=np.intp)
        self.responses = np.tile(np.concatenate(x), (N_ROWS, 1))
        self.noise_at = self.n_plates * PER_PLATE
        self.coefs_at = self.noise_at + 2
        self.spreads_at = self.coefs_at + self.n_coefs
        self.subjects_at = self.spreads_at + self.n_groups + (self.n_subjects > 0)
        self.size = self.subjects_at + self.n_subjects

    cdef read_population(self, population):
        self.design, self.group = population.design, population.group
        self.subject, self.n_subjects = population.subject, population.n_subjects
        self.coef_mean, self.coef_precision = population.coef_mean, population.coef_precision
        self.spread_prior, self.n_groups = population.spread_prior, population.n_groups
        self.subject_prior_sd = population.subject_prior_sd
        self.guess, self.guess_variance = population.guess, population.guess_variance
        self.n_samples, self.n_coefs = population.design.shape
        self.variance, self.stretch, self.bend = np.empty((3, self.n_groups))
        self.coef, self.limits = np.empty(self.n_coefs), population.limits
        self.prior_variance, self.widening = np.empty((2, self.n_samples))
        self.mean, self.mean_slope, self.gap, self.precision = np.empty((4, self.n_samples))
        self.information, self.weighted_gap, self.effect, self.effect_slope = np.empty((4, self.n_subjects))

    cdef read_lattice(self, lattice, double df):
        self.nodes, self.log_widths = lattice.nodes, lattice.log_widths
        self.node_bounds, self.dilution_bounds = lattice.node_bounds, lattice.dilution_bounds
        self.dilution_plate, self.dilution_offset = lattice.dilution_plate, lattice.dilution_offset
        self.series, self.shift, self.finest = lattice.series, lattice.shift, lattice.finest
        points, self.first_point = lattice.points, lattice.first_point
        self.bounds, self.signal, self.n_wells = points.bounds, points.signal, points.n_wells
        self.n_series = len(lattice.node_bounds) - 1
        drop = 2 * LIKELIHOOD_DROP / np.diff(points.bounds)
        squares = drop if np.isinf(df) else df * np.expm1(drop / (df + 1))
        self.reach = np.sqrt(squares / np.minimum.reduceat(points.n_wells, points.bounds[: len(drop)]))
        self.window = np.empty((self.n_samples, 2), np.intp)
        self.series_window = np.empty((self.n_series, 2), np.intp)
        self.mass = np.empty(len(lattice.nodes))

    cdef inline Table table(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        return Table(&self.responses[0, first], self.responses.shape[1], count)

    cdef inline Table dilution_table(self, Py_ssize_t dilution, const Py_ssize_t* window) noexcept nogil:
        return self.table(self.dilution_start[dilution] + window[0], window[1] - window[0])

    cdef inline Replicates replicates(self, Py_ssize_t i, Py_ssize_t dilution) noexcept nogil:
        cdef Py_ssize_t point = self.first_point[i] + dilution - self.dilution_bounds[self.series[i]]
        cdef Py_ssize_t r = self.bounds[point]
        return Replicates(
            &self.signal[r], &self.n_wells[r], self.bounds[point + 1] - r, self.inverse_df
        )

    cdef double evaluate(self, const double* position, double* gradient) noexcept nogil:
        self.position, self.gradient = position, gradient
        evaluate_widest(<void*> self)
        return self.value

    cdef double log_density(self, const double* position, double* gradient) noexcept nogil:
        cdef Py_ssize_t k
        cdef double total
        clear(gradient, self.size)
        clear(&self.shape_slopes[0, 0], 2 * self.n_plates)
        for k in range(self.n_plates):
            set_curve(
                self.curves + k, &self.frames[k, 0], position + k * PER_PLATE,
                position + self.noise_at,
            )
        total = self.standards(gradient)
        if self.n_samples:
            total += self.unfold_coefficients(position)
            total += self.samples(position, gradient) + self.population_priors(position, gradient)
            for k in range(self.n_groups):
                gradient[self.coefs_at + k] *= self.stretch[k]
                gradient[self.coefs_at + k] += self.bend[k] / self.stretch[k]
        self.finish_curve_slopes(gradient)
        return total + self.blanks(position, gradient) + self.assay_priors(position, gradient)

    cdef double unfold_coefficients(self, const double* position) noexcept nogil:
        """Set `coef`, and return the log Jacobian."""
        cdef double total = 0
        cdef Py_ssize_t k
        for k in range(self.n_coefs):
            self.coef[k] = position[self.coefs_at + k]
        for k in range(self.n_groups):
            self.coef[k] = unfold(self.coef[k], &self.limits[0], &self.stretch[k], &self.bend[k])
            total += log(self.stretch[k])
        return total

    cdef double standards(self, double* gradient) noexcept nogil:
        cdef double total = 0, certain = 1
        cdef Py_ssize_t k, j, r
        cdef Table table
        cdef Replicates readings
        for k in range(self.n_plates):
            table = self.table(self.plate_start[k], self.plate_start[k + 1] - self.plate_start[k])
            prepare(self.curves[k], table, True)
            for j in range(self.plate_start[k], self.plate_start[k + 1]):
                r = self.standard_bounds[j]
                readings = Replicates(
                    &self.standard_signal[r], &self.standard_n_wells[r],
                    self.standard_bounds[j + 1] - r, self.inverse_df,
                )
                add_log_likelihood(self.table(j, 1), readings, &total)
                add_slopes(self.table(j, 1), readings, &certain)
            self.carry_to_curve(k, table, gradient)
        return total

    cdef double samples(self, const double* position, double* gradient) noexcept nogil:
        cdef Py_ssize_t i, series, dilution
        cdef double total = 0
        cdef Table table
        for i in range(self.n_groups):
            self.variance[i] = exp(2 * position[self.spreads_at + i])
        for i in range(self.n_samples):
            self.mean[i] = dot(&self.design[i, 0], &self.coef[0], self.n_coefs)
        if self.n_subjects:
            total += self.add_subject_effects(position)

        for series in range(self.n_series):
            self.series_window[series, 0], self.series_window[series, 1] = self.nodes.shape[0], 0
        for i in range(self.n_samples):
            self.widen_prior(i)
            self.choose_window(i)
        for series in range(self.n_series):
            for dilution in range(self.dilution_bounds[series], self.dilution_bounds[series + 1]):
                table = self.dilution_table(dilution, &self.series_window[series, 0])
                prepare(self.curves[self.dilution_plate[dilution]], table, False)
        for i in range(self.n_samples):
            total += self.sum_out(i, gradient)
        for series in range(self.n_series):
            for dilution in range(self.dilution_bounds[series], self.dilution_bounds[series + 1]):
                table = self.dilution_table(dilution, &self.series_window[series, 0])
                self.carry_to_curve(self.dilution_plate[dilution], table, gradient)

        if self.n_subjects:
            self.differentiate_subject_effects(position, gradient)
        for i in range(self.n_samples):
            add_scaled(gradient + self.coefs_at, self.mean_slope[i], &self.design[i, 0], self.n_coefs)
        return total

    cdef void widen_prior(self, Py_ssize_t i) noexcept nogil:
        """Keep the prior wider than the nodes' spacing, or it could gain by sitting on a node."""
        cdef Py_ssize_t start = self.node_bounds[self.series[i]]
        cdef Py_ssize_t size = self.node_bounds[self.series[i] + 1] - start
        cdef double mean = self.mean[i] + self.shift[i], slope, least
        cdef Py_ssize_t j = start + count_below(&self.nodes[start + 1], size - 2, mean)
        slope = (self.finest[j + 1] - self.finest[j]) / (self.nodes[j + 1] - self.nodes[j])
        least = self.finest[j] + slope * (mean - self.nodes[j])
        self.prior_variance[i] = sqrt(squared(self.variance[self.group[i]]) + squared(least))
        self.widening[i] = slope * least / self.prior_variance[i]

    cdef void choose_window(self, Py_ssize_t i) noexcept nogil:
        """Find the nodes that carry sample i's posterior."""
        cdef Py_ssize_t series = self.series[i], point = self.first_point[i], dilution, first, last
        cdef Py_ssize_t size = self.node_bounds[series + 1] - self.node_bounds[series]
        cdef const double* nodes = &self.nodes[self.node_bounds[series]]
        cdef const Curve* curve
        cdef double low = INFINITY, high = -INFINITY, least, most, top, one, other, gap
        cdef double mean = self.mean[i] + self.shift[i]
        cdef double sd = sqrt(self.prior_variance[i])
        for dilution in range(self.dilution_bounds[series], self.dilution_bounds[series + 1]):
            curve = self.curves + self.dilution_plate[dilution]
            # A point's signals are in rising order. Past an asymptote they count as on it.
            least = min(self.signal[self.bounds[point]], curve.ceiling)
            most = max(self.signal[self.bounds[point + 1] - 1], curve.floor)
            top = self.reach[point] * sqrt(
                curve.background_variance + least_variance(most)
                + signal_variance_at(curve, log(min(most, curve.ceiling) - curve.floor + 1e-300))
            )
            # The noise grows with the mean, so the likelihood reaches further up than down.
            one = invert(curve, least - top * least / (least + top) if least > 0 else least)
            other = invert(curve, most + top * (1 + top / most))
            low = min(low, min(one, other) - self.dilution_offset[dilution])
            high = max(high, max(one, other) - self.dilution_offset[dilution])
            point += 1
        gap = fabs(min(max(mean, low), high) - mean)
        if gap > 2 * sd:
            # So far out, the readings may be outliers from a sample that is not.
            low, high = min(low, mean - 3 * sd), max(high, mean + 3 * sd)
        first = count_below(nodes, size, max(low, mean - gap - POPULATION_REACH * sd))
        last = count_below(nodes, size, min(high, mean + gap + POPULATION_REACH * sd))
        first = min(first // ALIGNMENT * ALIGNMENT, size - ALIGNMENT)
        last = max((last + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT, first + ALIGNMENT)
        self.window[i, 0], self.window[i, 1] = first, last
        self.series_window[series, 0] = min(self.series_window[series, 0], first)
        self.series_window[series, 1] = max(self.series_window[series, 1], last)

    cdef double sum_out(self, Py_ssize_t i, double* gradient) noexcept nogil:
        """Return the log density of sample i's readings, and add up its derivatives."""
        cdef Py_ssize_t series = self.series[i], first = self.window[i, 0], dilution, j
        cdef Py_ssize_t count = self.window[i, 1] - first
        cdef Input nodes = &self.nodes[self.node_bounds[series] + first]
        cdef Input log_widths = &self.log_widths[self.node_bounds[series] + first]
        cdef double* mass = &self.mass[0]
        cdef double variance = self.variance[self.group[i]], mean = self.mean[i] + self.shift[i]
        cdef double precision = 1 / self.prior_variance[i], variance_slope
        cdef double largest = -INFINITY, total = 0, moment = 0, square = 0
        cdef const Py_ssize_t* window = &self.window[i, 0]
        for j in range(count):
            mass[j] = log_widths[j] - precision * squared(nodes[j] - mean) / 2
        for dilution in range(self.dilution_bounds[series], self.dilution_bounds[series + 1]):
            add_log_likelihood(self.dilution_table(dilution, window), self.replicates(i, dilution), mass)
        for j in range(0, count, 4):
            largest = max(largest, max(max(mass[j], mass[j + 1]), max(mass[j + 2], mass[j + 3])))
        for j in range(count):
            mass[j] = vector_exp(mass[j] - largest)
        for j in range(count):
            total += mass[j]
            moment += mass[j] * (nodes[j] - mean)
            square += mass[j] * squared(nodes[j] - mean)
        rescale(mass, 1 / total, count)
        variance_slope = precision * (precision * square / total - 1) / 2
        self.mean_slope[i] = precision * moment / total + variance_slope * self.widening[i]
        gradient[self.spreads_at + self.group[i]] += 2 * variance_slope * squared(variance) * precision
        for dilution in range(self.dilution_bounds[series], self.dilution_bounds[series + 1]):
            add_slopes(self.dilution_table(dilution, window), self.replicates(i, dilution), mass)
        return largest + log(total * sqrt(precision))

    cdef void carry_to_curve(self, Py_ssize_t k, Table table, double* gradient) noexcept nogil:
        """Carry the responses' slopes back to plate k's parameters and to the noise."""
        cdef Curve curve = self.curves[k]
        cdef double mean, log_net, mean_slope, variance_slope, signal_slope, net_slope
        cdef double level = 0, by_log_net = 0, floor = 0, signal = 0, background = 0, power = 0
        cdef double logit = 0, steepness = 0
        cdef Py_ssize_t j
        for j in range(table.count):
            mean, log_net = row(table, MEAN)[j], row(table, LOG_NET)[j]
            variance_slope = 2 * row(table, VARIANCE_SLOPE)[j]
            mean_slope = row(table, MEAN_SLOPE)[j] + variance_slope * least_variance(1) * mean
            signal_slope = variance_slope * row(table, SIGNAL_VARIANCE)[j]
            net_slope = mean_slope * (mean - curve.floor) + signal_slope * curve.power
            level += net_slope
            by_log_net += net_slope * (log_net - curve.level)
            floor += mean_slope
            signal += signal_slope
            background += variance_slope * row(table, BACKGROUND_VARIANCE)[j]
            power += signal_slope * (log_net - curve.log_reference)
            logit += net_slope * row(table, REMAINDER)[j]
            steepness += net_slope * row(table, REMAINDER)[j] * (row(table, X)[j] - curve.anchor)
        gradient[self.noise_at + LOG_BACKGROUND_CV] += background
        gradient[self.noise_at + POWER] += power
        gradient += k * PER_PLATE
        gradient[LEVEL] += level
        gradient[LOG_ASYMMETRY] += by_log_net
        gradient[LOG_FLOOR] += floor * curve.floor + background
        gradient[LOG_CV] += signal
        self.shape_slopes[k, 0] += curve.asymmetry * (logit - level * curve.remainder)
        self.shape_slopes[k, 1] += curve.asymmetry * curve.direction * steepness

    cdef void finish_curve_slopes(self, double* gradient) noexcept nogil:
        cdef const Curve* curve
        cdef double* plate_slope
        cdef double logit_slope, steepness_slope
        cdef Py_ssize_t k
        for k in range(self.n_plates):
            curve, plate_slope = self.curves + k, gradient + k * PER_PLATE
            logit_slope, steepness_slope = self.shape_slopes[k, 0], self.shape_slopes[k, 1]
            plate_slope[LOG_SLOPE] += steepness_slope * curve.steepness
            plate_slope[LOG_BEND] += logit_slope + steepness_slope * curve.bend_steepness
            plate_slope[LOG_ASYMMETRY] = self.frames[k, ASYMMETRIC] * (
                plate_slope[LOG_ASYMMETRY] + logit_slope
                - steepness_slope * (curve.steepness - curve.bend_steepness)
            )

    cdef double add_subject_effects(self, const double* position) noexcept nogil:
        """Turn scores into effects, as if each sample's `guess` were a normal observation.

        That leaves the scores nearly independent of everything else, whatever the subjects'
        variance. Returns their log prior, Jacobian included.
        """
        cdef double total = 0, variance = exp(2 * position[self.subjects_at - 1])
        cdef Py_ssize_t i, s
        for s in range(self.n_subjects):
            self.information[s], self.weighted_gap[s] = 1 / variance, 0
        for i in range(self.n_samples):
            self.gap[i] = self.guess[i] - self.mean[i]
            self.precision[i] = 1 / (self.variance[self.group[i]] + self.guess_variance[i])
            self.information[self.subject[i]] += self.precision[i]
            self.weighted_gap[self.subject[i]] += self.precision[i] * self.gap[i]
        for s in range(self.n_subjects):
            self.effect[s] = self.weighted_gap[s] / self.information[s] + (
                position[self.subjects_at + s] / sqrt(self.information[s])
            )
            total -= (self.effect[s] ** 2 / variance + log(variance * self.information[s])) / 2
        for i in range(self.n_samples):
            self.mean[i] += self.effect[self.subject[i]]
        return total

    cdef void differentiate_subject_effects(
        self, const double* position, double* gradient
    ) noexcept nogil:
        """Carry `mean_slope` back through `add_subject_effects`."""
        cdef double variance = exp(2 * position[self.subjects_at - 1]), slope, information_slope
        cdef Py_ssize_t i, s
        for s in range(self.n_subjects):
            self.effect_slope[s] = -self.effect[s] / variance
        for i in range(self.n_samples):
            self.effect_slope[self.subject[i]] += self.mean_slope[i]
        for s in range(self.n_subjects):
            slope = self.effect_slope[s]
            gradient[self.subjects_at + s] = slope / sqrt(self.information[s])
            information_slope = -(
                slope * (self.effect[s] + self.weighted_gap[s] / self.information[s]) + 1
            ) / (2 * self.information[s])
            gradient[self.subjects_at - 1] += (
                (self.effect[s] ** 2 - 2 * information_slope) / variance - 1
            )
            # From here on these two hold the slopes in `weighted_gap` and in `information`.
            self.weighted_gap[s], self.information[s] = slope / self.information[s], information_slope
        for i in range(self.n_samples):
            s = self.subject[i]
            self.mean_slope[i] -= self.weighted_gap[s] * self.precision[i]
            gradient[self.spreads_at + self.group[i]] -= (
                2 * self.variance[self.group[i]] * self.precision[i] ** 2
                * (self.weighted_gap[s] * self.gap[i] + self.information[s])
            )

    cdef double blanks(self, const double* position, double* gradient) noexcept nogil:
        """Blanks are log-normal, with the background's coefficient of variation."""
        cdef double squared_cv = exp(2 * position[self.noise_at + LOG_BACKGROUND_CV])
        cdef double variance = log(1 + squared_cv + least_variance(1)), total = 0, certain = 1
        cdef double[N_ROWS] blank
        cdef Table table = Table(&blank[0], 1, 1)
        cdef Replicates reading
        cdef Py_ssize_t r, at
        blank[PRECISION], blank[LOG_VARIANCE], blank[VARIANCE_SLOPE] = 1 / variance, log(variance), 0
        for r in range(self.blank_plate.shape[0]):
            at = self.blank_plate[r] * PER_PLATE
            blank[MEAN], blank[MEAN_SLOPE] = position[at + LOG_FLOOR] + position[at + BLANK_OFFSET], 0
            reading = Replicates(&self.log_blank[r], &self.blank_n_wells[r], 1, self.inverse_df)
            add_log_likelihood(table, reading, &total)
            add_slopes(table, reading, &certain)
            gradient[at + LOG_FLOOR] += blank[MEAN_SLOPE]
            gradient[at + BLANK_OFFSET] += blank[MEAN_SLOPE]
        gradient[self.noise_at + LOG_BACKGROUND_CV] += (
            2 * blank[VARIANCE_SLOPE] * squared_cv * exp(-variance)
        )
        return total

    cdef double assay_priors(self, const double* position, double* gradient) noexcept nogil:
        cdef double total = 0, z
        cdef Py_ssize_t pool, j, at
        for pool in range(self.pool_bounds.shape[0] - 1):
            for j in range(PER_PLATE):
                at = self.pool_bounds[pool] * PER_PLATE + j
                total += exchangeable(
                    position + at, gradient + at,
                    self.pool_bounds[pool + 1] - self.pool_bounds[pool], PER_PLATE,
                    &self.plate_priors[pool, j, 0],
                )
        for j in range(2):
            z = (position[self.noise_at + j] - self.noise_prior[j, 0]) / self.noise_prior[j, 1]
            gradient[self.noise_at + j] -= z / self.noise_prior[j, 1]
            total -= z * z / 2
        return total

    cdef double population_priors(self, const double* position, double* gradient) noexcept nogil:
        cdef const double* coef = &self.coef[0]
        cdef double score, square, total = exchangeable(
            position + self.spreads_at, gradient + self.spreads_at, self.n_groups, 1,
            &self.spread_prior[0],
        )
        cdef Py_ssize_t j, k
        for j in range(self.n_coefs):
            score = 0
            for k in range(self.n_coefs):
                score += self.coef_precision[j, k] * (coef[k] - self.coef_mean[k])
            gradient[self.coefs_at + j] -= score
            total -= score * (coef[j] - self.coef_mean[j]) / 2
        if self.n_subjects:
            # Half-normal on the standard deviation itself, so that it may be near zero.
            square = exp(2 * position[self.subjects_at - 1]) / self.subject_prior_sd ** 2
            gradient[self.subjects_at - 1] += 1 - square
            total += position[self.subjects_at - 1] - square / 2
        return total


cdef void evaluate "skb_evaluate"(void* posterior) noexcept nogil:
    (<AssayPosterior> posterior).value = (<AssayPosterior> posterior).log_density(
        (<AssayPosterior> posterior).position, (<AssayPosterior> posterior).gradient
    )
