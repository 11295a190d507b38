# Lengths and conjugates of numbers. Inverses and exponentials too, where z conj(z) is the real
# sum_k signs[k] z_k².
#
# Uses:
#   nothing beyond base/

cdef enum NumberFunction:
    NORM
    CONJUGATE
    INVERSE
    EXPONENTIAL


cdef dict NUMBER_FUNCTIONS = {
    "norm": NORM, "conjugate": CONJUGATE, "inverse": INVERSE, "exp": EXPONENTIAL
}


cdef inline Mask invert(Lanes* z, int dim, Size plane, const real* signs) noexcept nogil:
    """NaN, and true, where the squares would cancel or leave the range."""
    cdef real limit = 2.0**60 if SINGLE else 2.0**500
    cdef Lanes form = 0, counted = 0, total = 0, square
    cdef int c
    for c in range(dim):
        square = z[c * plane] * z[c * plane]
        form = fma(signs[c], square, form)
        counted = fma(fabs(signs[c]), square, counted)
        total = total + square
    cdef Mask hard = ~((8 * fabs(form) >= counted) & (counted > 1 / limit) & (total < limit))
    cdef Lanes factor = select(hard, nan_unless_finite(INFINITE), 1 / form)
    z[0] = z[0] * factor
    for c in range(1, dim):
        z[c * plane] = -z[c * plane] * factor
    return hard


cdef inline void exponentiate(Lanes* z, int dim, Size plane, const real* signs) noexcept nogil:
    """The vector part squares to a real number: below 0 it turns, and above 0 it boosts."""
    cdef Lanes size = 0, square = 0, x
    cdef int c
    for c in range(1, dim):
        size = at_least(fabs(signs[c] * z[c * plane]), size)
    for c in range(1, dim):
        if signs[c]:
            x = z[c * plane] * unit_scale(size)
            square = fnma(signs[c] * x, x, square)
    cdef Lanes angle = sqrt(fabs(square)) * 0.5 * leading_power(size)
    cdef Mask boosts = square > 0
    cdef Lanes rapidity = select(boosts, angle, 0), gap = -0.5 * growth(-2 * rapidity).expm1
    cdef Complex unit = rotation(turn(select(boosts, 0, 0.5 * angle)))
    unit = select_pair(boosts, pair(1 - gap, gap), unit)
    cdef Lanes ratio = select(angle < EPSILON, 1, unit.im / angle)
    cdef Lanes root = exp(0.5 * (z[0] + rapidity))  # applied twice, to reach both ends of the range
    for c in range(dim):
        x = z[c * plane] * ratio if c else unit.re
        z[c * plane] = select(x == 0, x, x * root * root)


cdef class FunctionJob(ElementwiseJob):
    cdef NumberFunction function
    cdef real signs[MAX_DIM]
    cdef bint left_some

    cdef void tile(self, Size start, Size count, Lanes* scratch) noexcept nogil:
        cdef Tile z = row_tile(scratch, self.walk.views[1].dim, count)
        cdef Size i, c
        move_run(&self.walk, 1, start, count, &z, False)
        for i in range(count, z.width * WIDTH):  # padding that has an inverse
            (<real*>scratch)[i] = 1
        for i in range(z.width):
            if self.function == NORM:
                z.data[i] = length_of(z.data + i, z.dim, z.width)
            elif self.function == CONJUGATE:
                for c in range(1, z.dim):
                    z.data[c * z.width + i] = -z.data[c * z.width + i]
            elif self.function == EXPONENTIAL:
                exponentiate(z.data + i, z.dim, z.width, self.signs)
            elif any_lane(invert(z.data + i, z.dim, z.width, self.signs)):
                self.left_some = True
        move_run(&self.walk, 0, start, count, &z, True)


def apply(str name, z, out, tuple signs):
    """Returns whether any inverse was left as NaN."""
    cdef FunctionJob job = FunctionJob.__new__(FunctionJob)
    cdef int c
    job.function = NUMBER_FUNCTIONS[name]
    for c in range(len(signs)):
        job.signs[c] = signs[c]
    plan_walk(&job.walk, (out, z), 1)
    cdef int dim = job.walk.views[1].dim
    job.cover(dim, 8 * dim + (50 if job.function == EXPONENTIAL else 10))
    return job.left_some
