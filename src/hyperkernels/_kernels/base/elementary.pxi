# Elementary functions, good to a few ε, in which no lane's result depends on another lane.
#
# Uses:
#   base/complex: Complex product product_plus squared_modulus
#   base/lanes: rounder
#   base/series: double_sine_series exp_series faddeeva_scale

cdef extern from "<math.h>":
    const real LOG_TWO "real(M_LN2)"
    const real LOG2_E "real(M_LOG2E)"
    const real HALF_PI "real(M_PI_2)"
    const real ROOT_HALF "real(M_SQRT1_2)"
    const real INVERSE_ROOT_PI "real(M_2_SQRTPI / 2)"


cdef struct Exponential:
    # exp(x) = 2^k (1 + excess), where biased is k + rounder().
    Lanes biased
    Lanes excess


cdef inline Exponential reduce_exp(Lanes x) noexcept nogil:
    cdef Exponential e
    e.biased = fma(x, LOG2_E, rounder())
    # Rounding log 2 costs no more than rounding x did, which the accuracy promise allows for.
    cdef Lanes r = fnma(e.biased - rounder(), LOG_TWO, x)
    e.excess = fma(r * r, exp_series(r), r)
    return e


cdef inline Lanes clamp_exponent(Lanes x) noexcept nogil:
    """To where exp flushes to 0 and to infinity, within a factor of two of the normal range."""
    return at_most(at_least(x, -EXPONENT_BIAS * LOG_TWO), (EXPONENT_BIAS + 1) * LOG_TWO)


cdef inline Lanes exp(Lanes x) noexcept nogil:
    cdef Exponential e = reduce_exp(clamp_exponent(x))
    return power_of_rounded(e.biased) * (1 + e.excess)


cdef struct Growth:
    Lanes exp
    Lanes expm1


cdef inline Growth growth(Lanes x) noexcept nogil:
    """exp and expm1 with gradual underflow, for x up to growth_limit()."""
    cdef Exponential e = reduce_exp(at_least(x, -(EXPONENT_BIAS + 30) * LOG_TWO))
    cdef Lanes power = power_of_rounded(e.biased + 30) * (1.0 / (1 << 30))
    cdef Growth g
    g.exp = fma(power, e.excess, power)
    g.expm1 = fma(power, e.excess, power - 1)
    return g


cdef inline real growth_limit() noexcept nogil:
    return (EXPONENT_BIAS - 32) * LOG_TWO


cdef struct Turn:
    # Of an angle a. Together they give exp(2ia), with no cancellation near its values 1 and -1.
    Lanes sine_squared
    Lanes cosine_squared
    Lanes double_sine


cdef void turn_far_lanes(const Lanes* angle, real limit, Turn* t) noexcept nogil:
    cdef double a, sine, cosine
    cdef int lane
    for lane in range(WIDTH):
        a = (<const real*>angle)[lane]
        if math.fabs(a) > limit:
            sine = math.sin(a)
            cosine = math.cos(a)
            (<real*>&t.sine_squared)[lane] = sine * sine
            (<real*>&t.cosine_squared)[lane] = cosine * cosine
            (<real*>&t.double_sine)[lane] = 2 * sine * cosine


cdef inline Turn turn(Lanes angle) noexcept nogil:
    cdef real limit = 8192 if SINGLE else 1e6
    cdef Lanes whole = 1.5 * (1LL << MANTISSA_BITS)
    cdef Lanes rounded = fma(angle, 1 / HALF_PI, whole), k = rounded - whole, a, far_angle
    # π/2 in three parts, so that the products are exact up to the limit.
    if SINGLE:
        a = fnma(k, 4.837512969970703125e-4, fnma(k, 1.5703125, angle))
        a = fnma(k, 7.54978995489188e-8, a)
    else:
        a = fnma(k, 6.077100506303966e-11, fnma(k, 1.5707963267341256, angle))
        a = fnma(k, 2.0222662487959506e-21, a)
    cdef Lanes square = a * a, small = square * squared_sine_series(square)
    cdef Lanes odd_sign = from_bits(to_bits(rounded) << <int>(8 * sizeof(real) - 1))
    cdef Mask odd = bit_or(odd_sign, 1) < 0
    cdef Turn t, far
    t.sine_squared = select(odd, 1 - small, small)
    t.cosine_squared = select(odd, small, 1 - small)
    t.double_sine = bit_xor(a * double_sine_series(square), odd_sign)
    if any_lane(fabs(angle) > limit):
        far = t  # copies, so that the usual path stays in registers
        far_angle = angle
        turn_far_lanes(&far_angle, limit, &far)
        t = far
    return t


cdef inline Complex rotation(Turn t) noexcept nogil:
    return pair(t.cosine_squared - t.sine_squared, t.double_sine)


cdef inline Lanes atan2(Lanes y, Lanes x) noexcept nogil:
    cdef Lanes small = at_most(fabs(y), fabs(x))
    cdef Lanes angle = atan(select(small == 0, 0, small / at_least(fabs(y), fabs(x))))
    angle = select(fabs(y) > fabs(x), HALF_PI - angle, angle)
    return copysign(select(x < 0, 2 * HALF_PI - angle, angle), y)


cdef inline Complex scaled_erfc(Complex z) noexcept nogil:
    """exp(z²) erfc(z), Faddeeva's w(iz), for Re z >= 0 and a finite |z|²."""
    cdef Complex shifted = pair(z.re + faddeeva_scale(), -z.im)
    cdef Complex inverse = scaled(shifted, 1 / squared_modulus(shifted))
    cdef Complex series = faddeeva_series(product(pair(faddeeva_scale() - z.re, -z.im), inverse))
    return product(inverse, product_plus(scaled(series, 2), inverse, pair(INVERSE_ROOT_PI, 0)))
