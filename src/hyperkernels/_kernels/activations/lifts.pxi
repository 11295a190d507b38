# An activation is a real or complex function and a lift that carries it into an algebra.
#
# A tile's Jacobians ("slopes") are planes shaped like its own, in one of three forms:
#   diagonal  one plane per component
#   planar    the four entries of a 2 × 2 matrix, by rows
#   axial     those four, for the real part and the length along an axis; the ratio that scales
#             every direction across the axis; and the axis, a plane per component
#
# Uses:
#   activations/curves: Curve LEAKY PARTITIONED RELU by_sign trace
#   activations/gates: Partition
#   activations/holomorphic: map_holomorphic write_jacobian
#   activations/partitioned: map_partitioned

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


cdef struct Stretch:
    # Some numbers of a tile: `length` vectors of each component, and components `plane` apart.
    Lanes* data
    int dim
    Size length
    Size plane


cdef inline Stretch whole_tile(const Tile* tile) noexcept nogil:
    return Stretch(tile.data, tile.dim, plane_size(tile), plane_size(tile))


cdef inline bint is_diagonal(const Activation* f) noexcept nogil:
    return f.lift in (SPLIT_LIFT, ORTHANT_LIFT, AXIS_LIFT)


cdef inline bint is_planar(const Activation* f) noexcept nogil:
    return f.lift in (HYPERBOLIC_LIFT, DUAL_LIFT, COMPLEX_LIFT)


cdef inline bint suits(const Activation* f, int dim) noexcept nogil:
    if f.lift == AXIS_LIFT:
        return dim == 1
    return dim == 2 if is_planar(f) else dim > (f.lift == SLICE_LIFT)


cdef inline int slope_planes(const Activation* f, int dim) noexcept nogil:
    if is_diagonal(f):
        return dim
    return 4 if is_planar(f) else AXIS_PLANE + dim


cdef inline void map_complex(
    const Activation* f, Lanes* x, Lanes* y, Size n, Lanes* slopes, Size plane
) noexcept nogil:
    if f.curve.function == PARTITIONED:
        map_partitioned(&f.partition, x, y, n, slopes, plane)
    else:
        map_holomorphic(f.curve.function, x, y, n, slopes, plane)


cdef void lift_orthant(const Activation* f, Stretch numbers, Lanes* slopes) noexcept nogil:
    cdef Lanes* z = numbers.data
    cdef Size i, n = numbers.plane
    cdef int c
    cdef Lanes least, keep, x
    for i in range(numbers.length):
        least = z[i]
        for c in range(1, numbers.dim):
            x = z[c * n + i]
            least = select(is_nan(x), x, at_most(least, x))
        keep = by_sign(least, 0, 1)
        if f.strict:
            keep = select(least == 0, 0, keep)
        for c in range(numbers.dim):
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


cdef void activate_stretch(
    const Activation* f, Stretch z, Lanes* slopes, const real* shifts, Size shift_run
) noexcept nogil:
    """In place. `slopes` is optional, and so is `shifts`, which has one for each run of vectors."""
    cdef Size start = 0, n, i
    cdef Lanes spread[CHUNK]
    cdef int c
    if f.lift == SPLIT_LIFT and z.length == z.plane:
        trace(f.curve, z.data, z.dim * z.plane, slopes, NULL)
    elif f.lift == SPLIT_LIFT:
        for c in range(z.dim):
            start = c * z.plane
            trace(f.curve, z.data + start, z.length, slopes + start if slopes else NULL, NULL)
    elif f.lift == ORTHANT_LIFT:
        lift_orthant(f, z, slopes)
    elif f.lift == COMPLEX_LIFT:
        map_complex(f, z.data, z.data + z.plane, z.length, slopes, z.plane)
    else:
        if f.lift in (SLICE_LIFT, RADIAL_LIFT):
            fill(spread, CHUNK, f.shift)
        while start < z.length:
            n = min(<Size>CHUNK, z.length - start)
            if shifts:
                for i in range(n):
                    spread[i] = splat(shifts[(start + i) // shift_run])
            lift_chunk(
                f, z.data + start, z.dim, n, slopes + start if slopes else NULL, z.plane, spread
            )
            start += n


cdef inline void activate(const Activation* f, const Tile* z, Lanes* slopes) noexcept nogil:
    activate_stretch(f, whole_tile(z), slopes, NULL, 1)
