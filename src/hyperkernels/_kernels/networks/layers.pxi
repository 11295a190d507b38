# One layer on one tile: product and bias, normalisation, activation.

cdef struct Layer:
    Size inputs  # 0 for a layer whose net input is made elsewhere
    Size units
    int dim
    const Scheme* scheme
    Lanes* weights  # the scheme's left rows, as [row][unit][inputs]
    Size row_size  # vectors in one unit's inputs
    real* bias  # [component][unit]
    const Activation* f
    real* shifts  # modReLU's bias per unit, optional
    bint has_bias
    bint normalize
    bint idempotent  # its hyperbolic net input is held as x + y and x - y


cdef inline void to_idempotent(real* numbers, Size count) noexcept nogil:
    """This matrix is symmetric, so it also takes a gradient back."""
    cdef Size i
    for i in range(count):
        numbers[i], numbers[count + i] = (
            numbers[i] + numbers[count + i], numbers[i] - numbers[count + i]
        )


cdef inline Tile tile_for(const Layer* layer, Lanes* data, Size width) noexcept nogil:
    cdef Tile tile
    tile.data = data
    tile.dim = layer.dim
    tile.units = layer.units
    tile.width = width
    return tile


cdef inline Size tile_size(const Tile* tile) noexcept nogil:
    return tile.dim * plane_size(tile)


cdef inline Size padded_row(Size inputs) noexcept nogil:
    """Vectors for a row of weights. Long rows avoid strides that would share a few cache sets."""
    cdef Size size = ceil_div(inputs, WIDTH), line = 64 // sizeof(Lanes)
    return size + line if size % (8 * line) == 0 and size else size


cdef inline Factor weights_of(const Layer* layer) noexcept nogil:
    return factor_at(layer.weights, layer.units * layer.row_size, 0, NULL)


cdef inline Factor factor_of(const Tile* tile, Lanes* room) noexcept nogil:
    return factor_at(tile.data, plane_size(tile), plane_size(tile), room)


cdef void multiply_layer(
    const Layer* layer, const Tile* x, Tile* y, const real* bias, Lanes* room
) noexcept nogil:
    cdef Block k = block_of(
        layer.units, x.width, layer.inputs, layer.row_size * WIDTH, x.width * WIDTH, planes_of(y)
    )
    k.bias = bias
    multiply_block(layer.scheme, weights_of(layer), factor_of(x, room), &k)


cdef void normalize_tile(Tile* z, Lanes* factors) noexcept nogil:
    """Divide each sample by √(its mean squared length + 1e-6), and keep the factors if asked."""
    cdef Size i, k, width = z.width, count = z.dim * z.units
    cdef Lanes scale, total, x
    for i in range(width):
        scale = unit_scale(at_least(largest_part(z.data + i, count, width), 1))
        total = 0
        for k in range(count):
            x = z.data[k * width + i] * scale
            total = fma(x, x, total)
        x = 1 / sqrt(fma(total, 1.0 / z.units, 1e-6 * scale * scale))
        for k in range(count):
            z.data[k * width + i] = z.data[k * width + i] * scale * x
        if factors:
            factors[i] = scale * x


cdef void apply_normalization_slopes(
    const Lanes* normalized, const Lanes* factors, Tile* v
) noexcept nogil:
    """Replace v by J v. This Jacobian is symmetric, so it serves both directions."""
    cdef Size i, k, width = v.width, count = v.dim * v.units
    cdef Lanes along
    for i in range(width):
        along = 0
        for k in range(count):
            along = fma(normalized[k * width + i], v.data[k * width + i], along)
        along = along * (1.0 / v.units)
        for k in range(count):
            v.data[k * width + i] = factors[i] * fnma(
                normalized[k * width + i], along, v.data[k * width + i]
            )


cdef inline double layer_cycles(const Layer* layer) noexcept nogil:
    """A rough cost for one vector of samples."""
    cdef double products = 0.5 * layer.inputs * layer.scheme.products if layer.inputs else 0
    return layer.units * (products + activation_cycles(layer.f, layer.dim) + 4 * layer.normalize)
