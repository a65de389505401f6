# The log-likelihood of one interval of log titers. See censored.pyx.

cdef enum:
    N_TERMS = 8
    N_TABLES = 3
    # A table has this many polynomial pieces, each through this many Chebyshev points.
    N_PIECES = 96
    N_POINTS = 6


ctypedef struct Terms:
    # The value, and its derivatives in the linear predictor (e) and the log dispersion (t).
    # Those needed most often come first, so that a caller can ask for only the first few.
    double value, e, t, ee, et, tt, eee, eet


ctypedef struct Family:
    bint is_gamma
    double dispersion  # sigma or the shape
    double spread  # the distance in log titer over which the likelihood changes its form
    double constant, log_shape, digamma, trigamma


ctypedef struct Tables:
    # Table k serves the intervals [x + below[k], x + above[k]), which differ only in x. Its
    # pieces are `step` wide and centred on x = 0, and each is built at its first use.
    double below[N_TABLES]
    double above[N_TABLES]
    double step
    char is_built[N_TABLES * N_PIECES]
    double coef[N_TABLES * N_PIECES * N_POINTS * N_TERMS]


cdef bint set_family(Family* family, bint is_gamma, double log_dispersion) noexcept nogil
cdef void compute_terms(const Family* family, double lower, double upper, Terms* out) noexcept nogil
cdef void build_piece(Tables* tables, const Family* family, Py_ssize_t piece) noexcept nogil


cdef inline void interpolate(
    const double* coef, double x, int n_terms, double* out
) noexcept nogil:
    """Estrin's scheme for degree 5, whose short chains let several rows overlap in the processor."""
    cdef double square = x * x
    cdef double totals[N_TERMS]
    cdef int k
    for k in range(n_terms):
        totals[k] = (
            (coef[k] * x + coef[N_TERMS + k]) * (square * square)
            + (coef[2 * N_TERMS + k] * x + coef[3 * N_TERMS + k]) * square
            + (coef[4 * N_TERMS + k] * x + coef[5 * N_TERMS + k])
        )
    for k in range(n_terms):
        out[k] = totals[k]
