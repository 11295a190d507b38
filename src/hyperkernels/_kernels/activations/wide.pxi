# Complex numbers with an exponent of their own, and arithmetic that is generic over them.
#
# A partitioned activation multiplies weights and pieces that overflow long before their sum does.
# It is written once, over Number, and lanes that fail as Complex are done again as Wide.
#
# Uses:
#   nothing beyond base/

cdef struct Wide:
    Complex mantissa
    Lanes exponent


ctypedef fused Number:
    Complex
    Wide


cdef Wide normalized(Complex z, Lanes exponent) noexcept nogil:
    cdef Lanes size = larger_part(z), scale = unit_scale(size)
    cdef Wide w
    w.mantissa = scaled(z, scale)
    w.exponent = select(size == 0, -LARGEST / 2, clamp(exponent - exponent_of(scale), LARGEST / 2))
    return w


cdef inline Complex aligned(Wide w, Lanes exponent) noexcept nogil:
    return scaled(w.mantissa, power_of_two(at_least(w.exponent - exponent, -EXPONENT_BIAS)))


cdef inline Number number(Number* kind, Complex z) noexcept nogil:
    if Number is Complex:
        return z
    else:  # an infinite input stands for a number far past overflow
        return normalized(
            pair(clamp(z.re, LARGEST), clamp(z.im, LARGEST)),
            select(larger_part(z) > LARGEST, <real>EXPONENT_BIAS, 0),
        )


cdef inline Lanes tamed(Number* kind, Lanes x) noexcept nogil:
    if Number is Complex:
        return x
    else:
        return clamp(x, LARGEST)


cdef inline Complex narrowed(Number a) noexcept nogil:
    cdef Lanes exponent, half
    if Number is Complex:
        return a
    else:
        exponent = clamp(a.exponent, 2 * EXPONENT_BIAS - 2)
        half = (0.5 * exponent + rounder()) - rounder()
        return scaled(scaled(a.mantissa, power_of_two(half)), power_of_two(exponent - half))


cdef inline Number plus(Number a, Number b) noexcept nogil:
    cdef Lanes exponent
    if Number is Complex:
        return pair(a.re + b.re, a.im + b.im)
    else:
        exponent = at_least(a.exponent, b.exponent)
        return normalized(plus(aligned(a, exponent), aligned(b, exponent)), exponent)


cdef inline Number minus(Number a, Number b) noexcept nogil:
    if Number is Complex:
        return pair(a.re - b.re, a.im - b.im)
    else:
        return plus(a, times_real(b, -1))


cdef inline Number times(Number a, Number b) noexcept nogil:
    if Number is Complex:
        return product(a, b)
    else:
        return normalized(product(a.mantissa, b.mantissa), a.exponent + b.exponent)


cdef inline Number times_plus(Number a, Number b, Number c) noexcept nogil:
    if Number is Complex:
        return product_plus(a, b, c)
    else:
        return plus(times(a, b), c)


cdef inline Number times_real(Number a, Lanes factor) noexcept nogil:
    if Number is Complex:
        return scaled(a, factor)
    else:
        return times(a, normalized(pair(factor, 0), 0))


cdef inline Number stretched(Number a, Lanes factor, Lanes offset) noexcept nogil:
    """factor a + offset."""
    if Number is Complex:
        return pair(fma(a.re, factor, offset), a.im * factor)
    else:
        return plus(times_real(a, factor), normalized(pair(offset, 0), 0))


cdef inline Number times_i(Number a) noexcept nogil:
    if Number is Complex:
        return pair(-a.im, a.re)
    else:
        a.mantissa = times_i(a.mantissa)
        return a


cdef inline Number select_number(Mask mask, Number a, Number b) noexcept nogil:
    if Number is Complex:
        return select_pair(mask, a, b)
    else:
        a.mantissa = select_pair(mask, a.mantissa, b.mantissa)
        a.exponent = select(mask, a.exponent, b.exponent)
        return a


cdef inline Number times_exp(Number* kind, Complex z, Lanes x) noexcept nogil:
    """z exp(x). As Complex it overflows early, before an underflowed cofactor could matter."""
    cdef Lanes near
    cdef Exponential e
    if Number is Complex:
        return scaled(z, select(x > growth_limit(), INFINITE, growth(x).exp))
    else:
        near = clamp(x, 1 << 14)
        e = reduce_exp(near)
        return normalized(scaled(z, 1 + e.excess), fma(x - near, LOG2_E, e.biased - rounder()))
