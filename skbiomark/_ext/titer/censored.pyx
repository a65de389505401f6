"""The log-normal and gamma likelihood of an exact or censored titer, with its derivatives.

Both are location families in u = log(titer) - eta. Each tail is held as the density times a
ratio, so that nothing underflows however far out the interval lies.
"""
import numpy as np

from libc.math cimport INFINITY, M_PI, exp, expm1, fabs, isinf, log, log1p, sqrt
from libc.string cimport memset
from scipy.special.cython_special cimport erfcx, gammaln, psi

cdef double PRECISION = 1e-16
# In units of the spread: below this width a difference of tails is less exact than the density.
cdef double NARROW = 1e-4

cdef double[N_POINTS] POINTS
cdef double[N_POINTS * N_POINTS] TO_POWERS
_points = (1 + np.cos((np.arange(N_POINTS) + 0.5) * np.pi / N_POINTS)) / 2
POINTS = _points
TO_POWERS = np.linalg.inv(np.vander(_points)).ravel()


ctypedef struct Edge:
    Terms density
    bint is_upper  # which tail beyond the edge is described
    double ratio  # the tail over the density
    double t, tt  # the tail's derivatives in the log dispersion, over the density


cdef bint set_family(Family* family, bint is_gamma, double log_dispersion) noexcept nogil:
    """Tell whether the dispersion is within the range that can be computed."""
    cdef double k = exp(log_dispersion), shifted = k, inverse
    family.is_gamma, family.dispersion = is_gamma, k
    if not is_gamma:
        family.spread, family.constant = k, -log_dispersion - log(2 * M_PI) / 2
        return 1e-9 < k < 1e9
    family.spread = min(1.0, 1 / sqrt(k))
    family.constant = k * log_dispersion - k - gammaln(k)
    family.log_shape, family.digamma, family.trigamma = log_dispersion, psi(k), 0
    while shifted < 30:
        family.trigamma += 1 / (shifted * shifted)
        shifted += 1
    inverse = 1 / (shifted * shifted)
    family.trigamma += inverse / 2 + (
        1 + inverse * (1.0 / 6 - inverse * (1.0 / 30 - inverse * (1.0 / 42 - inverse / 30)))
    ) / shifted
    return 1e-4 < k < 1e7


cdef inline void log_density(const Family* family, double u, Terms* out) noexcept nogil:
    cdef double k = family.dispersion, z, excess
    if family.is_gamma:
        excess = expm1(min(u, 200.0))
        out.value = k * (u - excess) + family.constant
        out.e = out.et = k * excess
        out.ee = out.eet = -k * (excess + 1)
        out.eee = -out.ee
        out.t = k * (u - excess + family.log_shape - family.digamma)
        out.tt = out.t + k * (1 - k * family.trigamma)
    else:
        z = u / k
        out.value = family.constant - z * z / 2
        out.e, out.ee, out.eee = z / k, -1 / (k * k), 0
        out.t, out.tt = z * z - 1, -2 * z * z
        out.et, out.eet = -2 * out.e, -2 * out.ee


cdef inline void lower_series(double k, double x, double* ratio) noexcept nogil:
    """The lower incomplete gamma function over x^k exp(-x), and two derivatives in k."""
    cdef double inverse = 1 / k, term = inverse, sums = inverse, squares = inverse * inverse
    cdef double total = 0, first = 0, second = 0
    while term > PRECISION * total:
        total += term
        first -= term * sums
        second += term * (sums * sums + squares)
        k += 1
        inverse = 1 / k
        term *= x * inverse
        sums += inverse
        squares += inverse * inverse
    ratio[0], ratio[1], ratio[2] = total, first, second


cdef inline void upper_fraction(double k, double x, double* ratio) noexcept nogil:
    """The same for the upper function, by Legendre's continued fraction summed as a series."""
    # d is the ratio of successive denominators; 1 and 2 mark derivatives in k.
    cdef double b = x + 1 - k, d = 1 / b, d1 = d * d, d2 = 2 * d * d1
    cdef double term = d, term1 = d1, term2 = d2, n = 0, a, p, p1, p2, f, f1, f2
    ratio[0], ratio[1], ratio[2] = term, term1, term2
    while fabs(term) + fabs(term1) + fabs(term2) > PRECISION * ratio[0]:
        n += 1
        b += 2
        a = n * (k - n)
        p, p1, p2 = a * d, n * d + a * d1, 2 * n * d1 + a * d2
        d = 1 / (b + p)
        d1 = (1 - p1) * d * d
        d2 = (2 * (1 - p1) * d1 - p2 * d) * d
        f, f1, f2 = -p * d, -p1 * d - p * d1, -p2 * d - 2 * p1 * d1 - p * d2
        term, term1, term2 = term * f, term1 * f + term * f1, term2 * f + 2 * term1 * f1 + term * f2
        ratio[0] += term
        ratio[1] += term1
        ratio[2] += term2


cdef inline void describe_edge(const Family* family, double u, Edge* edge) noexcept nogil:
    cdef double k = family.dispersion, x, sign, slope, first, second
    cdef double ratio[3]
    if isinf(u):
        memset(edge, 0, sizeof(Edge))
        edge.density.value, edge.is_upper = -INFINITY, u > 0
        return
    log_density(family, u, &edge.density)
    if not family.is_gamma:
        edge.is_upper = u > 0
        edge.ratio = k * sqrt(M_PI / 2) * erfcx(fabs(u) / (k * sqrt(2)))
        edge.t = fabs(u)
        edge.tt = fabs(u) * edge.density.t
        return
    x = k * exp(min(u, 200.0))
    edge.is_upper = x > k + 3
    if edge.is_upper:
        upper_fraction(k, x, ratio)
    else:
        lower_series(k, x, ratio)
    # The mean is held fixed, so x moves with the shape.
    sign, slope = -1 if edge.is_upper else 1, u + family.log_shape - family.digamma
    first = slope * ratio[0] + ratio[1]
    second = (slope * slope - family.trigamma) * ratio[0] + 2 * slope * ratio[1] + ratio[2]
    edge.ratio = ratio[0]
    edge.t = k * first + sign
    edge.tt = k * first + k * k * second + sign * (2 * k * slope + k - x)


cdef inline void add_edge(const Edge* edge, double share, double side, Terms* out) noexcept nogil:
    """Add derivatives of the probability, over itself. `side` is 1 below and -1 above."""
    cdef const Terms* g = &edge.density
    cdef double inflow = side * share, tail = inflow if edge.is_upper else -inflow
    out.e += inflow
    out.ee += inflow * g.e
    out.eee += inflow * (g.e * g.e + g.ee)
    out.et += inflow * g.t
    out.eet += inflow * (g.e * g.t + g.et)
    out.t += tail * edge.t
    out.tt += tail * edge.tt


cdef void compute_terms(const Family* family, double lower, double upper, Terms* out) noexcept nogil:
    """Bounds are log titers less the linear predictor. Equal ones give the log density of u."""
    cdef Edge a, b
    cdef double width = upper - lower, share_a, share_b, mass, relative
    if width < NARROW * family.spread:
        log_density(family, (lower + upper) / 2, out)
        if width > 0:
            out.value += log(width)
        return
    describe_edge(family, lower, &a)
    describe_edge(family, upper, &b)
    memset(out, 0, sizeof(Terms))
    if a.is_upper:
        relative = exp(b.density.value - a.density.value)
        mass = a.ratio - relative * b.ratio
        out.value, share_a, share_b = a.density.value + log(mass), 1 / mass, relative / mass
    elif not b.is_upper:
        relative = exp(a.density.value - b.density.value)
        mass = b.ratio - relative * a.ratio
        out.value, share_a, share_b = b.density.value + log(mass), relative / mass, 1 / mass
    else:
        share_a, share_b = exp(a.density.value), exp(b.density.value)
        mass = share_a * a.ratio + share_b * b.ratio
        out.value, share_a, share_b = log1p(-mass), share_a / (1 - mass), share_b / (1 - mass)
    add_edge(&a, share_a, 1, out)
    add_edge(&b, share_b, -1, out)
    # From derivatives of the probability to those of its logarithm.
    out.eee += out.e * (2 * out.e * out.e - 3 * out.ee)
    out.et -= out.e * out.t
    out.eet -= out.ee * out.t + 2 * out.e * out.et
    out.ee = min(out.ee - out.e * out.e, 0.0)
    out.tt -= out.t * out.t


cdef void build_piece(Tables* tables, const Family* family, Py_ssize_t piece) noexcept nogil:
    """Pieces are numbered through all the tables."""
    cdef double* coef = tables.coef + piece * N_POINTS * N_TERMS
    cdef double below = tables.below[piece // N_PIECES], above = tables.above[piece // N_PIECES], x
    cdef Terms terms
    cdef int point, power, k
    memset(coef, 0, N_POINTS * N_TERMS * sizeof(double))
    for point in range(N_POINTS):
        x = tables.step * (piece % N_PIECES - N_PIECES // 2 + POINTS[point])
        compute_terms(family, x + below, x + above, &terms)
        for power in range(N_POINTS):
            for k in range(N_TERMS):
                coef[power * N_TERMS + k] += (
                    TO_POWERS[power * N_POINTS + point] * (<double*> &terms)[k]
                )
    tables.is_built[piece] = True


def interval_terms(
    const double[::1] lower, const double[::1] upper, bint is_gamma, double log_dispersion
):
    """Return a row of value, e, t, ee, et, tt, eee and eet for each pair of bounds on u."""
    result = np.empty((lower.shape[0], N_TERMS))
    cdef double[:, ::1] out = result
    cdef Family family
    cdef Py_ssize_t i
    if not set_family(&family, is_gamma, log_dispersion):
        raise ValueError(f"A dispersion of {family.dispersion:g} is out of range.")
    with nogil:
        for i in range(lower.shape[0]):
            compute_terms(&family, lower[i], upper[i], <Terms*> &out[i, 0])
    return result
