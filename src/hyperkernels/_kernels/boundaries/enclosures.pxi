# Carries blocks of a grid through a network as first-order models, with a block in each lane.
#
# A unit's radius bounds the distance from the model to what the dense sweep computes at any pixel
# of the block, rounding included. A radius that is infinite or NaN stays so, and proves nothing.

cdef struct Enclosure:
    Tile centre
    Tile across  # the change from the centre to the block's right edge
    Tile down
    Lanes* radius  # one per unit


cdef struct Gains:
    # For one layer: how much each weight stretches a radius, and the rounding that it adds.
    Lanes* weights  # [unit][inputs]
    real* bias_rounding
    real rounding  # per unit of an input's size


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
    z.reach = 1.001 * sqrt(fma(2, fabs(cross), squares)) + z.radius + length_floor()
    return z


cdef inline Lanes size_of(const Spread* z) noexcept nogil:
    """The greatest length in the block; infinite long before a product of it could overflow."""
    cdef Lanes size = scaled_length(z.centre, z.dim, z.plane, 1) + z.reach
    return select(size < 1 / length_floor(), size, INFINITE)


cdef inline Lanes weight_gain(
    const Scheme* s, const Lanes* rows, Size plane, Lanes* matrix, Lanes* magnitude
) noexcept nogil:
    """A bound on the norm of each weight's real matrix L, by the row sums of |LᵀL|."""
    cdef int dim = s.dim, k, e, i, j
    cdef const Term* t
    cdef Lanes w, most = 0, total, dot
    cdef real length
    cdef Lanes* sizes = matrix + dim * dim
    fill(matrix, dim * dim + dim, 0)
    for k in range(term_count(s)):
        t = &s.terms[k]
        w = t.factor * rows[t.left * plane]
        length = 0
        for e in range(s.right.starts[t.right], s.right.starts[t.right + 1]):
            j = t.part * dim + s.right.parts[e]
            matrix[j] = fma(w, s.right.factors[e], matrix[j])
            length += s.right.factors[e] * s.right.factors[e]
        sizes[t.part] = fma(fabs(w), math.sqrt(length), sizes[t.part])
    for i in range(dim):
        total = 0
        for j in range(dim):
            dot = 0
            for k in range(dim):
                dot = fma(matrix[k * dim + i], matrix[k * dim + j], dot)
            total = total + fabs(dot)
        most = at_least(total, most)
    magnitude[0] = scaled_length(sizes, dim, 1, 1)
    return at_least(sqrt(most), magnitude[0] * (1.0 / 16)) + length_floor()


cdef int measure_gains(Gains* gains, Arena arena, const Layer* layer) except -1:
    cdef const Scheme* s = layer.scheme
    cdef Size i, plane = layer.units * layer.row_size
    cdef Lanes* matrix = arena.vectors(s.dim * (s.dim + 1))
    cdef Lanes magnitude, worst = 1
    cdef real additions = 2 + s.dim + ceil_div(term_count(s), s.dim) * 2, most = 0
    cdef int c
    gains.weights = arena.vectors(plane)
    gains.bias_rounding = <real*>arena.zeroed(layer.units, sizeof(real))
    for i in range(plane):
        gains.weights[i] = weight_gain(s, layer.weights + i, plane, matrix, &magnitude)
        worst = at_least(worst, magnitude / gains.weights[i])
        gains.weights[i] = gains.weights[i] * (1.001 + layer.inputs * EPSILON)
    for i in range(WIDTH):
        most = max(most, (<real*>&worst)[i])
    # Half an ε per operation, at the centre and at a pixel, and a little for the two directions.
    gains.rounding = 1.25 * (layer.inputs + additions) * EPSILON * most
    for c in range(layer.dim):
        for i in range(layer.units):
            gains.bias_rounding[i] += additions * EPSILON * math.fabs(
                layer.bias[c * layer.units + i]
            )
    return 0


cdef void enclose_product(
    const Layer* layer, const Gains* gains, Enclosure* x, Enclosure* y, Lanes* room
) noexcept nogil:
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
    # With d the relative reach of the whole layer, 1/|z| is within d²/(1 - d) of its tangent.
    cdef Size i, unit, at, width = e.centre.width, units = e.centre.units, n = units * width
    cdef Lanes* reaches = room + width
    cdef Lanes* lengths = reaches + n
    cdef Lanes factor, relative, leaning, excess
    cdef real rounding = (units * e.centre.dim + 16) * 2 * EPSILON
    cdef Spread z
    for i in range(n):
        z = spread_at(e, e.centre.data, i)
        reaches[i] = z.reach
        lengths[i] = size_of(&z) - z.reach
    normalize_tile(&e.centre, room)
    apply_normalization_slopes(e.centre.data, room, &e.across)
    apply_normalization_slopes(e.centre.data, room, &e.down)
    for i in range(width):
        factor = room[i] * (1.001 + rounding)
        leaning = 0
        for unit in range(units):
            at = unit * width + i
            leaning = fma(lengths[at] * factor, e.radius[at] * factor, leaning)
        leaning = leaning * (1.0 / units)
        relative = scaled_length(reaches + i, units, width, factor) * (1 / math.sqrt(units))
        excess = select(relative < 0.75, relative * relative / (1 - relative), INFINITE)
        excess = excess + 4 * rounding
        for unit in range(units):
            at = unit * width + i
            e.radius[at] = factor * (
                e.radius[at] + lengths[at] * (leaning + excess) + reaches[at] * (relative + excess)
            )


cdef void enclose_activation(const Layer* layer, Enclosure* e, Lanes* room) noexcept nogil:
    """Rounding enters as the accuracy promise states it: on the input, and on the value."""
    cdef const Activation* f = layer.f
    cdef Size unit, i, width = e.centre.width, n = plane_size(&e.centre)
    cdef Lanes* slopes = room + tile_size(&e.centre)
    cdef real shift, rounding = rounding_factor(&f.partition)
    cdef Lanes slack, gain, stray
    cdef Spread z
    copy(room, e.centre.data, tile_size(&e.centre))
    activate(f, &e.centre, slopes, layer.shifts)
    for unit in range(layer.units):
        shift = layer.shifts[unit] if layer.shifts else f.shift
        for i in range(unit * width, (unit + 1) * width):
            z = spread_at(e, room, i)
            slack = rounding * (size_of(&z) + largest_break(f))
            z.radius = z.radius + slack
            z.reach = z.reach + slack
            stray = activation_remainder(f, &z, e.centre.data + i, slopes + i, shift)
            gain = activation_gain(f, slopes + i, z.dim, n)
            slack = fma(4 * gain, z.reach, scaled_length(e.centre.data + i, z.dim, n, 1))
            e.radius[i] = 1.01 * fma(gain, z.radius, stray) + fma(rounding, slack, length_floor())
    apply_slopes(f, slopes, &e.across, False)
    apply_slopes(f, slopes, &e.down, False)


cdef inline real largest_break(const Activation* f) noexcept nogil:
    cdef const Partition* p = &f.partition
    return max(math.fabs(p.breaks[0]), math.fabs(p.breaks[p.count - 2])) if p.count else 0


cdef inline Size enclosure_size(const Net* net, Size width) noexcept nogil:
    return (3 * net.dim + 1) * net.widest * width


cdef inline Size enclosing_size(const Net* net, Size width) noexcept nogil:
    """Scratch for enclose_layers and a proof: two enclosures and room."""
    cdef Size room = max((2 * net.dim + AXIS_PLANE) * net.widest, 4 * net.readout.planes + 1)
    return 2 * enclosure_size(net, width) + room * width


cdef Enclosure enclose_layers(
    const Net* net, const Gains* gains, Enclosure x, Lanes* scratch
) noexcept nogil:
    """From the first layer's net input, at the start of the scratch, to the outputs."""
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


def enclose(Model model, cnp.ndarray given, cnp.ndarray out):
    """Carry (blocks, 3 dim + 1, units) models of the first net input to the outputs, for tests.

    The middle axis holds the components of the centre, `across` and `down`, then the radius.
    """
    cdef Arena arena = Arena()
    cdef const Net* net = &model.net
    cdef Size count = cnp.PyArray_DIM(given, 0), width = ceil_div(count, WIDTH)
    cdef Lanes* scratch = arena.vectors(enclosing_size(net, width))
    cdef Enclosure e = enclosure_at(tile_for(net.layers, NULL, width), scratch)
    e.centre.dim = 3 * net.dim + 1
    load_samples(matrix_view(given.swapaxes(1, 2)), 0, count, NULL, &e.centre)
    e.centre.dim = net.dim
    e = enclose_layers(net, gains_of(net, arena), e, scratch)
    e.centre.dim = 3 * net.dim + 1
    store_samples(matrix_view(out.swapaxes(1, 2)), 0, count, &e.centre)


cdef Gains* gains_of(const Net* net, Arena arena) except NULL:
    cdef Gains* gains = <Gains*>arena.zeroed(net.depth, sizeof(Gains))
    cdef int index
    for index in range(net.depth):
        if net.layers[index].inputs:
            measure_gains(&gains[index], arena, &net.layers[index])
    return gains
