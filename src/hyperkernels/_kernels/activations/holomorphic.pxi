# The complex sigmoid, tanh, atan and exp, with their derivatives and bounds over a disc.
#
# Uses:
#   activations/curves: ATAN EXP Function SIGMOID TANH
#   activations/margins: exp_above times_above

cdef struct Holomorphic:
    Complex value
    Complex slope


cdef inline Holomorphic logistic(Complex z, bint as_tanh) noexcept nogil:
    """1 / (1 + exp(-z)), or tanh z, from exp(-|x|) so that nothing overflows or cancels."""
    cdef Growth g = growth((-2 if as_tanh else -1) * fabs(z.re))
    cdef Turn t = turn(z.im if as_tanh else 0.5 * z.im)
    cdef Lanes e = g.exp, gap = -g.expm1, k = t.cosine_squared + t.cosine_squared
    cdef Lanes inverse = 1 / fma(gap, gap, (e + e) * k)
    cdef Lanes upper = fma(e, k, gap) * inverse, lower = e * (k - gap) * inverse
    cdef Lanes im = e * t.double_sine * inverse
    cdef Holomorphic f
    f.value = pair(select(z.re < 0, lower, upper), im)
    f.slope = product(f.value, pair(select(z.re < 0, upper, lower), -im))
    if as_tanh:
        f.value = pair(copysign(gap * (1 + e) * inverse, z.re), im + im)
        f.slope = scaled(f.slope, 4)
    return f


cdef inline Holomorphic arctangent(Complex z) noexcept nogil:
    cdef Lanes x = z.re, y = fabs(z.im)
    cdef Lanes squared_gap = squared_modulus(pair(x, 1 - y))
    cdef Lanes re = 0.5 * atan2(x + x, fnma(x, x, (1 - y) * (1 + y)))
    cdef Lanes im = 0.25 * log1p(4 * y / squared_gap)
    cdef Mask near = squared_gap < 1e-18, far = larger_part(z) > 1e9
    cdef Complex inverse
    if any_lane(near):  # x² may underflow; 2^60 lifts a subnormal gap for the logarithm
        im = select(near, 0.5 * (61 * LOG_TWO - log(modulus(scaled(pair(x, 1 - y), 2.0**60)))), im)
    if any_lane(far):
        inverse = reciprocal(pair(clamp(x, LARGEST), at_most(y, LARGEST)))
        re = select(far, copysign(HALF_PI, x) - inverse.re, re)
        im = select(far, inverse.im, im)
    cdef Holomorphic f
    f.value = select_pair(is_nan(x) | is_nan(y), pair(x + y, x + y), pair(re, copysign(im, z.im)))
    f.slope = product(reciprocal(pair(1 - z.im, x)), reciprocal(pair(1 + z.im, -x)))
    return f


cdef inline Holomorphic exponential_of(Complex z) noexcept nogil:
    cdef Complex unit = rotation(turn(0.5 * z.im))
    cdef Lanes size = exp(z.re)
    cdef Holomorphic f
    f.value = pair(size * unit.re, select(unit.im == 0, 0, size * unit.im))
    f.slope = f.value
    return f


cdef inline Holomorphic holomorphic_at(Function function, Complex z) noexcept nogil:
    if function == EXP:
        return exponential_of(z)
    if function == ATAN:
        return arctangent(z)
    return logistic(z, function == TANH)


cdef inline void write_jacobian(
    Lanes* slopes, Size plane, Complex by_x, Complex by_y
) noexcept nogil:
    slopes[0] = by_x.re
    slopes[plane] = by_y.re
    slopes[2 * plane] = by_x.im
    slopes[3 * plane] = by_y.im


cdef inline void map_holomorphic_as(
    Function function, Lanes* x, Lanes* y, Size n, Lanes* slopes, Size plane
) noexcept nogil:
    cdef Size i
    cdef Holomorphic f
    for i in range(n):
        f = holomorphic_at(function, pair(x[i], y[i]))
        x[i] = f.value.re
        y[i] = f.value.im
        if slopes:
            write_jacobian(slopes + i, plane, f.slope, pair(-f.slope.im, f.slope.re))


cdef void map_holomorphic(
    Function function, Lanes* x, Lanes* y, Size n, Lanes* slopes, Size plane
) noexcept nogil:
    if function == SIGMOID:
        map_holomorphic_as(SIGMOID, x, y, n, slopes, plane)
    elif function == TANH:
        map_holomorphic_as(TANH, x, y, n, slopes, plane)
    elif function == EXP:
        map_holomorphic_as(EXP, x, y, n, slopes, plane)
    else:
        map_holomorphic_as(ATAN, x, y, n, slopes, plane)


cdef struct Steepness:
    # The largest first and second derivatives over a disc, times its reach and that squared.
    # They are infinite if it may hold a pole or a jump.
    Lanes first
    Lanes second


cdef extern from *:
    # Nearer to a pole than this, the denominator below would magnify its rounding too much.
    const real LEAST_DENOMINATOR "real(0.125)"
    # exp(reach) - 1 cancels, and a large s multiplies what that leaves of its rounding.
    const real GROWTH_ROUNDING "(64 * Limits::epsilon())"


cdef Steepness logistic_steepness(Complex z, Lanes reach, bint as_tanh) noexcept nogil:
    """s′(z + d) = s′ e^d / (1 + s (e^d - 1))², on the side where s is the smaller.

    s and s′ may have underflowed at z, and e^d brings them back. tanh z is 2 s(2z) - 1.
    """
    cdef real rate = 2 if as_tanh else 1
    cdef Holomorphic f = logistic(pair(-rate * fabs(z.re), rate * z.im), False)
    cdef Lanes span = rate * reach, most = exp(span)
    cdef Lanes size = modulus(f.value) + SMALLEST, slope = modulus(f.slope) + SMALLEST
    cdef Lanes least = 1 - size * (most - 1 + GROWTH_ROUNDING)
    cdef Lanes change = select(
        least > LEAST_DENOMINATOR, times_above(slope * most / (least * least), span), INFINITE
    )
    cdef Lanes lean = modulus(pair(1 - 2 * f.value.re, 2 * f.value.im))  # s″ = s′ (1 - 2s)
    return Steepness(rate * change, times_above(rate * change, span * fma(2, change, lean)))


cdef inline Lanes holomorphic_remainder(Function function, Complex z, Lanes reach) noexcept nogil:
    cdef Lanes gap
    if function == SIGMOID or function == TANH:
        return 0.5 * logistic_steepness(z, reach, function == TANH).second
    if function == EXP:
        return times_above(exp_above(z.re + reach) * reach, 0.5 * reach)
    if function == ATAN:  # off the cuts, |atan″| <= 1 / r² at a distance r from the nearer of ±i
        gap = reach / (modulus(pair(z.re, 1 - fabs(z.im))) - reach)
        return select((fabs(z.re) > reach) | (fabs(z.im) + reach < 1), 0.5 * gap * gap, INFINITE)
    return INFINITE
