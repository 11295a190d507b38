# An activation is a real or complex function and a lift that carries it into an algebra.
#
# A tile's Jacobians ("slopes") are planes shaped like its own, in one of three forms:
#   diagonal  one plane per component
#   planar    the four entries of a 2 × 2 matrix, by rows
#   axial     those four, for the real part and the length along an axis; the ratio that scales
#             every direction across the axis; and the axis, a plane per component

cpdef enum Lift:
    SPLIT_LIFT
    ORTHANT_LIFT  # zrelu
    AXIS_LIFT  # a complex function on the real axis
    HYPERBOLIC_LIFT
    DUAL_LIFT
    COMPLEX_LIFT
    SLICE_LIFT  # a complex function in the plane of 1 and the vector part
    RADIAL_LIFT  # a real function of the length


cdef enum:
    RATIO_PLANE = 4
    AXIS_PLANE = 5


cdef struct Activation:
    Lift lift
    Curve curve
    real shift  # added to the length under RADIAL_LIFT
    bint strict  # whether ORTHANT_LIFT leaves out the faces
    Partition partition


cdef inline bint is_identity(const Activation* f) noexcept nogil:
    return f.lift == SPLIT_LIFT and f.curve.function == IDENTITY


cdef inline int slope_planes(const Activation* f, int dim) noexcept nogil:
    if f.lift <= AXIS_LIFT:
        return dim
    return 4 if f.lift <= COMPLEX_LIFT else AXIS_PLANE + dim


cdef inline void map_complex(
    const Activation* f, Lanes* x, Lanes* y, Size n, Lanes* slopes, Size plane
) noexcept nogil:
    if f.curve.function == PARTITIONED:
        map_partitioned(&f.partition, x, y, n, slopes, plane)
    else:
        map_holomorphic(f.curve.function, x, y, n, slopes, plane)


cdef void lift_orthant(
    const Activation* f, Lanes* z, int dim, Size n, Lanes* slopes
) noexcept nogil:
    cdef Size i
    cdef int c
    cdef Lanes least, keep, x
    for i in range(n):
        least = z[i]
        for c in range(1, dim):
            x = z[c * n + i]
            least = select(is_nan(x), x, at_most(least, x))
        keep = by_sign(least, 0, 1)
        if f.strict:
            keep = select(least == 0, 0, keep)
        for c in range(dim):
            z[c * n + i] = select(keep == 1, z[c * n + i], keep)
            if slopes:
                slopes[c * n + i] = keep


cdef void lift_axis(const Activation* f, Lanes* x, Size n, Lanes* slopes) noexcept nogil:
    cdef Lanes y[CHUNK]
    cdef Lanes planar[4 * CHUNK]
    fill(y, n, 0)
    map_complex(f, x, y, n, &planar[0] if slopes else NULL, CHUNK)
    if slopes:
        copy(slopes, planar, n)


cdef inline real idempotent_scale(Curve f) noexcept nogil:
    # x ± y can overflow; a homogeneous function can take their halves instead.
    return 0.5 if f.function == LEAKY or f.function == RELU else 1


cdef void lift_hyperbolic(Curve f, Lanes* z, Size n, Lanes* slopes, Size plane) noexcept nogil:
    cdef Lanes ends[2 * CHUNK]
    cdef Lanes rates[2 * CHUNK]
    cdef Lanes before = idempotent_scale(f), after = 0.5 / before, p, m
    cdef Size i
    for i in range(n):
        p = before * z[i]
        ends[i] = fma(before, z[plane + i], p)
        ends[n + i] = fnma(before, z[plane + i], p)
    trace(f, ends, 2 * n, &rates[0] if slopes else NULL, NULL)
    for i in range(n):
        p = after * ends[i]
        z[i] = fma(after, ends[n + i], p)
        z[plane + i] = fnma(after, ends[n + i], p)
    if slopes:
        for i in range(n):
            p = 0.5 * (rates[i] + rates[n + i])
            m = 0.5 * (rates[i] - rates[n + i])
            write_jacobian(slopes + i, plane, pair(p, m), pair(m, p))


cdef void lift_dual(Curve f, Lanes* z, Size n, Lanes* slopes, Size plane) noexcept nogil:
    cdef Lanes rates[CHUNK]
    cdef Lanes seconds[CHUNK]
    cdef Size i
    trace(f, z, n, rates, seconds)
    for i in range(n):
        z[plane + i] = z[plane + i] * rates[i]
        if slopes:
            write_jacobian(
                slopes + i, plane, pair(rates[i], z[plane + i] * seconds[i]), pair(0, rates[i])
            )


cdef inline Lanes largest_part(const Lanes* z, int parts, Size plane) noexcept nogil:
    cdef Lanes size = fabs(z[0])
    cdef int c
    for c in range(1, parts):
        size = at_least(size, fabs(z[c * plane]))
    return size


cdef inline Lanes scaled_length(const Lanes* z, int parts, Size plane, Lanes scale) noexcept nogil:
    cdef Lanes total = 0, x
    cdef int c
    for c in range(parts):
        x = z[c * plane] * scale
        total = fma(x, x, total)
    return sqrt(total)


cdef inline Lanes length_of(const Lanes* z, int parts, Size plane) noexcept nogil:
    cdef Lanes size = at_most(largest_part(z, parts, plane), LARGEST)
    return scaled_length(z, parts, plane, unit_scale(size)) * 0.5 * leading_power(size)


cdef inline Lanes to_axis(Lanes* z, int parts, Size plane) noexcept nogil:
    """Replace a vector by its direction, or 0, and return its length."""
    cdef Lanes size = largest_part(z, parts, plane), scale = unit_scale(size)
    cdef Lanes length = scaled_length(z, parts, plane, scale)
    cdef Lanes inverse = select(length == 0, 0, 1 / length)
    cdef int c
    if parts == 1:
        z[0] = select(size > 0, copysign(1, z[0]), z[0])
        return size
    for c in range(parts):
        z[c * plane] = z[c * plane] * scale * inverse
    return length * 0.5 * leading_power(size)


cdef inline void lift_axial(
    const Activation* f, Lanes* z, int parts, Size n, Lanes* slopes, Size plane, const Lanes* shifts
) noexcept nogil:
    """Change the length of the last `parts` components and, for a slice, the real part."""
    cdef Lanes lengths[CHUNK]
    cdef Lanes results[CHUNK]
    cdef Lanes negligible[CHUNK]  # lengths up to this count as 0
    cdef bint sliced = f.lift == SLICE_LIFT
    cdef Lanes* vector = z + sliced * plane
    cdef Lanes axis, ratio
    cdef Size i
    cdef int c
    for i in range(n):
        lengths[i] = to_axis(vector + i, parts, plane)
        if sliced and f.curve.function != PARTITIONED:
            lengths[i] = at_most(lengths[i], LARGEST)
        results[i] = lengths[i] + shifts[i]
        negligible[i] = fabs(z[i]) * splat(sliced * EPSILON * EPSILON)
    if sliced:
        map_complex(f, z, results, n, slopes, plane)
    else:
        trace(f.curve, results, n, slopes + 3 * plane if slopes else NULL, NULL)
    for i in range(n):
        if slopes:
            # Where the length or its image has no digits left, the slope is the ratio's limit.
            ratio = select(
                (lengths[i] <= negligible[i]) | (lengths[i] > LARGEST)
                | ((fabs(results[i]) < SMALLEST) & (lengths[i] < 2.0**-10) & (shifts[i] == 0)),
                slopes[3 * plane + i], results[i] / lengths[i]
            )
            slopes[RATIO_PLANE * plane + i] = ratio
            for c in range(parts):
                slopes[(AXIS_PLANE + sliced + c) * plane + i] = vector[c * plane + i]
        for c in range(parts):
            axis = vector[c * plane + i]
            vector[c * plane + i] = select((axis == 0) & ~is_nan(results[i]), 0, axis * results[i])


cdef void lift_chunk(
    const Activation* f, Lanes* z, int dim, Size n, Lanes* slopes, Size plane, const Lanes* shifts
) noexcept nogil:
    cdef int parts = dim - (f.lift == SLICE_LIFT)
    if f.lift == AXIS_LIFT:
        lift_axis(f, z, n, slopes)
    elif f.lift == HYPERBOLIC_LIFT:
        lift_hyperbolic(f.curve, z, n, slopes, plane)
    elif f.lift == DUAL_LIFT:
        lift_dual(f.curve, z, n, slopes, plane)
    elif parts == 2:
        lift_axial(f, z, 2, n, slopes, plane, shifts)
    elif parts == 3:
        lift_axial(f, z, 3, n, slopes, plane, shifts)
    else:
        lift_axial(f, z, parts, n, slopes, plane, shifts)


cdef void activate(const Activation* f, Tile* z, Lanes* slopes, const real* shifts) noexcept nogil:
    """In place. `slopes` is optional, and so is `shifts`, which replaces f.shift unit by unit."""
    cdef Size plane = plane_size(z), start = 0, n, i
    cdef Lanes spread[CHUNK]
    if f.lift == SPLIT_LIFT:
        trace(f.curve, z.data, z.dim * plane, slopes, NULL)
    elif f.lift == ORTHANT_LIFT:
        lift_orthant(f, z.data, z.dim, plane, slopes)
    elif f.lift == COMPLEX_LIFT:
        map_complex(f, z.data, z.data + plane, plane, slopes, plane)
    else:
        fill(spread, CHUNK if f.lift >= SLICE_LIFT else 0, f.shift)
        while start < plane:
            n = min(<Size>CHUNK, plane - start)
            for i in range(n if shifts else 0):
                spread[i] = splat(shifts[(start + i) // z.width])
            lift_chunk(
                f, z.data + start, z.dim, n, slopes + start if slopes else NULL, plane, spread
            )
            start += n
