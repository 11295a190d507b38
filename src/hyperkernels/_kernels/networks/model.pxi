# A network packed for the kernels, and its forward pass on a tile.

cdef struct Net:
    int depth
    Layer* layers
    Readout readout
    Size widest  # the most units in the input or any layer
    int dim
    double cycles  # a rough cost for one vector of samples


cdef inline Size pass_size(const Net* net, Size width) noexcept nogil:
    """Scratch for run_layers and a readout: two tiles, a plane, and room for scores."""
    return width * (
        (2 * net.dim + 1) * net.widest + net.readout.planes + score_count(&net.readout) + 1
    )


cdef inline Lanes* readout_room(const Net* net, Lanes* scratch, Size width) noexcept nogil:
    return scratch + 2 * net.dim * net.widest * width


cdef Size tile_width(const Net* net) noexcept nogil:
    """As many vectors of samples as fit the first-level cache; more, to reuse large weights."""
    cdef Size fitting = 28000 // ((2 * net.dim + 1) * net.widest * sizeof(Lanes))
    if net.cycles > 100000:
        return 2 * BLOCK_VECTORS
    return max(<Size>BLOCK_VECTORS, min(fitting // BLOCK_VECTORS * BLOCK_VECTORS, 48))


cdef Tile run_layers(const Net* net, Tile x, Lanes* scratch) noexcept nogil:
    """From x, at the start of the scratch, to the outputs."""
    cdef Lanes* spare = scratch + net.dim * net.widest * x.width
    cdef Lanes* room = readout_room(net, scratch, x.width)
    cdef const Layer* layer
    cdef Tile y
    cdef int index
    for index in range(net.depth):
        layer = &net.layers[index]
        if layer.inputs:
            y = tile_for(layer, spare, x.width)
            multiply_layer(layer, &x, &y, layer.bias, room)
            spare = x.data
            x = y
        if layer.normalize:
            normalize_tile(&x, NULL)
        activate(layer.f, &x, NULL, layer.shifts)
    return x


cdef class Model(Arena):
    """Layers are (scheme, weight, bias, activator, shifts, normalize, idempotent, has_bias).

    A layer with no scheme and no weight takes its net input as given. The readout is optional:
    (kind, planes of evidence, constants, owners).
    """

    cdef Net net
    cdef object sources  # keeps the schemes, activators and constants alive

    def __init__(self, list layers, tuple readout=None):
        cdef Net* net = &self.net
        cdef int index
        self.sources = (layers, readout)
        net.depth = len(layers)
        net.layers = <Layer*>self.zeroed(net.depth, sizeof(Layer))
        for index in range(net.depth):
            self.pack(&net.layers[index], layers[index])
            net.dim = net.layers[index].dim
            net.widest = max(net.widest, net.layers[index].inputs, net.layers[index].units)
            net.cycles += layer_cycles(&net.layers[index])
        if readout is not None:
            net.readout.kind, net.readout.planes, constants, owners = readout
            net.readout.constants = <const real*>data_or_null(constants)
            net.readout.owners = <const int*>data_or_null(owners)
            net.cycles += 2 * net.readout.planes

    cdef int pack(self, Layer* layer, tuple source) except -1:
        cdef Bilinear scheme
        cdef Activator f
        cdef cnp.ndarray weight, bias
        scheme, weight, bias, f, shifts, layer.normalize, layer.idempotent, layer.has_bias = source
        layer.f = &f.f
        layer.units = cnp.PyArray_DIM(bias, 0)
        layer.dim = cnp.PyArray_DIM(bias, 1)
        layer.bias = self.packed_row(bias, layer.units)
        if layer.idempotent:
            to_idempotent(layer.bias, layer.units)
        if shifts is not None:
            require_shape("activation_bias", shifts, (layer.units, 1))
            layer.shifts = self.packed_row(shifts, layer.units)
        if scheme is None:
            return 0
        layer.scheme = &scheme.scheme
        layer.inputs = cnp.PyArray_DIM(weight, 1)
        require_shape("weight", weight, (layer.units, layer.inputs, layer.scheme.left.dim))
        layer.row_size = padded_row(layer.inputs)
        cdef Size plane = layer.units * layer.row_size, row, rows
        cdef Size strip = min(layer.units, 1 + 256 // layer.row_size), size = strip * layer.row_size
        cdef View weights = matrix_view(weight)
        layer.weights = self.vectors(layer.scheme.left.rows * plane + weights.dim * size)
        cdef Lanes* parts = layer.weights + layer.scheme.left.rows * plane
        fill(parts, weights.dim * size, 0)
        for row in range(0, layer.units, strip):
            rows = min(strip, layer.units - row)
            gather(
                moved(weights, row, 0), planes_at(parts, layer.row_size * WIDTH, size * WIDTH),
                rows, layer.inputs, NULL
            )
            mix_all(
                &layer.scheme.left, parts, size, rows * layer.row_size,
                layer.weights + row * layer.row_size, plane
            )
        return 0

    cdef real* packed_row(self, cnp.ndarray numbers, Size count) except NULL:
        cdef View v = matrix_view(numbers)
        cdef real* packed = <real*>self.allocate(v.dim * count, sizeof(real))
        gather(v, planes_at(packed, 0, count), 1, count, NULL)
        return packed


cdef int require_shape(str name, array, tuple shape) except -1:
    if array.shape != shape:
        raise ValueError(f"a layer's {name} must have parts of shape {shape}, got {array.shape}")
    return 0


cdef inline void* data_or_null(cnp.ndarray array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(array)


cdef inline void load_samples(
    View samples, Size start, Size count, const int64_t* order, Tile* x
) noexcept nogil:
    """Rows of a (samples, units) matrix. Real samples fill the first component."""
    samples = transposed(samples)
    load_block(samples if order else moved(samples, 0, start), planes_of(x), x.units, count, order)
    fill(x.data + samples.dim * plane_size(x), (x.dim - samples.dim) * plane_size(x), 0)


cdef inline void store_samples(View samples, Size start, Size count, const Tile* y) noexcept nogil:
    store_block(moved(transposed(samples), 0, start), planes_of(y), y.units, count)


cdef inline Tile input_tile(const Net* net, Lanes* data, Size count) noexcept nogil:
    cdef const Layer* first = net.layers
    cdef Tile x = tile_for(first, data, ceil_div(count, WIDTH))
    if first.inputs:
        x.units = first.inputs
        x.dim = first.scheme.right.dim
    return x
