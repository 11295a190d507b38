# How far a partitioned activation, as computed, strays from its tangent over a disc.
#
# Weights and pieces span the whole range of exponents, and a tiny one may multiply a huge one. So
# no bound on either may underflow, and each term answers for its own rounding: they may cancel.
#
# Uses:
#   activations/gates: ABS_GATE COS_GATE ERF_GATE EXP_GATE Partition is_halves weigh
#   activations/holomorphic: logistic_steepness
#   activations/margins: SLOPE_ROUNDINGS SUM_MARGIN VALUE_ROUNDING times_above
#   activations/pieces: AFFINE_PIECE EXPM1_PIECE EXP_PIECE MAX_PIECES POLYNOMIAL_PIECE Piece
#     SIGMOID_PIECE TANH_PIECE piece_at
#   activations/wide: minus

cdef extern from *:
    const real BELL_HEIGHT "real(0.4)"  # above 1 / √(2π)
    # Along a line, exp(imθ) / 2 bends by m √(m² sin⁴ψ + sin² 2ψ) / 2r². The root is at most m + 1,
    # and for m = 1 at most √(4/3).
    const real SINGLE_TURN_BEND "real(1.16)"
    # A weight's w′ and w″ are then below 0.5 / r and 0.58 / r². Times a function within M r² / 2
    # of 0, it bends by (0.29 + 1 + 1) M at most, and a remainder has half of that.
    const real WEIGHTED_BEND "real(1.15)"


cdef struct PieceBound:
    Complex value  # at the centre of a disc
    Complex slope
    Steepness steepness
    Lanes terms  # the summed sizes of its terms over the disc, and of its slope's times the reach
    Lanes drift  # its slope times |z - centre|, for the rounding of its argument


cdef struct GateBound:
    # What one breakpoint gives to either weight beside it.
    Steepness steepness
    Lanes central  # the first derivative at the disc's centre, times the reach
    Lanes terms  # what its rounding is relative to, which may far exceed the weight


cdef inline real rounding_factor(const Partition* f) noexcept nogil:
    """The promise grows by |n| / 4, for a winding of 2n + 1."""
    return VALUE_ROUNDING * max(1.0, (math.fabs(<double>f.winding) + 1) / 8)


cdef inline real largest_anchor(const Partition* f) noexcept nogil:
    """Breakpoints and centres are taken from z, so rounding is relative to them as well."""
    cdef real largest = 0
    cdef int k
    for k in range(f.count):
        largest = max(largest, math.fabs(f.pieces[k].centre))
        if k:
            largest = max(largest, math.fabs(f.breaks[k - 1]))
    return largest


cdef inline PieceBound bound_piece(const Piece* p, Complex z, Lanes reach) noexcept nogil:
    cdef PieceBound b
    cdef Steepness s = Steepness(0, 0)
    cdef real scale = math.fabs(p.scale)
    cdef Lanes span = math.fabs(p.rate) * reach
    cdef int k
    piece_at(p.kind, p, z, &b.value, &b.slope)
    z.re = z.re - p.centre
    cdef Lanes farthest = modulus(z) + reach
    b.terms = fabs(b.value.re - p.offset) + fabs(b.value.im) + fabs(p.offset)
    if p.kind == AFFINE_PIECE:
        s.first = scale * reach
    elif p.kind == POLYNOMIAL_PIECE:  # its derivatives, with the size of every term
        b.terms = 0
        for k in range(p.terms):
            s.second = fma(s.second, farthest, 2 * s.first * reach)
            s.first = fma(s.first, farthest, b.terms * reach)
            b.terms = fma(b.terms, farthest, fabs(p.coefficients[k]))
    elif p.kind == EXP_PIECE or p.kind == EXPM1_PIECE:
        s.first = times_above(scale, exp_above(fma(z.re, p.rate, span))) * span
        s.second = s.first * span
        b.terms = fma(scale, SMALLEST, b.terms)  # a subnormal value has lost digits
    elif p.kind == SIGMOID_PIECE or p.kind == TANH_PIECE:
        s = logistic_steepness(scaled(z, p.rate), span, p.kind == TANH_PIECE)
        s = Steepness(scale * s.first, scale * s.second)
        b.terms = fma(scale, SMALLEST, b.terms)
    else:
        s = Steepness(INFINITE, INFINITE)
    b.steepness = s
    b.terms = fma(SLOPE_ROUNDINGS, s.first, b.terms)
    b.drift = s.first * (farthest / reach)
    return b


cdef inline GateBound bound_erf_gate(
    real sigma, Complex offset, Lanes reach, bint on_axis
) noexcept nogil:
    """With ζ = offset / σ, the slope is exp(-ζ²/2) / σ√(2π), and its own slope ζ / σ times that."""
    cdef real rate = 1 / sigma
    cdef Lanes nearest = at_least(fabs(offset.re) - reach, 0) * rate, span = reach * rate
    cdef Lanes highest = splat(0) if on_axis else (fabs(offset.im) + reach) * rate
    cdef Lanes farthest = fma(fabs(offset.re) + reach, rate, highest)
    cdef Lanes bell = exp_above(0.5 * (highest - nearest) * (highest + nearest))
    cdef GateBound g
    g.steepness.first = g.central = times_above(bell, BELL_HEIGHT * span)
    g.steepness.second = times_above(g.central, span * farthest)
    # A weight is a difference of tails of erfc, each at most half the bell, and ζ is rounded.
    g.terms = bell * fma(BELL_HEIGHT, farthest, 0.5)
    return g


cdef inline GateBound bound_angle_gate(
    real winding, Complex offset, Lanes reach, bint on_axis
) noexcept nogil:
    """At a distance r the angle turns at 1 / r at most. On the axis, weights are exactly 0 or 1."""
    cdef Lanes distance = modulus(offset), nearest = distance - reach
    cdef Lanes angle = select(nearest > 0, splat(0) if on_axis else reach / nearest, INFINITE)
    cdef GateBound g = GateBound(Steepness(0.5 * winding * angle, 0), 0, 0)
    g.steepness.second = g.steepness.first * angle * (
        SINGLE_TURN_BEND if winding == 1 else winding + 1
    )
    if not on_axis:  # at the breakpoint itself, the Jacobian leaves the gate out
        g.central = select(distance == 0, 0, 0.5 * winding * reach / distance)
        g.terms = 1
    return g


cdef inline GateBound bound_gate(
    const Partition* f, int k, Complex z, Lanes reach, bint on_axis
) noexcept nogil:
    if k + 1 == f.count:  # nothing ends the last piece
        return GateBound(Steepness(0, 0), 0, 0)
    z.re = z.re - f.breaks[k]
    if f.gate == ERF_GATE:
        return bound_erf_gate(f.sigma, z, reach, on_axis)
    return bound_angle_gate(math.fabs(<double>f.winding), z, reach, on_axis)


cdef inline Lanes term_remainder(
    const Partition* f, GateBound g, Lanes size, PieceBound b, Complex level, bint on_axis
) noexcept nogil:
    """For weight × (piece - level), where the weight has this size at the centre."""
    cdef Steepness w = g.steepness, p = b.steepness
    cdef Lanes weight = size + w.first, rounding = rounding_factor(f)
    cdef Lanes error = rounding * (b.terms + b.drift)
    cdef Lanes distance = modulus(minus(b.value, level)) + error, farthest = distance + p.first
    if f.gate != ERF_GATE:
        weight = at_most(weight, 1)
    if f.gate == ABS_GATE:  # the sine of an angle between two ends, folded where it may pass 0
        w.second = fma(w.first, w.first, w.second) + 4 * at_least(w.first - size, 0)
    cdef Lanes by_curvature = 0.5 * fma(
        w.second, farthest, fma(2 * w.first, p.first, weight * p.second)
    )
    cdef Lanes by_range = fma(weight, 2 * farthest + p.first, g.central * distance)
    cdef Lanes total = lesser_bound(by_curvature, by_range) + fma(
        fma(SLOPE_ROUNDINGS, g.central, weight), error, rounding * g.terms * b.terms
    )
    # Only an exact 0 silences a piece. The erf gate's weights are never that.
    return select(weight == 0, 0, total) if on_axis and f.gate != ERF_GATE else total


cdef inline Lanes remainder_by_terms(
    const Partition* f, Complex z, Complex value, Lanes reach, bint on_axis
) noexcept nogil:
    cdef Complex weights[MAX_PIECES]
    cdef GateBound before = GateBound(Steepness(0, 0), 0, 0), after, both
    cdef Lanes total = 0
    cdef int k
    if f.gate not in (EXP_GATE, COS_GATE, ABS_GATE, ERF_GATE):
        return INFINITE
    weigh(f, &z.re, &z.im, 1, &weights[0], <Complex*>NULL, NULL)
    if f.gate == ABS_GATE:
        value = pair(0, 0)  # other gates sum to 1, so a constant may be taken off every piece
    for k in range(f.count):
        after = bound_gate(f, k, z, reach, on_axis)
        both.steepness.first = before.steepness.first + after.steepness.first
        both.steepness.second = before.steepness.second + after.steepness.second
        both.central = before.central + after.central
        both.terms = before.terms + after.terms
        total = total + term_remainder(
            f, both, modulus(weights[k]), bound_piece(&f.pieces[k], z, reach), value, on_axis
        )
        before = after
    return total


cdef inline Lanes remainder_of_cone(const Partition* f, Complex z, Lanes reach) noexcept nogil:
    """For two pieces. Their tangents at the breakpoint blend to a cone r g(θ), which leaves its
    own tangent by max |g + g″| times what r does. The pieces' curvature and any jump are added.
    """
    cdef Complex apex = pair(f.breaks[0], 0)
    cdef Lanes distance = modulus(minus(z, apex)), span = SUM_MARGIN * (distance + reach)
    cdef PieceBound left = bound_piece(&f.pieces[0], apex, span)
    cdef PieceBound right = bound_piece(&f.pieces[1], apex, span)
    cdef Lanes turning = select(distance == 0, 0, 0.5 * reach / distance), share = reach / span
    cdef Lanes kink = modulus(minus(right.slope, left.slope)) * (1.5 if f.gate == EXP_GATE else 1)
    cdef Lanes cone = kink * reach * select(distance == 0, 2, at_most(turning, 2))
    cdef Lanes bend = WEIGHTED_BEND * (left.steepness.second + right.steepness.second) * share
    cdef Lanes jump = modulus(minus(right.value, left.value)) * (1 + turning)
    cdef Lanes terms = left.terms + left.drift + right.terms + right.drift
    return fma(bend, share, cone + jump) + VALUE_ROUNDING * terms * fma(8, turning, 8)


cdef Lanes partitioned_remainder(
    const Partition* f, Complex z, Complex value, Lanes reach, bint on_axis
) noexcept nogil:
    cdef Lanes cone = INFINITE
    if is_halves(f) and not on_axis:
        cone = remainder_of_cone(f, z, reach)
        if f.pieces[0].kind == f.pieces[1].kind == AFFINE_PIECE:
            return cone
    return lesser_bound(cone, remainder_by_terms(f, z, value, reach, on_axis))
