# The standard curve and the noise about it. docs/multiplex.md gives the model.
from libc.math cimport INFINITY, exp, fabs, log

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
    N_NOISE = 2
    # A plate's fixed frame.
    ANCHOR = 0
    DIRECTION = 1
    LOG_REFERENCE = 2
    SWITCH_AT = 3
    ASYMMETRIC = 4
    # The rows of a table of responses. Its columns are log concentrations, which row X holds.
    X = 0
    LOG_NET = 1
    MEAN = 2
    VARIANCE = 3
    LOG_VARIANCE = 4
    N_ROWS = 5


cdef struct Curve:
    double anchor, direction, log_reference, switch_at
    double level, asymmetry, steepness, logit, log_share
    double floor, background_variance, log_scale, power


cdef struct Table:
    # Some consecutive columns of a C-ordered matrix.
    double* first
    Py_ssize_t stride, count


cdef struct Pair:
    # Two readings of one concentration, which share a log. A lone one has a partner of no weight.
    double one, other, one_weight, other_weight, count


cdef inline double* row(Table table, int number) noexcept nogil:
    return table.first + number * table.stride


cdef inline double squared(double value) noexcept nogil:
    return value * value


cdef inline void set_curve(
    Curve* curve, const double* frame, const double* plate, const double* noise
) noexcept nogil:
    cdef double log_asymmetry = frame[ASYMMETRIC] * plate[LOG_ASYMMETRY], odds
    curve.anchor, curve.direction = frame[ANCHOR], frame[DIRECTION]
    curve.log_reference, curve.switch_at = frame[LOG_REFERENCE], frame[SWITCH_AT]
    curve.level, curve.asymmetry = plate[LEVEL], exp(log_asymmetry)
    curve.logit = plate[LOG_BEND] + log_asymmetry
    odds = exp(curve.logit)
    curve.steepness = exp(plate[LOG_SLOPE] - log_asymmetry) * (1 + odds)
    curve.log_share = curve.logit - log(1 + odds)
    curve.floor = exp(plate[LOG_FLOOR])
    curve.background_variance = exp(2 * (plate[LOG_FLOOR] + noise[LOG_BACKGROUND_CV]))
    curve.log_scale, curve.power = plate[LOG_CV] + curve.log_reference, noise[POWER]


cdef inline double least_variance(double mean) noexcept nogil:
    """No well is better than 0.3%; without a bound, identical replicates would give infinity."""
    return 1e-5 * mean * mean


cdef inline double signal_variance_at(const Curve* curve, double log_net) noexcept nogil:
    return vector_exp(2 * (curve.log_scale + curve.power * (log_net - curve.log_reference)))


cdef inline void respond(Curve curve, Table table, Py_ssize_t n_standards) noexcept nogil:
    """Fill in one well's mean and variance at each log concentration. Standards come first."""
    fill_log_net(curve, table.count, row(table, X), row(table, LOG_NET))
    fill_moments(
        curve, table.count, n_standards, row(table, X), row(table, LOG_NET), row(table, MEAN),
        row(table, VARIANCE), row(table, LOG_VARIANCE),
    )


# Here and in the other kernels, short loops let the processor overlap more of their iterations.
cdef inline void fill_log_net(Curve curve, Py_ssize_t count, Input x, Output log_net) noexcept nogil:
    cdef double logit, rate = curve.steepness * curve.direction
    cdef Py_ssize_t j
    for j in range(count):
        log_net[j] = 1 + vector_exp(-fabs(curve.logit + rate * (x[j] - curve.anchor)))
    for j in range(count):
        logit = curve.logit + rate * (x[j] - curve.anchor)
        log_net[j] = curve.level + curve.asymmetry * (
            min(logit, 0.0) - vector_log(log_net[j]) - curve.log_share
        )


cdef inline void fill_moments(
    Curve curve, Py_ssize_t count, Py_ssize_t n_standards, Input x, Input log_net, Output mean,
    Output variance, Output log_variance,
) noexcept nogil:
    cdef double share
    cdef Py_ssize_t j
    for j in range(count):
        mean[j] = curve.floor + vector_exp(log_net[j])
    for j in range(count):
        variance[j] = signal_variance_at(&curve, log_net[j]) + least_variance(mean[j])
    if curve.switch_at > -INFINITY:
        for j in range(n_standards, count):
            # Spread over about 20% in concentration, since quadrature cannot follow a jump.
            share = 1 / (1 + vector_exp(10 * (x[j] - curve.switch_at)))
            variance[j] += share * (curve.background_variance + least_variance(mean[j]) - variance[j])
    else:
        for j in range(count):
            variance[j] += curve.background_variance
    for j in range(count):
        log_variance[j] = vector_log(variance[j])


cdef inline double pair_log_likelihood(
    Pair pair, double mean, double variance, double log_variance, double df
) noexcept nogil:
    """Up to a constant. The errors are Student's t, or normal if `df` is infinite."""
    cdef double one = pair.one_weight * squared(pair.one - mean)
    cdef double other = pair.other_weight * squared(pair.other - mean), precision
    if df == INFINITY:
        return -(pair.count * log_variance + (one + other) / variance) / 2
    precision = 1 / (df * variance)
    return -(
        pair.count * log_variance
        + (df + 1) * vector_log((1 + one * precision) * (1 + other * precision))
    ) / 2
