# The pieces of a partitioned activation: offset + scale g(rate (z - centre)), or a polynomial.
#
# Uses:
#   activations/holomorphic: Holomorphic logistic
#   activations/wide: Number Wide narrowed number select_number stretched tamed times_exp times_plus
#     times_real

cpdef enum PieceKind:
    AFFINE_PIECE
    POLYNOMIAL_PIECE
    EXP_PIECE
    EXPM1_PIECE
    SIGMOID_PIECE
    TANH_PIECE


cpdef enum:
    MAX_PIECES = 16
    MAX_TERMS = 16


cdef struct Piece:
    PieceKind kind
    real offset
    real scale
    real rate
    real centre
    int terms
    real coefficients[MAX_TERMS]  # highest power first


cdef inline void piece_at(
    PieceKind kind, const Piece* p, Complex z, Number* value, Number* slope
) noexcept nogil:
    cdef Number w
    cdef Complex small
    cdef Holomorphic h
    cdef Turn t
    cdef int k
    z.re = z.re - p.centre
    if kind == AFFINE_PIECE:
        value[0] = stretched(number(value, z), p.scale, p.offset)
        slope[0] = number(value, pair(p.scale, 0))
        return
    if kind == POLYNOMIAL_PIECE:
        w = number(value, z)
        value[0] = number(value, pair(p.coefficients[0], 0))
        slope[0] = number(value, pair(0, 0))
        for k in range(1, p.terms):
            slope[0] = times_plus(slope[0], w, value[0])
            value[0] = times_plus(value[0], w, number(value, pair(p.coefficients[k], 0)))
        return
    z = pair(tamed(value, z.re * p.rate), tamed(value, z.im * p.rate))
    if kind == SIGMOID_PIECE or kind == TANH_PIECE:
        h = logistic(z, kind == TANH_PIECE)
        w = number(value, h.value)
        slope[0] = number(value, h.slope)
    else:
        t = turn(0.5 * z.im)
        if Number is Wide:  # so that the erf gate's exp(-x²), held to a larger limit, still wins
            z.re = clamp(z.re, LARGEST / 64)
        slope[0] = times_exp(value, rotation(t), z.re)
        w = slope[0]
        if kind == EXPM1_PIECE:
            small = scaled(rotation(t), growth(z.re).expm1)
            small = pair(fnma(2, t.sine_squared, small.re), narrowed(w).im)
            w = select_number(z.re > growth_limit(), w, number(value, small))
    value[0] = stretched(w, p.scale, p.offset)
    slope[0] = times_real(slope[0], p.scale * p.rate)


cdef bint misses_origin(const Piece* p) noexcept nogil:
    cdef Complex value, slope
    piece_at(p.kind, p, pair(0, 0), &value, &slope)
    return any_lane(value.re != 0)
