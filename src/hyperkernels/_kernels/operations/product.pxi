# weight @ x + bias, for a dense layer.
#
# Uses:
#   algebras/microkernel: Block Factor block_of factor_at multiply_block multiply_real
#   algebras/routes: multiply_views
#   algebras/schemes: Mix mixed
#   operations/gains: Gains Weights
#   operations/operation: BY_CHANNEL Element Span Strip Visit in_planes padded_row share_of sum_rows
#     units_in units_of
#   operations/weighted: BIAS WEIGHT WeightedOperation

cdef enum:
    LARGE_WEIGHTS = 1 << 12  # reals that cost more to pack than to multiply a few samples by


cdef class ProductOperation(WeightedOperation):
    cdef Parcel mixing  # of the room
    cdef Parcel transposed_inputs  # of the notes: [component][sample][inputs], then those mixed

    def __init__(self, node, *, fast, direct, basis=None):
        self.read(node, 1)
        if self.form.positions != 1:
            raise ValueError(f"a product's result has no positions, got {node.result.shape}")
        cdef Size inputs = units_of(self.given[0])
        self.read_weights(inputs, fast, direct, basis, padded_row(inputs))
        cdef int dim = self.form.dim
        cdef Size bias_size = dim * self.parameters[<int>BIAS].row_size
        self.mixing = carve(&self.room_size, max(self.units, self.inputs, bias_size))
        self.bound_room_size = dim * self.inputs
        if self.trainable:
            planes = dim + max(self.fast.outer.right.rows, self.direct.outer.right.rows)
            self.transposed_inputs = carve(&self.notes_size, planes * WIDTH * self.row_size)
        self.division = BY_CHANNEL
        self.cycles = 0.5 * self.units * self.inputs * self.fast.forward.products
        self.bound_cycles = self.cycles + 10 * dim * self.inputs

    cdef inline Factor factor_of(self, const Visit* v, const Tile* tile) noexcept nogil:
        return factor_at(
            tile.data, plane_size(tile), plane_size(tile), in_planes(v, v.room, self.mixing)
        )

    cdef void multiply(
        self, const Visit* v, const Tile* x, const Tile* y, bint biased
    ) noexcept nogil:
        cdef Span rows = share_of(v.band, self.units)
        cdef Weights w = self.weights(v.packed)
        cdef Block k = block_of(
            rows.length, x.width, self.inputs, self.row_size * WIDTH, x.width * WIDTH,
            planes_from(y, rows.first)
        )
        if biased and w.bias:
            k.bias, k.bias_step = w.bias + rows.first, w.bias_step
        multiply_block(
            w.scheme, self.weights_from(v.packed, rows.first, 0), self.factor_of(v, x), &k
        )

    cdef void forward(self, const Visit* v) noexcept nogil:
        self.multiply(v, &v.x[0], &v.y, True)
        if v.notes and self.trainable:
            self.note_inputs(v)

    cdef bint forward_unpacked(self, const Visit* v) except -1:
        cdef View weight = self.parameters[<int>WEIGHT].given
        cdef View bias = self.parameters[<int>BIAS].given
        cdef int dim = self.form.dim
        cdef Size unit, c
        cdef real* offsets = <real*>in_planes(v, v.room, self.mixing)
        if self.units * self.inputs * dim < LARGE_WEIGHTS or weight.dim != dim or self.basis:
            return False
        fill(v.y.data, tile_size(&v.y), 0)
        multiply_views(
            self.fast.forward, self.direct.forward, weight, view_of(planes_of(&v.x[0]), dim),
            view_of(planes_of(&v.y), dim), self.units, v.count, self.inputs
        )
        if self.has_bias:
            gather(bias, planes_at(offsets, 0, self.units), 1, self.units, NULL)
            for unit in range(bias.dim * self.units):
                for c in range(unit * v.y.width, (unit + 1) * v.y.width):
                    v.y.data[c] = v.y.data[c] + offsets[unit]
        return True

    cdef void tangent(self, const Visit* v) noexcept nogil:
        self.multiply(v, &v.dx[0], &v.dy, False)

    cdef void backward(self, const Visit* v) noexcept nogil:
        if not v.dx[0].data:
            return
        cdef Span rows = units_in(v.band, self.given[0])
        cdef Block k = block_of(
            rows.length, v.dy.width, self.units, 1, v.dy.width * WIDTH,
            planes_from(&v.dx[0], rows.first)
        )
        k.a_depth_step = self.row_size * WIDTH
        multiply_block(
            self.chosen(v.packed).backward, self.weights_from(v.packed, 0, rows.first),
            self.factor_of(v, &v.dy), &k
        )

    cdef inline Factor noted_inputs(self, const Visit* v) noexcept nogil:
        cdef Lanes* planes = in_planes(v, v.notes, self.transposed_inputs)
        cdef Size size = v.count * self.row_size
        cdef Factor f = factor_at(planes, size, size, planes + self.form.dim * size)
        f.is_mixed = True
        return f

    cdef void note_inputs(self, const Visit* v) noexcept nogil:
        """The weights' gradient sums over samples, so its lanes run along the inputs."""
        cdef Span vectors = share_of(v.band, v.y.width)
        cdef Size first = vectors.first * WIDTH, row = self.row_size * WIDTH
        cdef Size count = min(vectors.length * WIDTH, v.count - first)
        cdef Factor f = self.noted_inputs(v)
        cdef const Mix* mix = &self.chosen(v.packed).outer.right
        cdef Size start = first * self.row_size, size = count * self.row_size
        cdef int k
        if count <= 0:
            return
        load_block(
            moved(transposed(view_of(planes_of(&v.x[0]), self.form.dim)), first, 0),
            planes_at(<Lanes*>f.planes + start, row, f.plane * WIDTH), count, self.inputs, NULL
        )
        for k in range(mix.rows):
            mixed(mix, k, f.planes + start, f.plane, size, f.room + k * f.size + start)

    cdef void bias_gradient(
        self, const Tile* dy, const Strip* sums, bint adding, Lanes* room
    ) noexcept nogil:
        """`room` takes one row of sums for each component."""
        cdef Lanes* out = room if self.basis else sums.data
        cdef int c
        for c in range(dy.dim):
            sum_rows(
                dy.data + c * plane_size(dy), self.units, dy.width, out + c * sums.plane,
                adding and not self.basis
            )
        if self.basis:
            self.change_basis(room, sums.data, True, adding)

    cdef void gradient(self, const Visit* v, const Strip* sums, bint adding) noexcept nogil:
        cdef Size width = v.dy.width, row = self.row_size * WIDTH
        cdef Lanes* room = in_planes(v, v.room, self.mixing)
        if sums.parameter == BIAS:
            self.bias_gradient(&v.dy, sums, adding, room)
            return
        cdef Block k = block_of(
            sums.rows.length, ceil_div(self.inputs, WIDTH), v.count, width * WIDTH, row,
            planes_at(sums.data, row, sums.plane * WIDTH)
        )
        k.adding = adding
        multiply_block(
            self.chosen(v.packed).outer,
            factor_at(
                v.dy.data + sums.rows.first * width, plane_size(&v.dy), sums.rows.length * width,
                room
            ),
            self.noted_inputs(v), &k
        )

    cdef const Lanes* inputs_for(
        self, const Visit* v, Element weight, Lanes* room, Size* plane
    ) noexcept nogil:
        plane[0] = plane_size(&v.x[0])
        return v.x[0].data + weight.column * v.y.width

    cdef void spread(self, const Visit* v, const Tile* given, const Tile* radii) noexcept nogil:
        cdef const Gains* gains = <const Gains*>v.bounds
        cdef Size width = v.y.width, plane = self.units * self.row_size
        cdef int to, source, parts = given.dim
        cdef Block k
        for source in range(parts):
            for to in range(parts):
                k = block_of(
                    self.units, width, self.inputs, self.row_size * WIDTH, width * WIDTH,
                    planes_at(radii.data + to * plane_size(radii), width * WIDTH, 0)
                )
                k.bias, k.adding = gains.bias_rounding, source > 0
                multiply_real(
                    &k, <real*>(gains.weights + (source * parts + to) * plane),
                    <real*>(given.data + source * plane_size(given))
                )
