# exp and log without calls or branches, so that the compiler can vectorise loops that use them.
# Both are good to about 1e-12.
from libc.stdint cimport uint64_t

cdef extern from "simd.h":
    # Pointers to arrays that overlap no other argument.
    ctypedef double* Output "skb_output"
    ctypedef const double* Input "skb_input"


cdef union Bits:
    double value
    uint64_t bits


cdef inline double vector_exp(double x) noexcept nogil:
    """Saturates at exp(-700) and exp(700)."""
    cdef Bits shifted, scale
    cdef double r, r2, low, high
    x = min(max(x, -700.0), 700.0)
    # Adding 1.5 * 2^52 rounds to a whole number, and leaves it in the lowest bits.
    shifted.value = x * 1.4426950408889634 + 6755399441055744.0
    r = x - (shifted.value - 6755399441055744.0) * 0.6931471805599453
    scale.bits = (shifted.bits + 1023) << 52
    r2 = r * r
    low = 1 + r2 * (1 / 2.0 + r2 * (1 / 24.0 + r2 * (1 / 720.0 + r2 * (
        1 / 40320.0 + r2 * (1 / 3628800.0)
    ))))
    high = 1 + r2 * (1 / 6.0 + r2 * (1 / 120.0 + r2 * (1 / 5040.0 + r2 * (1 / 362880.0))))
    return scale.value * (low + r * high)


cdef inline double vector_log(double x) noexcept nogil:
    """For finite, positive, normal x."""
    cdef Bits mantissa, exponent
    cdef double s, s2
    # Split x into a power of two and a mantissa between the roots of 1/2 and of 2.
    mantissa.value = x
    exponent.bits = (mantissa.bits + 0x00095F619980C433ULL) >> 52
    mantissa.bits -= (exponent.bits - 1023) << 52
    exponent.bits |= 0x4330000000000000ULL
    s = (mantissa.value - 1) / (mantissa.value + 1)
    s2 = s * s
    return (exponent.value - 4503599627371519.0) * 0.6931471805599453 + s * (
        2 + s2 * (2 / 3.0 + s2 * (2 / 5.0 + s2 * (2 / 7.0 + s2 * (
            2 / 9.0 + s2 * (2 / 11.0 + s2 * (2 / 13.0))
        ))))
    )
