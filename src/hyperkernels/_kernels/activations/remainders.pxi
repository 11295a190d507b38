# How far an activation strays from its tangent near a point, for each lift. A lift or a function
# with no case here has an infinite remainder. docs/proofs.md derives each bound.
#
# Uses:
#   activations/curves: Bend Curve GEORGIOU PARTITIONED RELU TANH
#   activations/holomorphic: holomorphic_remainder
#   activations/lifts: AXIS_LIFT Activation COMPLEX_LIFT DUAL_LIFT HYPERBOLIC_LIFT ORTHANT_LIFT
#     RADIAL_LIFT RATIO_PLANE SLICE_LIFT SPLIT_LIFT is_diagonal is_planar
#   activations/margins: length_floor
#   activations/partition_bounds: partitioned_remainder

cdef struct Surroundings:
    # Where one vector of numbers may lie. Components are `plane` apart.
    const Lanes* centre
    Size plane
    int dim
    Lanes reach  # the farthest from the centre
    Lanes part_reaches[MAX_DIM]  # the same for each component
    Lanes diagonal_reaches[2]  # and, under HYPERBOLIC_LIFT, for x + y and x - y


cdef inline Lanes split_remainder(Curve f, const Surroundings* z) noexcept nogil:
    cdef Lanes total = 0, part
    cdef int c
    for c in range(z.dim):
        part = curve_remainder(f, z.centre[c * z.plane], z.part_reaches[c])
        total = fma(part, part, total)
    return sqrt(total)


cdef inline Lanes orthant_remainder(const Surroundings* z) noexcept nogil:
    """It is linear where all components stay positive, or one stays negative."""
    cdef Lanes lowest = INFINITE, highest = INFINITE
    cdef int c
    for c in range(z.dim):
        lowest = at_most(lowest, z.centre[c * z.plane] - z.part_reaches[c])
        highest = at_most(highest, z.centre[c * z.plane] + z.part_reaches[c])
    return select((lowest > 0) | (highest < 0), 0, INFINITE)


cdef inline Lanes hyperbolic_remainder(Curve f, const Surroundings* z) noexcept nogil:
    """It is split along x + y and x - y, where lengths are √2 times as great."""
    cdef Lanes x = z.centre[0], y = z.centre[z.plane]
    cdef Lanes plus_part = curve_remainder(f, x + y, z.diagonal_reaches[0])
    cdef Lanes minus_part = curve_remainder(f, x - y, z.diagonal_reaches[1])
    return sqrt(0.5 * squared_modulus(pair(plus_part, minus_part)))


cdef inline Lanes dual_remainder(Curve f, const Surroundings* z) noexcept nogil:
    """The remainder of f, y times that of f′, and the change of y times the change of f′."""
    cdef Lanes x = z.centre[0], reach = z.part_reaches[0]
    cdef Bend b = curve_bend(f, x, reach)
    cdef Lanes total = fma(fabs(z.centre[z.plane]), b.third, b.second) * reach * 0.5
    total = fma(b.second, z.part_reaches[1], total) * reach
    return select(fabs(x) > reach, total, INFINITE) if b.kink else total  # a kink becomes a jump


cdef inline Lanes complex_remainder(
    const Activation* f, Complex z, Complex value, Lanes reach
) noexcept nogil:
    if f.curve.function == PARTITIONED:
        return partitioned_remainder(&f.partition, z, value, reach, f.lift == AXIS_LIFT)
    return holomorphic_remainder(f.curve.function, z, reach)


cdef inline Lanes radial_remainder(Curve f, Lanes length, real shift, Lanes reach) noexcept nogil:
    """Along the axis. Unless the function takes length 0 to 0, the lift jumps there."""
    cdef Lanes along = curve_remainder(f, length + shift, reach)
    if f.function == RELU:
        return select(length > reach, along, INFINITE) if shift > 0 else along
    return along if f.function in (TANH, GEORGIOU) and shift == 0 else splat(INFINITE)


cdef inline Lanes axial_remainder(
    const Activation* f, const Surroundings* z, const Lanes* value, const Lanes* slopes, real shift
) noexcept nogil:
    """The remainder along the axis, plus what the bending of length and axis adds.

    With a = reach / length, the length leaves its tangent by reach min(a / 2, 2) at most, and the
    axis moves by min(2a, 2). What is proportional to the vector is linear, and adds nothing.
    """
    cdef Size n = z.plane
    cdef bint sliced = f.lift == SLICE_LIFT
    cdef Lanes length = length_of(z.centre + sliced * n, z.dim - sliced, n)
    cdef Lanes ratio = slopes[RATIO_PLANE * n], uneven = fabs(slopes[3 * n] - ratio)
    cdef Lanes angle = lesser_bound(z.reach / length, 4), along
    cdef Lanes by_length = uneven, by_axis = uneven
    if sliced:
        along = complex_remainder(
            f, pair(z.centre[0], length), pair(value[0], ratio * length), z.reach
        )
        by_length = uneven + fabs(slopes[n])
        by_axis = uneven + fabs(slopes[2 * n])
    else:
        along = radial_remainder(f.curve, length, shift, z.reach)
    return along + z.reach * fma(0.5 * angle, by_length, at_most(2 * angle, 2) * by_axis)


cdef inline Lanes activation_remainder(
    const Activation* f, const Surroundings* z, const Lanes* value, const Lanes* slopes, real shift
) noexcept nogil:
    """A bound on |f(z) - value - J (z - centre)|, given the value and slopes at the centre."""
    if f.lift == SLICE_LIFT or f.lift == RADIAL_LIFT:
        return axial_remainder(f, z, value, slopes, shift)
    if f.curve.function == GEORGIOU:  # its bound holds for lengths only
        return INFINITE
    if f.lift == SPLIT_LIFT:
        return split_remainder(f.curve, z)
    if f.lift == ORTHANT_LIFT:
        return orthant_remainder(z)
    if f.lift == HYPERBOLIC_LIFT:
        return hyperbolic_remainder(f.curve, z)
    if f.lift == DUAL_LIFT:
        return dual_remainder(f.curve, z)
    if f.lift == AXIS_LIFT:
        return complex_remainder(f, pair(z.centre[0], 0), pair(value[0], 0), z.reach)
    if f.lift == COMPLEX_LIFT:
        return complex_remainder(
            f, pair(z.centre[0], z.centre[z.plane]), pair(value[0], value[z.plane]), z.reach
        )
    return INFINITE


cdef inline Lanes planar_gain(const Lanes* j, Size n) noexcept nogil:
    """A 2 × 2 matrix is a rotation plus a reflection, and its norm is the sum of theirs."""
    cdef Lanes rotating = squared_modulus(pair(j[0] + j[3 * n], j[n] - j[2 * n]))
    cdef Lanes reflecting = squared_modulus(pair(j[0] - j[3 * n], j[n] + j[2 * n]))
    return 0.5 * (sqrt(rotating) + sqrt(reflecting)) + length_floor()


cdef inline Lanes activation_gain(
    const Activation* f, const Lanes* slopes, int dim, Size n
) noexcept nogil:
    """The largest factor by which the Jacobian stretches a vector."""
    if is_diagonal(f):
        return largest_part(slopes, dim, n)
    if is_planar(f):
        return planar_gain(slopes, n)
    if f.lift == SLICE_LIFT:
        return at_least(planar_gain(slopes, n), fabs(slopes[RATIO_PLANE * n]))
    if f.lift == RADIAL_LIFT:
        return at_least(fabs(slopes[3 * n]), fabs(slopes[RATIO_PLANE * n]))
    return INFINITE
