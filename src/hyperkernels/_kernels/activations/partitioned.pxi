# Partitioned activations: the sum of weighted pieces, its Jacobian and a bound on its remainder.

cdef inline void add_piece_as(
    PieceKind kind, const Partition* f, int index, const Lanes* x, const Lanes* y, Size n,
    Number* weights, Number* changes, Sides* sides, Number* sums, bint first
) noexcept nogil:
    """`sums` has n values and then, with `changes`, ∂/∂x, ∂/∂y and the last piece's values."""
    cdef Piece p
    cdef Number value, slope, jump
    cdef Size i, edge
    memcpy(
        &p, &f.pieces[index], sizeof(Piece) - (kind != POLYNOMIAL_PIECE) * sizeof(p.coefficients)
    )
    weights += index * n
    for i in range(n):
        piece_at(kind, &p, pair(x[i], y[i]), &value, &slope)
        sums[i] = times(weights[i], value) if first else times_plus(weights[i], value, sums[i])
        if not changes:
            continue
        slope = times(weights[i], slope)
        if first:
            sums[n + i] = slope
            sums[2 * n + i] = times_i(slope)
        else:
            edge = (index - 1) * n + i
            jump = minus(value, sums[3 * n + i])
            if f.gate == ABS_GATE:
                jump = minus(
                    times_real(value, sides[edge].right),
                    times_real(sums[3 * n + i], sides[edge].left),
                )
            sums[n + i] = times_plus(jump, changes[2 * edge], plus(sums[n + i], slope))
            sums[2 * n + i] = times_plus(
                jump, changes[2 * edge + 1], plus(sums[2 * n + i], times_i(slope))
            )
        sums[3 * n + i] = value


cdef inline void add_common_piece(
    PieceKind kind, const Partition* f, int index, const Lanes* x, const Lanes* y, Size n,
    Complex* weights, Complex* changes, Sides* sides, Complex* sums
) noexcept nogil:
    """Loops with no branch inside, for the pieces of the named families."""
    if changes:
        add_piece_as(kind, f, index, x, y, n, weights, changes, sides, sums, index == 0)
    elif index == 0:
        add_piece_as(kind, f, index, x, y, n, weights, <Complex*>NULL, sides, sums, True)
    else:
        add_piece_as(kind, f, index, x, y, n, weights, <Complex*>NULL, sides, sums, False)


cdef void blend(
    const Partition* f, const Lanes* x, const Lanes* y, Size n,
    Number* weights, Number* changes, Number* sums
) noexcept nogil:
    cdef Sides sides[GATE_ROOM]
    cdef PieceKind kind
    cdef int index
    weigh(f, x, y, n, weights, changes, sides)
    for index in range(f.count):
        kind = f.pieces[index].kind
        if Number is Complex:
            if kind == AFFINE_PIECE:
                add_common_piece(AFFINE_PIECE, f, index, x, y, n, weights, changes, sides, sums)
                continue
            if kind == EXPM1_PIECE:
                add_common_piece(EXPM1_PIECE, f, index, x, y, n, weights, changes, sides, sums)
                continue
        add_piece_as(kind, f, index, x, y, n, weights, changes, sides, sums, index == 0)


cdef inline Lanes failure(Complex z) noexcept nogil:
    return nan_unless_finite(z.re + z.im)


cdef void mend(
    const Partition* f, const Lanes* x, const Lanes* y, Complex* sums, Size n, int results
) noexcept nogil:
    """Replace the lanes of one vector's results that are not finite."""
    cdef Wide weights[MAX_PIECES]
    cdef Wide changes[2 * MAX_PIECES]
    cdef Wide wide[4]
    cdef int k
    blend(f, x, y, 1, &weights[0], &changes[0] if results > 1 else <Wide*>NULL, &wide[0])
    for k in range(results):
        sums[k * n] = select_pair(is_nan(failure(sums[k * n])), narrowed(wide[k]), sums[k * n])


cdef void map_partitioned(
    const Partition* f, Lanes* x, Lanes* y, Size count, Lanes* slopes, Size plane
) noexcept nogil:
    cdef Complex weights[GATE_ROOM]
    cdef Complex changes[2 * GATE_ROOM]
    cdef Complex sums[2 * GATE_ROOM]
    cdef Size i, n, step = GATE_ROOM // f.count
    cdef Lanes probe
    while count:
        n = min(count, step)
        blend(f, x, y, n, &weights[0], &changes[0] if slopes else <Complex*>NULL, &sums[0])
        for i in range(n):
            probe = failure(sums[i])
            if slopes:
                probe = probe + failure(plus(sums[n + i], sums[2 * n + i]))
            if any_lane(is_nan(probe)):
                mend(f, x + i, y + i, sums + i, n, 3 if slopes else 1)
            x[i] = sums[i].re
            y[i] = sums[i].im
            if slopes:
                write_jacobian(slopes + i, plane, sums[n + i], sums[2 * n + i])
        x += n
        y += n
        count -= n
        if slopes:
            slopes += n


cdef inline Lanes lesser_bound(Lanes a, Lanes b) noexcept nogil:
    """The better of two bounds, where NaN in the first (from 0 ∞) means that it has none."""
    return select(a < b, a, b)


cdef Lanes partitioned_remainder(
    const Partition* f, Complex z, Complex value, Lanes reach, bint on_axis
) noexcept nogil:
    """Sum over the pieces of a bound for weight × piece: by curvature, or failing that by range."""
    cdef Complex weights[MAX_PIECES]
    cdef Steepness before, after, at_centre
    cdef Lanes total = 0, weight, size, distance, first, second, curved, ranged, steep, last = 0
    cdef PieceBound b
    cdef int k
    weigh(f, &z.re, &z.im, 1, &weights[0], <Complex*>NULL, NULL)
    if f.gate == ABS_GATE:
        value = pair(0, 0)  # other gates sum to 1, so a constant may be taken off every piece
    before.first = 0
    before.second = 0
    for k in range(f.count):
        after.first = 0
        after.second = 0
        at_centre.first = 0
        if k + 1 < f.count:
            after = gate_steepness(f, k, z, reach, on_axis)
            at_centre = gate_steepness(f, k, z, 0, on_axis)
            at_centre.first = select(at_centre.first < INFINITE, at_centre.first, 0)
        first = before.first + after.first
        second = before.second + after.second
        b = bound_piece(&f.pieces[k], z, reach)
        size = sqrt(squared_modulus(weights[k]))
        weight = fma(first, reach, size)
        if f.gate != ERF_GATE:
            weight = at_most(weight, 1)
        distance = sqrt(squared_modulus(minus(b.value, value)))
        ranged = fma(b.steepness.first, reach, distance)
        if f.gate == ABS_GATE:  # |sin| has kinks, and its angle has two ends
            second = fma(first, first, second)
            second = second + 4 * at_least(first * reach - size, 0) / (reach * reach)
        curved = fma(second, ranged, fma(2 * first, b.steepness.first, weight * b.steepness.second))
        steep = last + at_centre.first
        ranged = 2 * weight * ranged + reach * fma(weight, b.steepness.first, steep * distance)
        curved = lesser_bound(0.5 * curved * reach * reach, ranged)
        curved = fma(rounding_factor(f) * b.terms, fma(steep, reach, weight), curved)
        total = total + (select(weight == 0, 0, curved) if on_axis else curved)
        before = after
        last = at_centre.first
    return total


cdef inline real rounding_factor(const Partition* f) noexcept nogil:
    """Twice the promised accuracy: once for a block's centre, and once for a pixel in it."""
    return 32 * EPSILON * max(1.0, math.fabs(<double>f.winding) / 8)
