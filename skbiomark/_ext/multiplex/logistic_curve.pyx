"""Generalised least squares for the five-parameter logistic curve.

The curve is lower + span * (1 + exp(sign * exp(p[1]) * (x - p[0]))) ** -exp(p[2]) in the log
concentration x. Its two linear parameters are solved for exactly at every step (variable
projection), which removes the ridge that a curve with no upper plateau has.
"""

import numpy as np

from libc.math cimport INFINITY, exp, fabs, fmax, fmin, log, log1p


cdef struct Problem:
    Py_ssize_t n
    const double* x
    const double* y
    const double* count
    double* weight
    double* shape
    double* log_mean
    double* jacobian
    double sign
    double low[3]
    double high[3]
    double lower
    double span


cdef inline double softplus(double z) noexcept nogil:
    return fmax(z, 0) + log1p(exp(-fabs(z)))


cdef double regress(Problem* s, const double* values, double* intercept) noexcept nogil:
    """Return the weighted slope of values on the shape."""
    cdef double total = 0, mean_shape = 0, mean_value = 0, sxx = 0, sxy = 0, centred, slope
    cdef Py_ssize_t i
    for i in range(s.n):
        total += s.weight[i]
        mean_shape += s.weight[i] * s.shape[i]
        mean_value += s.weight[i] * values[i]
    mean_shape /= total
    mean_value /= total
    for i in range(s.n):
        centred = s.shape[i] - mean_shape
        sxx += s.weight[i] * centred * centred
        sxy += s.weight[i] * centred * (values[i] - mean_value)
    slope = sxy / sxx if sxx > 1e-200 else 0
    intercept[0] = mean_value - slope * mean_shape
    return slope


cdef inline double residual(Problem* s, Py_ssize_t i) noexcept nogil:
    return s.y[i] - s.lower - s.span * s.shape[i]


cdef double evaluate(Problem* s, const double* p) noexcept nogil:
    """Set the shape and the linear parameters for p, and return the weighted sum of squares."""
    cdef double slope = s.sign * exp(p[1]), asymmetry = exp(p[2]), squares = 0
    cdef Py_ssize_t i
    for i in range(s.n):
        if i and s.x[i] == s.x[i - 1]:
            s.shape[i] = s.shape[i - 1]
        else:
            s.shape[i] = exp(-asymmetry * softplus(slope * (s.x[i] - p[0])))
    s.span = regress(s, s.y, &s.lower)
    for i in range(s.n):
        squares += s.weight[i] * residual(s, i) * residual(s, i)
    return squares


cdef void normal_equations(
    Problem* s, const double* p, double* gram, double* descent
) noexcept nogil:
    """Linearise at the p last evaluated. A parameter pressing on its bound is held there."""
    cdef double slope = s.sign * exp(p[1]), asymmetry = exp(p[2]), z, soft, scale, along, offset
    cdef double* column
    cdef Py_ssize_t i, j, k, n = s.n
    for i in range(n):
        z = slope * (s.x[i] - p[0])
        soft = softplus(z)
        scale = -asymmetry * s.span * s.shape[i]
        along = scale * exp(z - soft)
        s.jacobian[i] = -slope * along
        s.jacobian[n + i] = z * along
        s.jacobian[2 * n + i] = scale * soft
    for j in range(3):
        column = s.jacobian + j * n
        along = regress(s, column, &offset)
        descent[j] = 0
        for i in range(n):
            column[i] -= offset + along * s.shape[i]
            descent[j] += s.weight[i] * column[i] * residual(s, i)
        if (p[j] <= s.low[j] and descent[j] <= 0) or (p[j] >= s.high[j] and descent[j] >= 0):
            descent[j] = 0
            for i in range(n):
                column[i] = 0
        for k in range(j + 1):
            gram[3 * j + k] = 0
            for i in range(n):
                gram[3 * j + k] += s.weight[i] * column[i] * s.jacobian[k * n + i]


cdef void solve_damped(const double* a, const double* b, double ridge, double* x) noexcept nogil:
    """Solve (A + ridge I) x = b from the lower triangle of the 3 by 3 matrix A, by L D L'."""
    cdef double d0 = a[0] + ridge
    cdef double l10 = a[3] / d0, l20 = a[6] / d0
    cdef double d1 = a[4] + ridge - l10 * a[3]
    cdef double l21 = (a[7] - l20 * a[3]) / d1
    cdef double d2 = a[8] + ridge - l20 * a[6] - l21 * l21 * d1
    cdef double z1 = b[1] - l10 * b[0]
    x[2] = (b[2] - l20 * b[0] - l21 * z1) / d2
    x[1] = z1 / d1 - l21 * x[2]
    x[0] = b[0] / d0 - l10 * x[1] - l20 * x[2]


cdef double minimise(Problem* s, double* p, double tolerance) noexcept nogil:
    """Levenberg-Marquardt within the bounds, for fixed weights. It leaves s evaluated at p."""
    cdef double[9] gram
    cdef double[3] descent, step, trial
    cdef double squares = evaluate(s, p), damping = 1e-4, tried, size, gain, length
    cdef int _, j
    for _ in range(200):
        normal_equations(s, p, gram, descent)
        size = gram[0] + gram[4] + gram[8]
        if not size > 0:
            break
        while True:
            solve_damped(gram, descent, damping * size, step)
            # A long step can land where the curve is a power law and has no gradient back.
            length = fmax(1, fmax(fabs(step[0]) / 2, fmax(fabs(step[1]), fabs(step[2]))))
            for j in range(3):
                trial[j] = fmin(fmax(p[j] + step[j] / length, s.low[j]), s.high[j])
            tried = evaluate(s, trial)
            if tried <= squares:
                break
            damping *= 8
            if damping > 1e6:
                return evaluate(s, p)
        for j in range(3):
            p[j] = trial[j]
        gain = squares - tried
        squares = tried
        if gain <= tolerance * squares:
            break
        damping = fmax(damping / 6, 1e-13)
    return squares


cdef double likeliest_power(Problem* s, double power, double low, double high) noexcept nogil:
    """Maximise the normal pseudo-likelihood of the residuals, which is concave in the power."""
    cdef double centre = 0, m0, m1, m2, term, u, previous
    cdef Py_ssize_t i
    cdef int _
    for i in range(s.n):
        centre += s.log_mean[i] / s.n
    for _ in range(100):
        m0 = m1 = m2 = 0
        for i in range(s.n):
            u = s.log_mean[i] - centre
            term = s.count[i] * residual(s, i) * residual(s, i) * exp(-2 * power * u)
            m0 += term
            m1 += term * u
            m2 += term * u * u
        if not m0 * m2 - m1 * m1 > 0:
            break
        previous = power
        power += fmin(fmax(0.5 * m0 * m1 / (m0 * m2 - m1 * m1), -0.1), 0.1)
        power = fmin(fmax(power, low), high)
        if fabs(power - previous) < 1e-9:
            break
    return power


cdef bint restart(Problem* s, double* p) noexcept nogil:
    """Move p to a clearly better minimum if fresh starts find one, and say whether they did."""
    cdef double[3] start
    cdef double best = evaluate(s, p), squares
    cdef bint improved = False
    cdef int attempt, j
    for attempt in range(3):
        start[0] = s.x[0] + (s.x[s.n - 1] - s.x[0]) * (0.2 + 0.35 * attempt)
        start[1] = start[2] = 0
        squares = minimise(s, start, 1e-5)
        if squares < best * (1 - 1e-4):
            best, improved = squares, True
            for j in range(3):
                p[j] = start[j]
    evaluate(s, p)
    return improved


cdef double reweight(
    Problem* s, double* p, double power, double low, double high, double floor
) noexcept nogil:
    """Alternate between the weights and the curve until they agree, and return the power."""
    cdef double change, moved, last_moved = INFINITY, pace = 1
    cdef Py_ssize_t i
    cdef int _
    for _ in range(100):
        moved = 0
        for i in range(s.n):
            change = log(fmax(s.lower + s.span * s.shape[i], floor)) - s.log_mean[i]
            s.log_mean[i] += pace * change
            moved = fmax(moved, fabs(change))
        if moved < 1e-7:
            break
        # Reweighting can cycle on a poor fit; shorter steps end that.
        if moved > last_moved:
            pace = fmax(pace / 2, 0.125)
        last_moved = moved
        power = likeliest_power(s, power, low, high)
        for i in range(s.n):
            s.weight[i] = s.count[i] * exp(-2 * power * s.log_mean[i])
        minimise(s, p, 1e-11)
    return power


def fit_logistic(
    const double[::1] x,
    const double[::1] y,
    const double[::1] count,
    bint rising,
    bint asymmetric,
    double least_power,
    double most_power,
    double floor,
):
    """Fit the curve to signals y, each the mean of count wells, at sorted log concentrations x.

    The variance of a well is proportional to max(mean, floor) ** (2 * power). Returns lower,
    span, log midpoint, signed slope, asymmetry and power.
    """
    cdef Py_ssize_t i, n = x.shape[0]
    cdef double[:, ::1] work = np.empty((6, n))
    cdef double[3] p
    cdef double power = most_power
    cdef int _
    cdef Problem s
    s.n, s.x, s.y, s.count = n, &x[0], &y[0], &count[0]
    s.weight, s.shape, s.log_mean, s.jacobian = &work[0, 0], &work[1, 0], &work[2, 0], &work[3, 0]
    s.sign = -1 if rising else 1
    s.low[0], s.high[0] = x[0] - log(1000.0), x[n - 1] + log(1000.0)
    s.low[1], s.high[1] = log(0.1), log(10.0)
    s.high[2] = log(10.0) if asymmetric else 0
    s.low[2] = -s.high[2]

    with nogil:
        for i in range(n):
            s.log_mean[i] = log(fmax(y[i], floor))
            s.weight[i] = count[i] * exp(-2 * power * s.log_mean[i])
        p[0], p[1], p[2] = (x[0] + x[n - 1]) / 2, 0, 0
        restart(&s, p)
        # The best minimum under the first weights need not be the best under the last.
        for _ in range(3):
            power = reweight(&s, p, power, least_power, most_power, floor)
            if not restart(&s, p):
                break
    return s.lower, s.span, p[0], s.sign * exp(p[1]), exp(p[2]), power
