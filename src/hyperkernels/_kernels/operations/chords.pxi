# A ReLU or a leaky one over an interval, bounded about its chord: half as far as about a tangent.
#
# Uses:
#   activations/curves: Curve LEAKY RELU
#   activations/lifts: Activation SPLIT_LIFT
#   operations/enclosures: STEP_ROUNDING

cdef struct Chord:
    Lanes value  # at the interval's centre
    Lanes slope
    Lanes half  # of the greatest gap below the chord, which is negative if the kink is concave
    Lanes stray


cdef inline bint has_chord(const Activation* f) noexcept nogil:
    return f.lift == SPLIT_LIFT and f.curve.function in (RELU, LEAKY)


cdef inline Chord chord_of(Curve f, Lanes x, Lanes reach) noexcept nogil:
    """For any s in [0, 1], relu(v) - s v lies between 0 and its greater value at the two ends.

    The function is a v + (1 - a) relu(v). The slope, the ends, that greater value and the new
    centre are rounded in six steps at most, each of a term no larger than the gain times the size.
    """
    cdef real leak = f.a if f.function == LEAKY else 0
    cdef real gain = math.fabs(leak) + math.fabs(1 - leak)
    cdef Lanes low = x - reach, high = x + reach, size = within_range(fabs(x) + reach)
    cdef Lanes share = select(low >= 0, 1, select(high <= 0, 0, high / (high - low)))
    cdef Lanes half = 0.5 * (1 - leak) * at_least(at_least((1 - share) * high, -share * low), 0)
    cdef Chord c
    c.slope = select(low >= 0, 1, fma(1 - leak, share, leak))
    c.half = half
    c.value = fma(c.slope, x, half)
    c.stray = fma(6 * STEP_ROUNDING * gain, size, fabs(half))
    return c


cdef inline Lanes saving_by_tangent(
    Curve f, Lanes x, Lanes half, Lanes gradient, Lanes* slope
) noexcept nogil:
    """A kink never crosses its tangent at x. Where that side is the only one that can raise
    gradient × value, the tangent replaces the chord's slope, and its gap at x the chord's `half`.
    """
    cdef Lanes tangent = select(x > 0, 1, f.a if f.function == LEAKY else <real>0)
    cdef Lanes gap = tangent * x - fma(slope[0], x, half)
    cdef Mask suits_tangent = gradient * half < 0
    slope[0] = select(suits_tangent, tangent, slope[0])
    return select(suits_tangent, at_least(-gradient * (half + gap), 0), 0)
