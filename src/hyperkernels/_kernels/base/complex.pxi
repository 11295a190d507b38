# Complex arithmetic on vectors.
#
# Uses:
#   base/lanes: leading_power

cdef struct Complex:
    Lanes re
    Lanes im


cdef inline Complex pair(Lanes re, Lanes im) noexcept nogil:
    cdef Complex z
    z.re = re
    z.im = im
    return z


cdef inline Complex scaled(Complex z, Lanes factor) noexcept nogil:
    return pair(z.re * factor, z.im * factor)


cdef inline Complex product(Complex a, Complex b) noexcept nogil:
    return pair(fnma(a.im, b.im, a.re * b.re), fma(a.im, b.re, a.re * b.im))


cdef inline Complex product_plus(Complex a, Complex b, Complex c) noexcept nogil:
    return pair(
        fnma(a.im, b.im, fma(a.re, b.re, c.re)), fma(a.im, b.re, fma(a.re, b.im, c.im))
    )


cdef inline Complex select_pair(Mask mask, Complex a, Complex b) noexcept nogil:
    return pair(select(mask, a.re, b.re), select(mask, a.im, b.im))


cdef inline Lanes squared_modulus(Complex z) noexcept nogil:
    return fma(z.re, z.re, z.im * z.im)


cdef inline Lanes larger_part(Complex z) noexcept nogil:
    return at_least(fabs(z.re), fabs(z.im))


cdef inline Lanes modulus(Complex z) noexcept nogil:
    cdef Lanes size = larger_part(z)
    return sqrt(squared_modulus(scaled(z, unit_scale(size)))) * 0.5 * leading_power(size)


cdef inline Complex reciprocal(Complex z) noexcept nogil:
    cdef Lanes scale = unit_scale(larger_part(z))
    z = scaled(z, scale)
    return scaled(scaled(pair(z.re, -z.im), 1 / squared_modulus(z)), scale)


cdef inline Complex complex_horner(Complex t, int terms, const real* coefficients) noexcept nogil:
    """A real polynomial at a complex t, by division through t's real quadratic."""
    cdef Lanes trace = t.re + t.re, norm = squared_modulus(t), following
    cdef Lanes high = coefficients[0], low = coefficients[1]
    cdef int k
    for k in range(2, terms):
        following = fnma(norm, high, coefficients[k])
        high = fma(trace, high, low)
        low = following
    return pair(fma(t.re, high, low), t.im * high)
