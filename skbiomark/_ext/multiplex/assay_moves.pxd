# Metropolis proposals for small blocks of parameters, in coordinates where they are about N(0, I).
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport exp, log, sqrt
from libc.string cimport memcpy
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport (
    random_standard_exponential, random_standard_gamma, random_standard_normal,
)

cdef enum:
    MAX_BLOCK = 9
    PROPOSAL_DF = 7


cdef inline bitgen_t* bit_generator_of(rng):
    return <bitgen_t*> PyCapsule_GetPointer(rng.bit_generator.capsule, "BitGenerator")


cdef inline double uniform(bitgen_t* rng) noexcept nogil:
    return rng.next_double(rng.state)


cdef inline bint accepts(bitgen_t* rng, double log_ratio) noexcept nogil:
    """False for NaN."""
    return log_ratio >= 0 or log_ratio > -random_standard_exponential(rng)


cdef inline void copy(double[::1] target, double[::1] source) noexcept nogil:
    memcpy(&target[0], &source[0], source.shape[0] * sizeof(double))


cdef inline double any_size(bitgen_t* rng) noexcept nogil:
    """A step size from 0.1 to 4, for moves whose best size depends on where the chain is."""
    return 0.1 * exp(uniform(rng) * log(40))


cdef inline double propose(
    bitgen_t* rng, const double* scores, double* trial, Py_ssize_t size, double step
) noexcept nogil:
    """Take an autoregressive step that leaves a multivariate t unchanged.

    A step of 1 is an independent draw, and a small one is a random walk. Returns the log of the
    Hastings ratio.
    """
    cdef double before = PROPOSAL_DF, after = PROPOSAL_DF, shape = (PROPOSAL_DF + size) / 2.0
    cdef double kept, spread
    cdef Py_ssize_t j
    # Some steps are always short, or the chain would stick where the approximation is poor.
    step = min(step * (0.1 + 1.4 * uniform(rng)), 1.0)
    for j in range(size):
        before += scores[j] * scores[j]
    kept = sqrt(1 - step * step)
    spread = step * sqrt(before / (2 * random_standard_gamma(rng, shape)))
    for j in range(size):
        trial[j] = kept * scores[j] + spread * random_standard_normal(rng)
        after += trial[j] * trial[j]
    return shape * log(after / before)


cdef inline void tune(double* step, bint accepted, double rate) noexcept nogil:
    """Aim to accept 35% of the proposals."""
    step[0] = min(step[0] * (1 + rate * (accepted - 0.35)), 2.0)


# A root is the lower Cholesky factor of a precision matrix, in rows of MAX_BLOCK.
cdef inline void whiten(
    const double* root, const double* centre, const double* values, double* scores, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(size):
        scores[j] = 0
    for i in range(size):
        for j in range(i + 1):
            scores[j] += root[i * MAX_BLOCK + j] * (values[i] - centre[i])


cdef inline void unwhiten(
    const double* root, const double* centre, const double* scores, double* values, Py_ssize_t size
) noexcept nogil:
    cdef double[MAX_BLOCK] left
    cdef double solved
    cdef Py_ssize_t i, j
    for j in range(size):
        left[j] = scores[j]
    for i in range(size - 1, -1, -1):
        solved = left[i] * (1 / root[i * MAX_BLOCK + i])
        values[i] = centre[i] + solved
        for j in range(i):
            left[j] -= root[i * MAX_BLOCK + j] * solved
