# What every bound allows for rounding, underflow and overflow. docs/proofs.md derives the bounds.
#
# Uses:
#   nothing beyond base/

cdef extern from *:
    # A bound is itself rounded. This covers 16,000 roundings of sums and products of sizes.
    const real SUM_MARGIN "real(1.001)"
    # A remainder also has exponentials and quotients, which magnify roundings up to 2,000 times.
    const real REMAINDER_MARGIN "real(1.01)"
    const real ROOT_TWO_ABOVE "real(1.42)"
    # The accuracy promise's 16 ε, once for a block's centre and once for a pixel in it.
    const real VALUE_ROUNDING "(32 * Limits::epsilon())"
    # In units of that: the promise's 64 ε for a Jacobian, along two directions whose lengths add
    # up to √2 reaches (2.83), and a pixel's own value (0.5).
    const real SLOPE_ROUNDINGS "real(4)"


cdef inline real length_floor() noexcept nogil:
    """Covers whatever a sum of squares loses to underflow."""
    return 1e-18 if SINGLE else 1e-150


cdef inline Lanes within_range(Lanes size) noexcept nogil:
    """Infinite long before a product of two such sizes could overflow, and for NaN."""
    return select(size < 1 / length_floor(), size, INFINITE)


cdef inline Lanes exp_above(Lanes x) noexcept nogil:
    """exp flushes to 0, and a large factor would bring back what it lost."""
    return exp(x) + SMALLEST


cdef inline Lanes times_above(Lanes a, Lanes b) noexcept nogil:
    """A product of sizes that underflow never makes too small."""
    return fma(a, b, SMALLEST)


cdef inline Lanes lesser_bound(Lanes a, Lanes b) noexcept nogil:
    """The better of two bounds, where NaN in the first (from 0 ∞) means that it has none."""
    return select(a < b, a, b)
