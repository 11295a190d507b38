# Real functions with their first two derivatives, and bounds on how they bend over an interval.
#
# Uses:
#   activations/margins: exp_above times_above

cpdef enum Function:
    IDENTITY
    STEP
    SIGMOID
    TANH
    ATAN
    RELU
    LEAKY  # a: the slope below 0
    ELU  # a expm1(x) below 0, b x above
    GELU
    SOFTPLUS
    GEORGIOU  # x / (a + x / b), for x >= 0
    EXP
    LOG
    ROOT  # its slope at 0 is 0
    PARTITIONED


cdef struct Curve:
    Function function
    real a
    real b


cdef struct Jet:
    Lanes value
    Lanes slope
    Lanes second  # over the slope, so that it does not underflow first


cdef inline Lanes by_sign(Lanes x, Lanes negative, Lanes otherwise) noexcept nogil:
    return select(x < 0, negative, select(x >= 0, otherwise, x))


cdef inline Lanes sigmoid(Lanes x) noexcept nogil:
    cdef Exponential e = reduce_exp(clamp_exponent(-x))
    return 1 / fma(power_of_rounded(e.biased), 1 + e.excess, 1)


cdef inline Jet sigmoid_jet(Lanes x) noexcept nogil:
    cdef Lanes e = growth(-fabs(x)).exp, upper = 1 / (1 + e), lower = e * upper
    cdef Jet j
    j.value = select(x < 0, lower, upper)
    j.slope = lower * upper
    j.second = fnma(2, j.value, 1)
    return j


cdef inline Jet curve_jet(Function function, real a, real b, Lanes x, bint slopes) noexcept nogil:
    """`second` is set for the functions that have a dual lift."""
    cdef Jet j
    cdef Growth g
    cdef Lanes t, u
    j.second = 0
    if function == STEP:
        j.value = by_sign(x, 0, 1)
        j.slope = by_sign(x, 0, 0)
    elif function == SIGMOID:
        j = sigmoid_jet(x)
        if not slopes:
            j.value = sigmoid(x)
    elif function == TANH:
        g = growth(-2 * fabs(x))
        t = 2 + g.expm1
        j.value = copysign(g.expm1 / t, x)
        j.slope = 4 * g.exp / (t * t)
        j.second = -2 * j.value
    elif function == ATAN:
        j.value = atan(x)
        j.slope = 1 / fma(x, x, 1)
        j.second = -2 * (clamp(x, LARGEST) * j.slope)
    elif function == RELU:
        j.value = at_least(x, 0)
        j.slope = by_sign(x, 0, 1)
    elif function == LEAKY:
        j.value = select(x < 0, a * x, x)
        j.slope = by_sign(x, a, 1)
    elif function == ELU:
        g = growth(at_most(x, 0))
        j.value = select(x < 0, a * g.expm1, b * x)
        j.slope = select(x >= 0, b, a * g.exp)
        j.second = select(x >= 0, 0, 1)
    elif function == GELU:
        t = at_most(fabs(x), 40)
        g = growth(-0.5 * t * t)
        u = 0.5 * g.exp * scaled_erfc(pair(t * ROOT_HALF, 0)).re
        u = select(x < 0, u, 1 - u)
        j.value = at_least(x, -40) * u
        j.slope = fma(copysign(t, x) * (INVERSE_ROOT_PI * ROOT_HALF), g.exp, u)
    elif function == SOFTPLUS:
        j.value = at_least(x, 0) + log1p(growth(-fabs(x)).exp)
        j.slope = sigmoid_jet(x).value
    elif function == GEORGIOU:
        t = 1 / fma(x, 1 / b, a)
        j.value = select(t < SMALLEST, b, x * t)
        j.slope = a * t * t
    elif function == EXP:
        j.value = exp(x)
        j.slope = j.value
        j.second = 1
    elif function == LOG:
        j.value = log(x)
        j.slope = 1 / x
    elif function == ROOT:
        j.value = sqrt(x)
        j.slope = select(x == 0, 0, 0.5 / j.value)
    else:
        j.value = x
        j.slope = by_sign(x, 1, 1)
    return j


cdef inline void trace_some(
    Function function, Curve f, Lanes* x, Size i, int count, Lanes* slope, Lanes* second
) noexcept nogil:
    cdef Jet jets[CHAINS]
    cdef int k
    for k in range(count):
        jets[k] = curve_jet(function, f.a, f.b, x[i + k], slope != NULL)
    for k in range(count):
        x[i + k] = jets[k].value
        if slope:
            slope[i + k] = jets[k].slope
        if second:
            second[i + k] = jets[k].second


cdef inline void trace_as(
    Function function, Curve f, Lanes* x, Size n, Lanes* slope, Lanes* second
) noexcept nogil:
    cdef Size i = 0
    while not slope and i + CHAINS <= n:
        trace_some(function, f, x, i, CHAINS, NULL, NULL)
        i += CHAINS
    while slope and not second and i + 2 <= n:
        trace_some(function, f, x, i, 2, slope, NULL)
        i += 2
    while i < n:
        trace_some(function, f, x, i, 1, slope, second)
        i += 1


cdef void trace(Curve f, Lanes* x, Size n, Lanes* slope, Lanes* second) noexcept nogil:
    """Replace x by f(x). The derivatives are optional."""
    if f.function == STEP:
        trace_as(STEP, f, x, n, slope, second)
    elif f.function == SIGMOID:
        trace_as(SIGMOID, f, x, n, slope, second)
    elif f.function == TANH:
        trace_as(TANH, f, x, n, slope, second)
    elif f.function == ATAN:
        trace_as(ATAN, f, x, n, slope, second)
    elif f.function == RELU:
        trace_as(RELU, f, x, n, slope, second)
    elif f.function == LEAKY:
        trace_as(LEAKY, f, x, n, slope, second)
    elif f.function == ELU:
        trace_as(ELU, f, x, n, slope, second)
    elif f.function == GELU:
        trace_as(GELU, f, x, n, slope, second)
    elif f.function == SOFTPLUS:
        trace_as(SOFTPLUS, f, x, n, slope, second)
    elif f.function == GEORGIOU:
        trace_as(GEORGIOU, f, x, n, slope, second)
    elif f.function == EXP:
        trace_as(EXP, f, x, n, slope, second)
    elif f.function == LOG:
        trace_as(LOG, f, x, n, slope, second)
    elif f.function == ROOT:
        trace_as(ROOT, f, x, n, slope, second)
    elif slope:
        trace_as(IDENTITY, f, x, n, slope, second)


cdef struct Bend:
    # Over an interval: the largest second and third derivatives, and the slope's jump at 0.
    Lanes second
    Lanes third
    real kink


cdef inline Bend curve_bend(Curve f, Lanes x, Lanes reach) noexcept nogil:
    """What a case leaves unset is infinite, and proves nothing. Only the dual lift reads `third`.

    Each bound is the least of a tail, a slope through 0 and a peak, which is rounded up.
    """
    cdef Lanes nearest = at_least(fabs(x) - reach, 0), farthest = fabs(x) + reach, t
    cdef Bend b = Bend(INFINITE, INFINITE, 0)
    if f.function == IDENTITY:
        b = Bend(0, 0, 0)
    elif f.function == STEP:
        b = Bend(0, 0, INFINITE)
    elif f.function == RELU:
        b = Bend(0, 0, 1)
    elif f.function == LEAKY:
        b = Bend(0, 0, math.fabs(1 - f.a))
    elif f.function == SIGMOID:  # s″ = s′(1 - 2s) peaks at 1 / 6√3, and s‴ = s′(1 - 6s′) at 1 / 8
        t = exp_above(-nearest)
        b.second = at_most(at_most(t, 0.125 * farthest), 0.0963)
        b.third = at_most(t, 0.125)
    elif f.function == TANH:  # 2 s(2x) - 1, so 8 and 16 times the sigmoid's
        t = exp_above(-2 * nearest)
        b.second = at_most(at_most(8 * t, 2 * farthest), 0.77)
        b.third = at_most(16 * t, 2)
    elif f.function == ATAN:  # 2x t² peaks at 3√3 / 8, and (6x² - 2) t³ at 2
        t = 1 / fma(nearest, nearest, 1)
        b.second = at_most(times_above(2 * t, sqrt(t)), 0.65)
        b.third = at_most(times_above(6 * t, t), 2)
    elif f.function == ELU:
        t = times_above(fabs(f.a), exp_above(at_most(x + reach, 0)))
        b.second = b.third = select(x < reach, t, 0)
        b.kink = math.fabs(f.a - f.b) + SMALLEST  # the second derivative jumps in any case
    elif f.function == GELU:  # (2 - x²) exp(-x² / 2) / √(2π), and |2 - x²| <= 2 exp(0.3 x²)
        b.second = 0.8 * exp_above(-0.2 * nearest * nearest)
    elif f.function == SOFTPLUS:  # s′
        b.second = at_most(exp_above(-nearest), 0.25)
    elif f.function == GEORGIOU:  # 2a t³ / b, in an order that keeps each product in range
        t = 1 / fma(nearest, 1 / f.b, f.a)
        b.second = times_above(f.a * t * t, t * (2 / f.b))
    elif f.function == EXP:
        b.second = b.third = exp_above(x + reach)
    elif f.function in (LOG, ROOT):  # t² and t √t / 4; nearer to 0, t would magnify its rounding
        t = select(x - reach > 0.125 * x, 1 / (x - reach), INFINITE)
        b.second = times_above(t, t if f.function == LOG else 0.25 * sqrt(t))
    return b


cdef inline Lanes curve_remainder(Curve f, Lanes x, Lanes reach) noexcept nogil:
    """A bound on |f(x + d) - f(x) - f'(x) d| for |d| <= reach: Taylor's, and the kink's ramp."""
    cdef Bend b = curve_bend(f, x, reach)
    cdef Lanes overshoot = reach - fabs(x)
    return b.second * reach * reach * 0.5 + select(overshoot < 0, 0, b.kink * overshoot)
