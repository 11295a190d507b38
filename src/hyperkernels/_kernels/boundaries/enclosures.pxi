# Carries blocks of a grid through a network as first-order models, with a block in each lane.
#
# A unit's radius bounds the distance from the model to what the dense sweep computes at any pixel
# of the block, rounding included. A radius that is infinite or NaN stays so, and proves nothing.
# docs/proofs.md derives each bound.

cdef extern from *:
    # In units of VALUE_ROUNDING: applying a Jacobian to both directions, in up to 32 dimensions.
    const real APPLYING_ROUNDINGS "real(2)"
    # Normalising magnifies rounding by 1 / (1 - d), for a relative reach d. This holds it to 4.
    const real MOST_RELATIVE_REACH "real(0.75)"


cdef struct Enclosure:
    Tile centre
    Tile across  # the change from the centre to the block's right edge
    Tile down
    Lanes* radius  # one per unit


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


cdef inline Enclosure enclosure_at(Tile shape, Lanes* data) noexcept nogil:
    cdef Enclosure e
    e.centre = e.across = e.down = shape
    e.centre.data = data
    e.across.data = data + tile_size(&shape)
    e.down.data = data + 2 * tile_size(&shape)
    e.radius = data + 3 * tile_size(&shape)
    return e


cdef inline Spread spread_at(const Enclosure* e, const Lanes* centre, Size i) noexcept nogil:
    cdef Spread z
    cdef Lanes squares = 0, cross = 0, u, v
    cdef int c
    z.centre = centre + i
    z.across = e.across.data + i
    z.down = e.down.data + i
    z.plane = plane_size(&e.centre)
    z.dim = e.centre.dim
    z.radius = e.radius[i]
    for c in range(z.dim):
        u = z.across[c * z.plane]
        v = z.down[c * z.plane]
        squares = fma(u, u, fma(v, v, squares))
        cross = fma(u, v, cross)
    # The farthest point of a parallelogram is a corner.
    z.reach = SUM_MARGIN * (sqrt(fma(2, fabs(cross), squares)) + z.radius) + length_floor()
    return z


cdef inline Lanes size_of(const Spread* z) noexcept nogil:
    """The greatest length in the block."""
    return within_range(scaled_length(z.centre, z.dim, z.plane, 1) + z.reach)


cdef inline void surround(
    const Spread* z, Lift lift, Lanes widening, Surroundings* around
) noexcept nogil:
    cdef Lanes radius = z.radius + widening
    cdef Size n = z.plane
    cdef int c
    around.centre, around.plane, around.dim = z.centre, n, z.dim
    around.reach = z.reach + widening
    for c in range(z.dim):
        around.part_reaches[c] = fabs(z.across[c * n]) + fabs(z.down[c * n]) + radius
    if lift == HYPERBOLIC_LIFT:
        radius = ROOT_TWO_ABOVE * radius
        around.diagonal_reaches[0] = (
            fabs(z.across[0] + z.across[n]) + fabs(z.down[0] + z.down[n]) + radius
        )
        around.diagonal_reaches[1] = (
            fabs(z.across[0] - z.across[n]) + fabs(z.down[0] - z.down[n]) + radius
        )


cdef void enclose_product(
    const Layer* layer, const Gains* gains, Enclosure* x, Enclosure* y, Lanes* room
) noexcept nogil:
    """The model is mapped as it stands. Each input's radius and rounding pass through a gain."""
    cdef Size i, width = x.centre.width
    cdef Spread z
    multiply_layer(layer, &x.centre, &y.centre, layer.bias, room)
    multiply_layer(layer, &x.across, &y.across, NULL, room)
    multiply_layer(layer, &x.down, &y.down, NULL, room)
    for i in range(plane_size(&x.centre)):
        z = spread_at(x, x.centre.data, i)
        x.radius[i] = fma(gains.rounding, size_of(&z), z.radius)
    cdef Block k = block_of(
        layer.units, width, layer.inputs, layer.row_size * WIDTH, width * WIDTH,
        planes_at(y.radius, width * WIDTH, 0)
    )
    k.bias = gains.bias_rounding
    multiply_real(&k, <real*>gains.weights, <real*>x.radius)


cdef void enclose_normalization(Enclosure* e, Lanes* room) noexcept nogil:
    """With d the relative reach of the whole layer, 1/|z| is within d²/(1 - d) of its tangent."""
    cdef Size i, unit, at, width = e.centre.width, units = e.centre.units, n = units * width
    cdef Lanes* reaches = room + width
    cdef Lanes* lengths = reaches + n
    cdef Lanes factor, relative, leaning, excess
    # For a sum over the layer and 16 roundings more: in the centre, a pixel and two directions.
    cdef real rounding = (units * e.centre.dim + 16) * 2 * EPSILON
    cdef Spread z
    for i in range(n):
        z = spread_at(e, e.centre.data, i)
        reaches[i] = within_range(z.reach)
        lengths[i] = within_range(scaled_length(z.centre, z.dim, n, 1))
    normalize_tile(&e.centre, room)
    apply_normalization_slopes(e.centre.data, room, &e.across)
    apply_normalization_slopes(e.centre.data, room, &e.down)
    for i in range(width):
        factor = room[i] * (SUM_MARGIN + rounding)
        leaning = 0
        for unit in range(units):
            at = unit * width + i
            leaning = fma(lengths[at] * factor, e.radius[at] * factor, leaning)
        leaning = leaning * (1.0 / units)
        relative = scaled_length(reaches + i, units, width, factor) * (1 / math.sqrt(units))
        excess = select(
            relative < MOST_RELATIVE_REACH, relative * relative / (1 - relative), INFINITE
        )
        excess = excess + rounding / (1 - MOST_RELATIVE_REACH)
        for unit in range(units):
            at = unit * width + i
            e.radius[at] = times_above(
                factor,
                e.radius[at] + lengths[at] * (leaning + excess) + reaches[at] * (relative + excess)
            )


cdef void enclose_activation(const Layer* layer, Enclosure* e, Lanes* room) noexcept nogil:
    """Rounding enters as the accuracy promise states it: on the input, and on the value."""
    cdef const Activation* f = layer.f
    cdef Size unit, i, width = e.centre.width, n = plane_size(&e.centre)
    cdef Lanes* slopes = room + tile_size(&e.centre)
    cdef real shift, rounding = rounding_factor(&f.partition), anchor = largest_anchor(&f.partition)
    cdef Lanes drift, gain, stray, size
    cdef Spread z
    cdef Surroundings around
    copy(room, e.centre.data, tile_size(&e.centre))
    activate(f, &e.centre, slopes, layer.shifts)
    for unit in range(layer.units):
        shift = layer.shifts[unit] if layer.shifts else f.shift
        for i in range(unit * width, (unit + 1) * width):
            z = spread_at(e, room, i)
            drift = rounding * within_range(size_of(&z) + anchor)
            # Errors that grow with the curvature are what a wider block adds to the remainder.
            surround(&z, f.lift, SLOPE_ROUNDINGS * drift, &around)
            stray = activation_remainder(f, &around, e.centre.data + i, slopes + i, shift)
            gain = activation_gain(f, slopes + i, z.dim, n)
            size = fma(
                (SLOPE_ROUNDINGS + APPLYING_ROUNDINGS) * gain, z.reach,
                scaled_length(e.centre.data + i, z.dim, n, 1)
            )
            e.radius[i] = fma(
                REMAINDER_MARGIN + rounding, fma(gain, z.radius + drift, stray),
                fma(rounding, size, length_floor())
            )
    apply_slopes(f, slopes, &e.across, False)
    apply_slopes(f, slopes, &e.down, False)


cdef inline Size enclosure_size(const Net* net, Size width) noexcept nogil:
    return (3 * net.dim + 1) * net.widest * width


cdef inline Size enclosing_size(const Net* net, Size width) noexcept nogil:
    """Scratch for enclose_layers and a proof: two enclosures and room."""
    cdef Size room = max((2 * net.dim + AXIS_PLANE) * net.widest, 4 * net.readout.planes + 1)
    return 2 * enclosure_size(net, width) + room * width


cdef Enclosure enclose_layers(
    const Net* net, const Gains* gains, Enclosure x, Lanes* scratch
) noexcept nogil:
    """From the first layer's input, at the start of the scratch, to the outputs."""
    cdef Size width = x.centre.width
    cdef Lanes* spare = scratch + enclosure_size(net, width)
    cdef Lanes* room = spare + enclosure_size(net, width)
    cdef const Layer* layer
    cdef Enclosure y
    cdef int index
    for index in range(net.depth):
        layer = &net.layers[index]
        if layer.inputs:
            y = enclosure_at(tile_for(layer, NULL, width), spare)
            enclose_product(layer, &gains[index], &x, &y, room)
            spare = x.centre.data
            x = y
        if layer.normalize:
            enclose_normalization(&x, room)
        if not is_identity(layer.f):
            enclose_activation(layer, &x, room)
    return x
