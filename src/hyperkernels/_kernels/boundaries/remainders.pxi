# How far an activation strays from its tangent over a block, for each lift.

cdef struct Spread:
    # One vector of numbers over a block: centre + s across + t down + e, for s and t in [-1, 1]
    # and |e| <= radius. Components are `plane` apart.
    const Lanes* centre
    const Lanes* across
    const Lanes* down
    Size plane
    int dim
    Lanes radius
    Lanes reach  # the farthest from the centre


cdef inline real length_floor() noexcept nogil:
    """Covers whatever a sum of squares loses to underflow."""
    return 1e-18 if SINGLE else 1e-150


cdef inline Lanes part_reach(const Spread* z, int c) noexcept nogil:
    return fabs(z.across[c * z.plane]) + fabs(z.down[c * z.plane]) + z.radius


cdef inline Lanes split_remainder(Curve f, const Spread* z) noexcept nogil:
    cdef Lanes total = 0, part
    cdef int c
    for c in range(z.dim):
        part = curve_remainder(f, z.centre[c * z.plane], part_reach(z, c))
        total = fma(part, part, total)
    return sqrt(total)


cdef inline Lanes orthant_remainder(const Spread* z) noexcept nogil:
    cdef Lanes lowest = INFINITE, highest = INFINITE
    cdef int c
    for c in range(z.dim):
        lowest = at_most(lowest, z.centre[c * z.plane] - part_reach(z, c))
        highest = at_most(highest, z.centre[c * z.plane] + part_reach(z, c))
    return select((lowest > 0) | (highest < 0), 0, INFINITE)


cdef inline Lanes hyperbolic_remainder(Curve f, const Spread* z) noexcept nogil:
    cdef Lanes total = 0, part, sign
    cdef int side
    for side in range(2):
        sign = -1 if side else 1
        part = fabs(fma(sign, z.across[z.plane], z.across[0])) + 1.42 * z.radius
        part = part + fabs(fma(sign, z.down[z.plane], z.down[0]))
        part = curve_remainder(f, fma(sign, z.centre[z.plane], z.centre[0]), part)
        total = fma(part, part, total)
    return sqrt(0.5 * total)


cdef inline Lanes dual_remainder(Curve f, const Spread* z) noexcept nogil:
    cdef Lanes x = z.centre[0], reach = part_reach(z, 0)
    cdef Bend b = curve_bend(f, x, reach)
    cdef Lanes total = fma(fabs(z.centre[z.plane]), b.third, b.second) * 0.5 * reach
    total = fma(b.second, part_reach(z, 1), total) * reach
    return select(fabs(x) > reach, total, INFINITE) if b.kink else total  # a kink becomes a jump


cdef inline Lanes complex_remainder(
    const Activation* f, Complex z, Complex value, Lanes reach
) noexcept nogil:
    if f.curve.function == PARTITIONED:
        return partitioned_remainder(&f.partition, z, value, reach, f.lift == AXIS_LIFT)
    return holomorphic_remainder(f.curve.function, z, reach)


cdef inline Lanes axial_remainder(
    const Activation* f, const Spread* z, const Lanes* value, const Lanes* slopes, real shift
) noexcept nogil:
    """The remainder along the axis, plus what the bending of length and axis adds."""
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
        along = curve_remainder(f.curve, length + shift, z.reach)
        if shift > 0:
            along = select(length > z.reach, along, INFINITE)
    return along + z.reach * fma(0.5 * angle, by_length, at_most(2 * angle, 2) * by_axis)


cdef inline Lanes activation_remainder(
    const Activation* f, const Spread* z, const Lanes* value, const Lanes* slopes, real shift
) noexcept nogil:
    """A bound on |f(z) - value - J (z - centre)|, given the value and slopes at the centre."""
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
    return axial_remainder(f, z, value, slopes, shift)


cdef inline Lanes planar_gain(const Lanes* j, Size n) noexcept nogil:
    cdef Lanes rotating = squared_modulus(pair(j[0] + j[3 * n], j[n] - j[2 * n]))
    cdef Lanes reflecting = squared_modulus(pair(j[0] - j[3 * n], j[n] + j[2 * n]))
    return 0.5 * (sqrt(rotating) + sqrt(reflecting)) + length_floor()


cdef inline Lanes activation_gain(
    const Activation* f, const Lanes* slopes, int dim, Size n
) noexcept nogil:
    """The largest factor by which the Jacobian stretches a vector."""
    if f.lift <= AXIS_LIFT:
        return largest_part(slopes, dim, n)
    if f.lift <= COMPLEX_LIFT:
        return planar_gain(slopes, n)
    return at_least(
        planar_gain(slopes, n) if f.lift == SLICE_LIFT else fabs(slopes[3 * n]),
        fabs(slopes[RATIO_PLANE * n]),
    )
