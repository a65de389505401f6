# The standard curve and the noise about it. docs/multiplex.md gives the model.
from libc.math cimport INFINITY, exp, expm1, fabs, log

from ..common.simd cimport Input, Output, vector_exp, vector_log

cdef enum:
    # A plate's parameters. The first four describe the log of the signal above the floor at
    # the anchor: its level, slope and bend there are nearly uncorrelated, unlike the 5PL's own.
    LEVEL = 0
    LOG_SLOPE = 1
    LOG_BEND = 2
    LOG_ASYMMETRY = 3
    LOG_FLOOR = 4
    LOG_CV = 5
    BLANK_OFFSET = 6
    PER_PLATE = 7
    # The noise parameters, which all plates share.
    LOG_BACKGROUND_CV = 0
    POWER = 1
    # A plate's fixed frame.
    ANCHOR = 0
    DIRECTION = 1
    LOG_REFERENCE = 2
    SWITCH_AT = 3
    ASYMMETRIC = 4
    # The rows of a table of responses. Its columns are log concentrations, which row X holds.
    X = 0
    LOG_NET = 1
    REMAINDER = 2
    MEAN = 3
    SIGNAL_VARIANCE = 4
    BACKGROUND_VARIANCE = 5
    PRECISION = 6
    LOG_VARIANCE = 7
    # The log density's derivatives in the mean and in the variance, for callers that sum them.
    MEAN_SLOPE = 8
    VARIANCE_SLOPE = 9
    N_ROWS = 10


cdef struct Curve:
    double anchor, direction, log_reference, switch_at
    double level, asymmetry, steepness, bend_steepness, logit, log_share, remainder
    double floor, ceiling, background_variance, log_scale, power


cdef struct Table:
    # Some consecutive columns of a table of responses.
    double* first
    Py_ssize_t stride, count


cdef inline double* row(Table table, int number) noexcept nogil:
    return table.first + number * table.stride


cdef inline void set_curve(
    Curve* curve, const double* frame, const double* plate, const double* noise
) noexcept nogil:
    cdef double log_asymmetry = frame[ASYMMETRIC] * plate[LOG_ASYMMETRY]
    curve.anchor, curve.direction = frame[ANCHOR], frame[DIRECTION]
    curve.log_reference, curve.switch_at = frame[LOG_REFERENCE], frame[SWITCH_AT]
    curve.level, curve.asymmetry = plate[LEVEL], exp(log_asymmetry)
    curve.bend_steepness = exp(plate[LOG_SLOPE] + plate[LOG_BEND])
    curve.steepness = exp(plate[LOG_SLOPE] - log_asymmetry) + curve.bend_steepness
    curve.logit = plate[LOG_BEND] + log_asymmetry
    curve.remainder = 1 / (1 + exp(curve.logit))
    curve.log_share = min(curve.logit, 0) - log(1 + exp(-fabs(curve.logit)))
    curve.floor = exp(plate[LOG_FLOOR])
    curve.ceiling = curve.floor + exp(curve.level - curve.asymmetry * curve.log_share)
    curve.background_variance = exp(2 * (plate[LOG_FLOOR] + noise[LOG_BACKGROUND_CV]))
    curve.log_scale, curve.power = plate[LOG_CV] + curve.log_reference, noise[POWER]


cdef inline double least_variance(double mean) noexcept nogil:
    """No well is better than 0.3%; without a bound, identical replicates would give infinity."""
    return 1e-5 * mean * mean


cdef inline double signal_variance_at(const Curve* curve, double log_net) noexcept nogil:
    return vector_exp(2 * (curve.log_scale + curve.power * (log_net - curve.log_reference)))


cdef inline void respond(Curve curve, Table table, bint are_standards) noexcept nogil:
    """Fill in the mean and variance of one well at each log concentration."""
    fill_means(curve, table.count, row(table, X), row(table, LOG_NET), row(table, REMAINDER))
    fill_variances(
        curve, table.count, are_standards, row(table, X), row(table, LOG_NET), row(table, MEAN),
        row(table, SIGNAL_VARIANCE), row(table, BACKGROUND_VARIANCE), row(table, PRECISION),
        row(table, LOG_VARIANCE),
    )


cdef inline void fill_means(
    Curve curve, Py_ssize_t count, Input x, Output log_net, Output remainder
) noexcept nogil:
    cdef double logit, odds
    cdef Py_ssize_t j
    for j in range(count):
        logit = curve.logit + curve.steepness * curve.direction * (x[j] - curve.anchor)
        log_net[j], remainder[j] = logit, vector_exp(-fabs(logit))
    for j in range(count):
        logit, odds = log_net[j], remainder[j]
        remainder[j] = (odds if logit > 0 else 1.0) / (1 + odds)
        log_net[j] = curve.level + curve.asymmetry * (
            min(logit, 0.0) - vector_log(1 + odds) - curve.log_share
        )


cdef inline void fill_variances(
    Curve curve, Py_ssize_t count, bint are_standards, Input x, Input log_net, Output mean,
    Output signal_variance, Output background_variance, Output precision, Output log_variance,
) noexcept nogil:
    cdef double share, variance
    cdef Py_ssize_t j
    for j in range(count):
        mean[j] = curve.floor + vector_exp(log_net[j])
        signal_variance[j] = signal_variance_at(&curve, log_net[j])
        background_variance[j] = curve.background_variance
    if curve.switch_at > -INFINITY:
        for j in range(count):
            # Spread over about 20% in concentration, since quadrature cannot follow a jump.
            share = 1.0 if are_standards else 1 / (1 + vector_exp(10 * (curve.switch_at - x[j])))
            signal_variance[j] *= share
            background_variance[j] *= 1 - share
    for j in range(count):
        variance = signal_variance[j] + background_variance[j] + least_variance(mean[j])
        precision[j], log_variance[j] = 1 / variance, vector_log(variance)


cdef inline double invert(const Curve* curve, double mean) noexcept nogil:
    """Return the log concentration with this mean signal, which is infinite past an asymptote."""
    cdef double log_share, logit = -INFINITY
    if mean > curve.floor:
        log_share = curve.log_share + (log(mean - curve.floor) - curve.level) / curve.asymmetry
        logit = log_share - log(-expm1(log_share)) if log_share < 0 else INFINITY
    return curve.anchor + curve.direction * (logit - curve.logit) / curve.steepness


cdef struct Replicates:
    const double* signal
    const double* n_wells
    Py_ssize_t count
    # The errors are Student's t, or normal where this is 0.
    double inverse_df


cdef inline void add_log_likelihood(Table table, Replicates readings, Output out) noexcept nogil:
    """Add the readings' log-likelihood under each response, up to a constant."""
    cdef Input mean = row(table, MEAN)
    cdef Input precision = row(table, PRECISION)
    cdef Input log_variance = row(table, LOG_VARIANCE)
    cdef double one, other, one_weight, other_weight, power = (1 + 1 / readings.inverse_df) / 2
    cdef double half_count
    cdef Py_ssize_t j, r, last
    # Readings go in pairs, which share a log. A lone one has a partner of no weight.
    for r in range(0, readings.count, 2):
        last = min(r + 1, readings.count - 1)
        one, other, half_count = readings.signal[r], readings.signal[last], (last - r + 1) / 2.0
        one_weight, other_weight = readings.n_wells[r], readings.n_wells[last] * (last - r)
        if readings.inverse_df == 0:
            for j in range(table.count):
                out[j] -= half_count * log_variance[j] + precision[j] / 2 * (
                    one_weight * squared(one - mean[j]) + other_weight * squared(other - mean[j])
                )
            continue
        one_weight *= readings.inverse_df
        other_weight *= readings.inverse_df
        for j in range(table.count):
            out[j] -= half_count * log_variance[j] + power * vector_log(
                (1 + one_weight * squared(one - mean[j]) * precision[j])
                * (1 + other_weight * squared(other - mean[j]) * precision[j])
            )


cdef inline double squared(double value) noexcept nogil:
    return value * value
