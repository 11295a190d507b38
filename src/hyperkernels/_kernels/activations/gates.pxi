# Lee & Park's gates: a weight for each piece, and how the weights change at each breakpoint.
#
# For n inputs, weights are laid out as [piece][input]. With G = right f[k + 1] - left f[k],
# breakpoint k adds G by_x to ∂F/∂x and G by_y to ∂F/∂y.
#
# Uses:
#   activations/pieces: MAX_PIECES Piece
#   activations/wide: Number Wide minus select_number stretched tamed times times_exp times_i
#     times_real

cpdef enum Gate:
    EXP_GATE
    COS_GATE
    ABS_GATE
    ERF_GATE


cdef enum:
    GATE_ROOM = 2 * CHUNK  # pieces times vectors in one pass


cdef struct Partition:
    Gate gate
    int64_t winding  # 2n + 1
    real sigma
    int count
    bint may_jump_at_zero  # where its Jacobian then grows as 1 / |z|
    real breaks[MAX_PIECES]
    Piece pieces[MAX_PIECES]


cdef struct Sides:
    Lanes left
    Lanes right


cdef struct Polar:
    # A point scaled to about unit size, with 0 taken as lying on the positive axis.
    Complex point
    Lanes length
    Lanes scale


cdef inline Polar polar(Lanes x, Lanes y) noexcept nogil:
    cdef Polar p
    p.scale = unit_scale(larger_part(pair(x, y)))
    p.point = pair(fma(x, p.scale, 2.0**-60 if SINGLE else 2.0**-200), y * p.scale)
    p.length = sqrt(squared_modulus(p.point))
    return p


cdef inline Complex half_angle(Complex unit) noexcept nogil:
    cdef Lanes large = sqrt(fma(0.5, fabs(unit.re), 0.5)), small = 0.5 * fabs(unit.im) / large
    return pair(
        select(unit.re < 0, small, large), copysign(select(unit.re < 0, large, small), unit.im)
    )


cdef inline Complex wound(Complex unit, int64_t winding) noexcept nogil:
    """An odd power of a unit number."""
    if winding < 0:
        unit.im = -unit.im
        winding = -winding
    cdef Complex power = unit
    while winding > 1:
        winding >>= 1
        unit = product(unit, unit)
        unit = scaled(unit, fnma(0.5, squared_modulus(unit), 1.5))  # keep its length at 1
        if winding & 1:
            power = product(power, unit)
    return power


cdef inline void write_turning(
    Number* changes, Polar p, Complex unit, Complex rate
) noexcept nogil:
    """The chain rule through θ, for weights that change at `rate` with it."""
    cdef Mask at_break = p.length < (2.0**-40 if SINGLE else 2.0**-100)
    cdef Number change = number(changes, scaled(rate, select(at_break, 0, 1 / p.length)))
    change = times_real(change, p.scale)
    changes[0] = times_real(change, -unit.im)
    changes[1] = times_real(change, unit.re)


cdef inline bint is_halves(const Partition* f) noexcept nogil:
    """Two pieces under the exp or cos gate with n = 0, which need no half angle."""
    return f.count == 2 and f.winding == 1 and f.gate in (EXP_GATE, COS_GATE)


cdef inline void stage_halves(
    Number* kind, const Partition* f, const Lanes* x, const Lanes* y, Size n, Polar* staged
) noexcept nogil:
    """Apart from weigh_halves, since a root and then a quotient make too long a chain."""
    cdef Size i
    for i in range(n):
        staged[i] = polar(tamed(kind, x[i] - f.breaks[0]), tamed(kind, y[i]))


cdef inline void weigh_halves(
    Gate gate, const Polar* staged, Size n, Number* weights, Number* changes
) noexcept nogil:
    cdef Size i
    cdef Polar p
    cdef Lanes span, ratio, small, im
    cdef Complex unit
    cdef Mask left
    for i in range(n):
        p = staged[i]
        span = p.length + fabs(p.point.re)
        ratio = 0.5 * p.point.im / (p.length * span)
        small = ratio * p.point.im
        im = ratio * span if gate == EXP_GATE else splat(0)
        left = p.point.re < 0
        weights[i] = number(weights, pair(select(left, 1 - small, small), -im))
        weights[n + i] = number(weights, pair(select(left, small, 1 - small), im))
        if Number is Wide and gate == COS_GATE:  # here `small` may have underflowed
            weights[i] = select_number(
                left, weights[i], times_real(number(weights, pair(ratio, 0)), p.point.im)
            )
        if changes:
            unit = scaled(p.point, 1 / p.length)
            write_turning(
                changes + 2 * i, p, unit,
                pair(-0.5 * unit.im, 0.5 * unit.re if gate == EXP_GATE else splat(0)),
            )


cdef inline Number angle_weight(
    Number* kind, Gate gate, Complex before, Complex after, Lanes sine
) noexcept nogil:
    cdef Complex both = product(before, after)
    if gate == ABS_GATE:
        return number(kind, pair(fabs(sine), 0))
    return times_real(number(kind, pair(both.im, -both.re if gate == EXP_GATE else splat(0))), sine)


cdef inline Lanes abs_rate(Complex span, real half_winding, Lanes y) noexcept nogil:
    """On the real axis, the mean of both sides. Just off it, the sine may have underflowed."""
    return select(
        span.im == 0, select(y == 0, 0, copysign(half_winding, y)),
        copysign(1, span.im) * half_winding * span.re
    )


cdef void weigh_angles(
    const Partition* f, const Lanes* x, const Lanes* y, Size n,
    Number* weights, Number* changes, Sides* sides
) noexcept nogil:
    """A piece's weight follows the angle that it spans, as seen from z, so nothing cancels."""
    cdef real half_winding = 0.5 * f.winding, length
    cdef Size i
    cdef int k, last = f.count - 1
    cdef Polar p, previous
    cdef Complex unit, previous_unit, half, previous_half, span, rate
    cdef Lanes sine
    for i in range(n):
        previous_half = pair(1, 0)
        for k in range(last):
            p = polar(tamed(weights, x[i] - f.breaks[k]), tamed(weights, y[i]))
            unit = pair(p.point.re / p.length, p.point.im / p.length)
            half = wound(half_angle(unit), f.winding)
            span = half
            if k:  # the law of sines, from the farther end of the piece
                length = f.breaks[k] - f.breaks[k - 1]
                sine = select(
                    x[i] < f.breaks[k] - 0.5 * length,
                    previous_unit.im * (length * p.scale / p.length),
                    unit.im * (length * previous.scale / previous.length),
                )
                span = pair(fma(unit.re, previous_unit.re, unit.im * previous_unit.im), sine)
                span = wound(half_angle(span), f.winding)
            weights[k * n + i] = angle_weight(weights, f.gate, previous_half, half, span.im)
            if changes:
                rate = scaled(product(half, half), half_winding)
                rate = pair(-rate.im, rate.re if f.gate == EXP_GATE else splat(0))
                if f.gate == ABS_GATE:
                    rate = pair(-1, 0)
                    sides[k * n + i].left = abs_rate(span, half_winding, y[i])
                    if k:
                        sides[(k - 1) * n + i].right = sides[k * n + i].left
                write_turning(changes + 2 * (k * n + i), p, unit, rate)
            previous = p
            previous_unit = unit
            previous_half = half
        # The last piece ends at angle π, where half^winding is i^winding.
        half = pair(0, 1 if f.winding & 3 == 1 else -1)
        span = product(half, pair(previous_half.re, -previous_half.im))
        weights[last * n + i] = angle_weight(weights, f.gate, previous_half, half, span.im)
        if changes and f.gate == ABS_GATE:
            sides[(last - 1) * n + i].right = abs_rate(span, half_winding, y[i])


cdef void weigh_erf(
    const Partition* f, const Lanes* x, const Lanes* y, Size n, Number* weights, Number* changes
) noexcept nogil:
    """Each weight is taken from the tails of erfc, on the side where they are small."""
    cdef real rate = ROOT_HALF / f.sigma, far = 2.0**60
    cdef Size i
    cdef int k, last = f.count - 1
    cdef Number bell, tail, rest, below, above, previous_below, previous_above
    cdef Lanes u, v, exponent
    for i in range(n):
        v = clamp(y[i] * rate, LARGEST / 2)
        for k in range(last):
            u = clamp((x[i] - f.breaks[k]) * rate, LARGEST / 2)
            exponent = clamp((fabs(v) - fabs(u)) * (fabs(v) + fabs(u)), LARGEST / 4)
            # Where the bell has vanished its phase is of no use, and may be slow to reduce.
            bell = times_exp(
                weights, rotation(turn(select(exponent < -far, 0, clamp(-u * v, LARGEST)))),
                exponent
            )
            tail = number(weights, scaled(scaled_erfc(
                pair(at_most(fabs(u), far), clamp(select(u < 0, -v, v), far))
            ), 0.5))
            tail = times(tail, bell)
            rest = stretched(tail, -1, 1)
            below = select_number(u < 0, rest, tail)
            above = select_number(u < 0, tail, rest)
            weights[k * n + i] = below
            if k:
                weights[k * n + i] = select_number(
                    x[i] < 0.5 * f.breaks[k - 1] + 0.5 * f.breaks[k],
                    minus(previous_above, above), minus(below, previous_below)
                )
            if changes:
                changes[2 * (k * n + i)] = times_real(bell, rate * INVERSE_ROOT_PI)
                changes[2 * (k * n + i) + 1] = times_i(changes[2 * (k * n + i)])
            previous_below = below
            previous_above = above
        weights[last * n + i] = above


cdef void weigh(
    const Partition* f, const Lanes* x, const Lanes* y, Size n,
    Number* weights, Number* changes, Sides* sides
) noexcept nogil:
    """`changes`, pairs of (by_x, by_y), is optional. Only the abs gate fills in `sides`."""
    cdef Polar staged[CHUNK]
    if f.gate == ERF_GATE:
        weigh_erf(f, x, y, n, weights, changes)
    elif is_halves(f):
        stage_halves(weights, f, x, y, n, staged)
        weigh_halves(f.gate, staged, n, weights, changes)
    else:
        weigh_angles(f, x, y, n, weights, changes, sides)
