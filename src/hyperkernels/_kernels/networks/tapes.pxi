# A forward pass that records what the backward pass needs, and that backward pass.

cdef struct Record:
    # Where one layer's tiles lie on a tape, in vectors.
    const Scheme* backward  # weights and output gradients to input gradients
    Size output
    Size slopes
    Size normalized  # the normalised net inputs, then their factors
    Size gradient  # at the output and then, in place, at the net input
    Size shift_gradient


cdef struct Tape:
    # The layout of one tile's recording. The input comes first.
    const Net* net
    Record* records
    Size width
    Size size
    bint softens_steps  # a step passes the gradient on, with the slope of atan


cdef inline Size reserve(Tape* tape, Size planes) noexcept nogil:
    tape.size += planes * tape.width
    return tape.size - planes * tape.width


cdef int lay_out_tape(Tape* tape, Arena arena, const Net* net, list backward, Size width) except -1:
    cdef const Layer* layer
    cdef Record* r
    cdef int index
    tape.net = net
    tape.width = width
    tape.size = net.dim * net.layers.inputs * width
    tape.records = <Record*>arena.zeroed(net.depth, sizeof(Record))
    for index in range(net.depth):
        layer = &net.layers[index]
        r = &tape.records[index]
        r.backward = &(<Bilinear?>backward[index]).scheme
        r.output = reserve(tape, layer.dim * layer.units)
        r.gradient = reserve(tape, layer.dim * layer.units)
        if not is_identity(layer.f):
            r.slopes = reserve(tape, slope_planes(layer.f, layer.dim) * layer.units)
        if layer.normalize:
            r.normalized = reserve(tape, layer.dim * layer.units + 1)
        if layer.shifts:
            r.shift_gradient = reserve(tape, layer.units)
    return 0


cdef Tile record_forward(const Tape* tape, Lanes* data, Tile x, Lanes* room) noexcept nogil:
    cdef const Layer* layer
    cdef const Record* r
    cdef Tile y
    cdef Size i
    cdef int index
    for index in range(tape.net.depth):
        layer = &tape.net.layers[index]
        r = &tape.records[index]
        y = tile_for(layer, data + r.output, x.width)
        multiply_layer(layer, &x, &y, layer.bias, room)
        if layer.normalize:
            normalize_tile(&y, data + r.normalized + tile_size(&y))
            copy(data + r.normalized, y.data, tile_size(&y))
        if tape.softens_steps and layer.f.curve.function == STEP:
            for i in range(tile_size(&y)):
                data[r.slopes + i] = 1 / fma(y.data[i], y.data[i], 1)
            activate(layer.f, &y, NULL, NULL)
        elif not is_identity(layer.f):
            activate(layer.f, &y, data + r.slopes, layer.shifts)
        x = y
    return x


cdef inline Tile gradient_tile(const Tape* tape, Lanes* data, int index, Size width) noexcept nogil:
    return tile_for(&tape.net.layers[index], data + tape.records[index].gradient, width)


cdef void play_backward(
    const Tape* tape, Lanes* data, Size width, int lowest, Tile* at_input, Lanes* room
) noexcept nogil:
    """From the last layer's gradient down to layer `lowest`, and to the input if it is wanted."""
    cdef const Layer* layer
    cdef const Record* r
    cdef Tile g, below
    cdef Block k
    cdef Size i
    cdef int index
    for index in range(tape.net.depth - 1, lowest - 1, -1):
        layer = &tape.net.layers[index]
        r = &tape.records[index]
        g = gradient_tile(tape, data, index, width)
        if not is_identity(layer.f):
            apply_slopes(layer.f, data + r.slopes, &g, True)
        for i in range(plane_size(&g) if layer.shifts else 0):
            data[r.shift_gradient + i] = shift_gradient(
                data + r.slopes + i, g.data + i, g.dim, plane_size(&g)
            )
        if layer.normalize:
            apply_normalization_slopes(data + r.normalized, data + r.normalized + tile_size(&g), &g)
        if index == lowest and not at_input:
            return
        below = gradient_tile(tape, data, index - 1, width) if index else at_input[0]
        k = block_of(layer.inputs, width, layer.units, 1, width * WIDTH, planes_of(&below))
        k.a_depth_step = layer.row_size * WIDTH
        multiply_block(r.backward, weights_of(layer), factor_of(&g, room), &k)
