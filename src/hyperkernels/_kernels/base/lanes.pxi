# The vector type and its primitive operations.
#
# Cython is told that Lanes is a float and Mask a boolean, so formulas read as scalar code and
# scalars broadcast; C++ sees xsimd batches. A Mask is consumed by select or any_lane, never by if.
#
# Uses:
#   nothing

cimport numpy as cnp
from libc cimport math
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport labs
from libc.string cimport memcpy, memset

cnp.import_array()

cdef extern from "lanes.hpp" nogil:
    ctypedef double real
    ctypedef double Lanes
    ctypedef bint Mask
    ctypedef unsigned long long Bits

    enum:
        WIDTH
        BLOCK  # lanes in 128 bits
        REGISTERS
        SINGLE "(sizeof(real) == 4)"
        MANTISSA_BITS "(Limits::digits - 1)"
        EXPONENT_BIAS "(Limits::max_exponent - 1)"
    const real EPSILON "Limits::epsilon()"
    const real SMALLEST "Limits::min()"
    const real LARGEST "Limits::max()"
    const real INFINITE "Limits::infinity()"

    Lanes load "Lanes::load_unaligned"(const real*)
    Lanes load_floats "load_converted"(const float*)
    Lanes load_doubles "load_converted"(const double*)
    void store "xsimd::store_unaligned<Arch, real>"(real*, Lanes)

    Lanes fma "xsimd::fma<real, Arch>"(Lanes, Lanes, Lanes)
    Lanes fnma "xsimd::fnma<real, Arch>"(Lanes, Lanes, Lanes)  # c - a b
    Lanes fabs "xsimd::abs<real, Arch>"(Lanes)
    Lanes sqrt "xsimd::sqrt<real, Arch>"(Lanes)
    Lanes log "xsimd::log<real, Arch>"(Lanes)
    Lanes log1p "xsimd::log1p<real, Arch>"(Lanes)
    Lanes atan "xsimd::atan<real, Arch>"(Lanes)
    Lanes copysign "xsimd::copysign<real, Arch>"(Lanes, Lanes)
    Lanes at_least(Lanes x, Lanes low)
    Lanes at_most(Lanes x, Lanes high)
    real lane_sum "xsimd::reduce_add<real, Arch>"(Lanes)

    Lanes select "choose"(Mask, Lanes, Lanes)
    bint any_lane "xsimd::any<real, Arch>"(Mask)
    Mask is_nan "xsimd::isnan<real, Arch>"(Lanes)

    Lanes bit_and "xsimd::bitwise_and<real, Arch>"(Lanes, Lanes)
    Lanes bit_or "xsimd::bitwise_or<real, Arch>"(Lanes, Lanes)
    Lanes bit_xor "xsimd::bitwise_xor<real, Arch>"(Lanes, Lanes)
    Bits to_bits(Lanes)
    Lanes from_bits(Bits)

    void zip_lanes "shuffle<true, 1, BLOCK>"(Lanes, Lanes, Lanes*, Lanes*)
    void unzip_lanes "shuffle<false, 1, BLOCK>"(Lanes, Lanes, Lanes*, Lanes*)
    void zip_blocks "shuffle<true, BLOCK, WIDTH>"(Lanes, Lanes, Lanes*, Lanes*)
    void unzip_blocks "shuffle<false, BLOCK, WIDTH>"(Lanes, Lanes, Lanes*, Lanes*)

cdef extern from * nogil:
    bint expect "__builtin_expect"(bint, bint)

cpdef enum:
    MAX_DIM = 32

cdef enum:
    CHAINS = 4  # vectors in flight at once, where a long chain of operations would stall one
    CHUNK = 32  # vectors in a plane of temporaries on the stack

ctypedef Py_ssize_t Size


cdef struct Tile:
    # A block of samples as [component][unit][samples], with `width` vectors of samples.
    Lanes* data
    int dim
    Size units
    Size width


cdef inline Size plane_size(const Tile* tile) noexcept nogil:
    return tile.units * tile.width


cdef inline Size tile_size(const Tile* tile) noexcept nogil:
    return tile.dim * plane_size(tile)


cdef inline Size ceil_div(Size n, Size step) noexcept nogil:
    return (n + step - 1) // step


cdef inline Size round_up(Size n, Size step) noexcept nogil:
    return ceil_div(n, step) * step


cdef inline Size even_step(Size n, Size most, Size multiple) noexcept nogil:
    """The size, a multiple of `multiple`, of the fewest equal blocks of about `most` in n."""
    return round_up(max(1, ceil_div(n, max(1, ceil_div(n, most)))), multiple)


cdef inline Lanes splat(real x) noexcept nogil:
    return x


cdef inline Lanes lane_numbers() noexcept nogil:
    cdef real numbers[WIDTH]
    cdef int lane
    for lane in range(WIDTH):
        numbers[lane] = lane
    return load(numbers)


cdef inline Lanes clamp(Lanes x, Lanes limit) noexcept nogil:
    return at_most(at_least(x, -limit), limit)


cdef inline Lanes nan_unless_finite(Lanes x) noexcept nogil:
    """0 or NaN. ORed together, these test many values for the price of one comparison."""
    return x - x


cdef inline void fill(Lanes* x, Size n, Lanes value) noexcept nogil:
    cdef Size i
    for i in range(n):
        x[i] = value


cdef inline void copy(Lanes* target, const Lanes* source, Size n) noexcept nogil:
    memcpy(<void*>target, source, n * sizeof(Lanes))


cdef bint all_finite(const Lanes* x, Size n) noexcept nogil:
    cdef Lanes probe = 0
    cdef Size i
    for i in range(n):
        probe = bit_or(probe, nan_unless_finite(x[i]))
    return not any_lane(is_nan(probe))


cdef inline Lanes horner(Lanes t, int terms, const real* coefficients) noexcept nogil:
    cdef Lanes total = coefficients[0]
    cdef int k
    for k in range(1, terms):
        total = fma(total, t, coefficients[k])
    return total


cdef inline Lanes rounder() noexcept nogil:
    """Adding this rounds to a whole number and leaves it, biased, in the lowest bits."""
    return 1.5 * (1LL << MANTISSA_BITS) + EXPONENT_BIAS


cdef inline Lanes power_of_rounded(Lanes biased) noexcept nogil:
    return from_bits(to_bits(biased) << MANTISSA_BITS)


cdef inline Lanes power_of_two(Lanes k) noexcept nogil:
    """2^k for a whole k from -EXPONENT_BIAS (giving 0) to EXPONENT_BIAS + 1 (infinity)."""
    return power_of_rounded(k + rounder())


cdef inline Lanes exponent_of(Lanes x) noexcept nogil:
    """floor(log2 x) for a positive normal x."""
    cdef Lanes unit = <real>(1LL << MANTISSA_BITS)
    return bit_or(from_bits(to_bits(x) >> MANTISSA_BITS), unit) - (unit + <real>EXPONENT_BIAS)


cdef inline Lanes leading_power(Lanes size) noexcept nogil:
    """The largest normal power of two up to size."""
    return bit_and(at_least(size, SMALLEST), INFINITE)


cdef inline Lanes unit_scale(Lanes size) noexcept nogil:
    """2 / leading_power(size): scaled by it, squares neither overflow nor vanish."""
    return bit_xor(leading_power(size), INFINITE)
