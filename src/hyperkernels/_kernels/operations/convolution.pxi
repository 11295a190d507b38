# A cross-correlation of signals or images, as matrix products on blocks of cells.
#
# Uses:
#   algebras/microkernel: BLOCK_VECTORS Block Factor block_of factor_at multiply_block multiply_real
#   algebras/routes: multiply_views
#   algebras/schemes: Mix mixed
#   operations/cells: Cells Channels GATHER_INPUTS GATHER_OUTPUTS GATHER_OUTPUTS_ACROSS Offsets
#     Operand SCATTER_INPUTS SCATTER_OUTPUTS channels_of factor_for move_cells operand_in planes_for
#     point_step within
#   operations/enclosures: Enclosure
#   operations/filters: filters_to_points points_to_filters
#   operations/gains: Gains Weights widen_by_rounding
#   operations/operation: BY_CHANNEL Operation Span Strip Visit in_planes padded_row share_of
#     units_of
#   operations/unfolding: read_row to_lane unfold
#   operations/weighted: BIAS WEIGHT WeightedOperation
#   operations/windows: Axis Windows list_windows read_axes
#   operations/winograd: CELL_SIDE MOST_POINTS taps_of

cdef enum:
    LEAST_WINOGRAD_DEPTH = 18  # taps in a row times channels: less does not pay for the transforms
    BLOCK_BYTES = 160000  # of a block's two operands, which the second-level cache holds
    LEAST_BLOCK_CELLS = 4
    MOST_BLOCK_CELLS = 64


cdef inline bint suits_winograd(Axis axis) noexcept:
    return axis.kernel in (3, 5) and axis.stride == axis.dilation == 1 and axis.outputs > 1


cdef inline Axis in_cells(Axis axis, Size size, Size kernel, Size before) noexcept:
    return Axis(size, ceil_div(axis.outputs, CELL_SIDE), kernel, CELL_SIDE, 1, before)


cdef class ConvolutionOperation(WeightedOperation):
    cdef Axis axes[2]
    cdef Size groups
    cdef Size group_inputs  # channels
    cdef Size group_outputs
    cdef Size output_vectors  # across a group's outputs
    cdef int fill_index  # among the parameters
    cdef int points
    cdef Size channel_rows  # of the inputs' operand, for each channel
    cdef Size depth  # all of those
    cdef Size depth_size  # vectors in a packed row of weights
    cdef Windows reads
    cdef Windows writes
    cdef Size block  # cells
    cdef Parcel input_room
    cdef Parcel output_room
    cdef Parcel mixing
    cdef Parcel more_mixing
    cdef Parcel point_sums
    cdef Parcel sums  # of the notes: the weights' gradient as [group][component][column][outputs]

    def __init__(self, node, *, fast, direct, windows, Size groups, bint provable):
        """A `provable` one is direct, since its rounding has a bound."""
        self.read(node, 1)
        read_axes(self.axes, node, windows)
        if groups < 1 or self.given[0].channels % groups or self.form.channels % groups:
            raise ValueError(f"{groups} groups do not divide the channels")
        self.groups = groups
        self.group_inputs = self.given[0].channels // groups
        self.group_outputs = self.form.channels // groups
        self.output_vectors = ceil_div(self.group_outputs, WIDTH)
        self.list_cells(provable)
        self.depth = self.group_inputs * self.channel_rows
        self.depth_size = padded_row(self.depth)
        self.read_weights(
            self.group_inputs * self.axes[0].kernel * self.axes[1].kernel, fast, direct, None,
            self.points * self.depth_size
        )
        self.fill_index = self.parameter_count
        self.declare(self.form.dim, 1, self.given[0].channels, True)
        self.carve_memory()
        self.division, self.keeps_components, self.spans_positions = BY_CHANNEL, False, True
        cdef double products = 0.5 * self.fast.forward.products * self.depth * self.group_outputs
        cdef double moves = 2 * self.form.dim * (self.depth + self.group_outputs)
        self.cycles = groups * self.reads.count * self.points * (products + moves)
        self.bound_cycles = self.cycles / self.fast.forward.products + 20 * units_of(self.given[0])

    cdef int list_cells(self, bint provable) except -1:
        cdef Axis rows = self.axes[0], columns = self.axes[1]
        cdef Axis output_rows = Axis(rows.outputs, rows.outputs, 1, 1, 1, 0)
        cdef Axis output_columns = Axis(columns.outputs, columns.outputs, 1, 1, 1, 0)
        cdef Size side = columns.kernel + 1, channels = min(self.group_inputs, self.group_outputs)
        cdef bint pays = channels * columns.kernel >= LEAST_WINOGRAD_DEPTH
        cdef bint is_square = rows.kernel == columns.kernel and suits_winograd(rows)
        self.points, self.channel_rows = 1, rows.kernel * columns.kernel
        if pays and not provable and suits_winograd(columns):
            if rows.kernel == 1 or is_square:
                self.points, self.channel_rows = side, 1
                output_columns = in_cells(columns, columns.outputs, CELL_SIDE, 0)
                columns = in_cells(columns, columns.size, side, columns.before)
            if is_square:
                self.points = side * side
                output_rows = in_cells(rows, rows.outputs, CELL_SIDE, 0)
                rows = in_cells(rows, rows.size, side, rows.before)
        self.reads = list_windows(rows, columns, self)
        self.writes = list_windows(output_rows, output_columns, self)
        return 0

    cdef void carve_memory(self) noexcept:
        cdef int dim = self.form.dim
        cdef Size outputs = self.output_vectors * WIDTH, size = self.depth * self.output_vectors
        cdef Size fitting = BLOCK_BYTES // (
            self.points * dim * (self.depth + outputs) * sizeof(Lanes)
        )
        self.block = even_step(
            self.reads.count, max(<Size>LEAST_BLOCK_CELLS, min(fitting, <Size>MOST_BLOCK_CELLS)),
            BLOCK_VECTORS
        )
        self.input_room = carve(
            &self.room_size, self.points * point_step(dim, self.depth * self.block)
        )
        self.output_room = carve(
            &self.room_size, self.points * point_step(dim, outputs * self.block)
        )
        self.mixing = carve(&self.room_size, max(self.depth, outputs) * self.block)
        self.more_mixing = carve(&self.room_size, max(outputs * self.block, self.row_size * WIDTH))
        self.bound_room_size = units_of(self.given[0]) + self.given[0].channels
        if self.trainable:
            self.point_sums = carve(&self.room_size, self.points * point_step(dim, size))
            self.sums = carve(
                &self.notes_size, self.groups * dim * self.inputs * self.output_vectors
            )

    # Packed weights are [scheme's row][point][output][depth].

    cdef void pack(self, const Strip* strip, Lanes* packed) noexcept nogil:
        cdef Lanes transformed[MAX_DIM * MOST_POINTS]
        cdef Lanes room[MOST_POINTS]
        cdef const Mix* mix = &self.chosen(packed).forward.left
        cdef Size row, vector, plane = self.units * self.depth_size
        cdef const Lanes* values
        cdef Lanes* target
        cdef int r, k, taps = taps_of(self.points)
        if strip.parameter != WEIGHT or self.points == 1:
            WeightedOperation.pack(self, strip, packed)
            return
        for row in range(strip.rows.length):
            for vector in range(ceil_div(self.depth, WIDTH)):
                filters_to_points(
                    <const real*>(strip.data + row * self.row_size + vector * taps),
                    strip.plane * WIDTH, self.form.dim,
                    min(<Size>WIDTH, self.depth - vector * WIDTH), self.points, transformed
                )
                target = carved(packed, self.packed_weights)
                target += (strip.rows.first + row) * self.depth_size + vector
                for r in range(mix.rows):
                    values = mixed(mix, r, transformed, self.points, self.points, room)
                    for k in range(self.points):
                        target[(r * self.points + k) * plane] = values[k]

    cdef inline Factor weights_at(
        self, const Visit* v, int point, Size row, Size column
    ) noexcept nogil:
        cdef Size plane = self.units * self.depth_size
        cdef const Lanes* rows = v.packed + self.packed_weights.start + point * plane
        return factor_at(
            <const Lanes*>(<const real*>(rows + row * self.depth_size) + column),
            self.points * plane, 0, NULL
        )

    # Each pass goes through the groups, the vectors of samples and the blocks of cells.

    cdef inline Cells cells_from(self, Size first) noexcept nogil:
        return Cells(
            min(self.block, self.reads.count - first), self.reads.taps,
            self.reads.positions + first * self.reads.taps,
            self.writes.positions + first * self.writes.taps
        )

    cdef inline Offsets fill_from(self, const Visit* v, Size channel) noexcept nogil:
        cdef Size step = self.parameters[self.fill_index].row_size * WIDTH
        return Offsets(self.packed_row(v, self.fill_index, 0) + channel, step)

    cdef void correlate(
        self, const Visit* v, const Tile* x, const Tile* y, bint whole
    ) noexcept nogil:
        """With the bias and the fill if `whole`, and otherwise just the linear part."""
        cdef Weights w = self.weights(v.packed)
        cdef Size group, i, block, first
        cdef Span rows
        cdef Cells cells
        cdef Operand inputs, outputs
        cdef Channels z
        cdef Offsets bias = Offsets(NULL, w.bias_step), padding = bias
        cdef Block k
        cdef int point
        # Then the cells of a block are whole vectors in a row, where the product can write them.
        cdef bint in_place = self.points == 1 and y.width == 1
        for group in range(self.groups):
            rows = within(share_of(v.band, self.units), group, self.group_outputs)
            first = group * self.group_inputs
            if whole:
                padding = self.fill_from(v, first)
                bias.data = w.bias + rows.first if w.bias else NULL
            if not rows.length:
                continue
            for i in range(y.width):
                z = channels_of(y, self.form, rows, i)
                for block in range(ceil_div(self.reads.count, self.block)):
                    cells = self.cells_from(block * self.block)
                    inputs = operand_in(v, self.input_room, y.dim, self.depth, cells.count)
                    outputs = operand_in(v, self.output_room, y.dim, rows.length, cells.count)
                    move_cells(
                        GATHER_INPUTS, channels_of(
                            x, self.given[0], Span(first, self.group_inputs), i
                        ),
                        cells, inputs, padding, self.points
                    )
                    for point in range(self.points):
                        k = block_of(
                            rows.length, cells.count, self.depth, self.depth_size * WIDTH,
                            cells.count * WIDTH, planes_for(outputs, point)
                        )
                        if in_place:
                            k.c = planes_at(
                                z.data + block * self.block, z.channel_step * WIDTH, z.plane * WIDTH
                            )
                            k.bias, k.bias_step = bias.data, bias.step
                        multiply_block(
                            w.scheme, self.weights_at(v, point, rows.first, 0),
                            factor_for(inputs, point, in_planes(v, v.room, self.mixing)), &k
                        )
                    if not in_place:
                        move_cells(SCATTER_OUTPUTS, z, cells, outputs, bias, self.points)

    cdef void forward(self, const Visit* v) noexcept nogil:
        self.correlate(v, &v.x[0], &v.y, True)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        self.correlate(v, &v.dx[0], &v.dy, False)

    cdef void backward(self, const Visit* v) noexcept nogil:
        """A band has some input channels: their gradient, and that of the weights on them."""
        cdef Size group
        cdef Span channels
        for group in range(self.groups):
            channels = within(share_of(v.band, self.given[0].channels), group, self.group_inputs)
            if channels.length and self.trainable:
                self.sum_filters(v, group, channels)
            if channels.length and v.dx[0].data:
                self.pull_back(v, group, channels)

    cdef void pull_back(self, const Visit* v, Size group, Span channels) noexcept nogil:
        cdef Span rows = Span(group * self.group_outputs, self.group_outputs)
        cdef Size i, block, depth = channels.length * self.channel_rows
        cdef Size column = (channels.first - group * self.group_inputs) * self.channel_rows
        cdef Channels dx = channels_of(&v.dx[0], self.given[0], channels, 0)
        cdef Offsets none = Offsets(NULL, 0)
        cdef Operand inputs, outputs
        cdef Cells cells
        cdef Block k
        cdef int c, point
        for c in range(dx.dim):
            fill(dx.data + c * dx.plane, dx.count * dx.channel_step, 0)
        for i in range(v.dy.width):
            dx = channels_of(&v.dx[0], self.given[0], channels, i)
            for block in range(ceil_div(self.reads.count, self.block)):
                cells = self.cells_from(block * self.block)
                inputs = operand_in(v, self.input_room, dx.dim, depth, cells.count)
                outputs = operand_in(v, self.output_room, dx.dim, rows.length, cells.count)
                move_cells(
                    GATHER_OUTPUTS, channels_of(
                        &v.dy, self.form, rows, i
                    ), cells, outputs, none, self.points
                )
                for point in range(self.points):
                    k = block_of(
                        depth, cells.count, rows.length, 1, cells.count * WIDTH,
                        planes_for(inputs, point)
                    )
                    k.a_depth_step = self.depth_size * WIDTH
                    multiply_block(
                        self.chosen(v.packed).backward, self.weights_at(
                            v, point, rows.first, column
                        ),
                        factor_for(outputs, point, in_planes(v, v.room, self.mixing)), &k
                    )
                move_cells(SCATTER_INPUTS, dx, cells, inputs, none, self.points)

    cdef inline Operand noted_sums(self, const Visit* v, Size group) noexcept nogil:
        cdef Size plane = self.inputs * self.output_vectors
        cdef Lanes* data = in_planes(v, v.notes, self.sums) + group * self.form.dim * plane
        return Operand(data, self.output_vectors, plane, 0)

    cdef void sum_filters(self, const Visit* v, Size group, Span channels) noexcept nogil:
        """This sums over cells and samples, so its lanes run across the outputs."""
        cdef Span rows = Span(group * self.group_outputs, self.group_outputs)
        cdef Size i, block, depth = channels.length * self.channel_rows
        cdef Size length = self.output_vectors
        cdef int point, dim = self.form.dim
        cdef Operand inputs, outputs, noted = self.noted_sums(v, group), sums
        cdef Cells cells
        cdef Block k
        noted.data += (
            channels.first - group * self.group_inputs
        ) * (self.inputs // self.group_inputs) * length
        sums = noted if self.points == 1 else operand_in(v, self.point_sums, dim, depth, length)
        for i in range(v.dy.width):
            for block in range(ceil_div(self.reads.count, self.block)):
                cells = self.cells_from(block * self.block)
                inputs = operand_in(v, self.input_room, dim, depth, cells.count)
                outputs = operand_in(v, self.output_room, dim, cells.count * WIDTH, length)
                move_cells(
                    GATHER_INPUTS, channels_of(&v.x[0], self.given[0], channels, i), cells, inputs,
                    self.fill_from(v, channels.first), self.points
                )
                move_cells(
                    GATHER_OUTPUTS_ACROSS, channels_of(&v.dy, self.form, rows, i), cells, outputs,
                    Offsets(NULL, 0), self.points
                )
                for point in range(self.points):
                    k = block_of(
                        depth, length, cells.count * WIDTH, cells.count * WIDTH, length * WIDTH,
                        planes_for(sums, point)
                    )
                    k.adding = i > 0 or block > 0
                    multiply_block(
                        self.chosen(v.packed).outer_opposite,
                        factor_for(inputs, point, in_planes(v, v.room, self.mixing)),
                        factor_for(outputs, point, in_planes(v, v.room, self.more_mixing)), &k
                    )
        if self.points > 1:
            points_to_filters(sums, noted, dim, depth, self.points)

    cdef void gradient(self, const Visit* v, const Strip* sums, bint adding) noexcept nogil:
        cdef Lanes* room = in_planes(v, v.room, self.more_mixing)
        cdef Size group, done, row, i, count
        cdef Lanes* target
        cdef Operand noted
        cdef View columns
        cdef Span rows
        cdef int c
        if sums.parameter == BIAS:
            self.bias_gradient(&v.dy, sums, adding, room)
            return
        for group in range(self.groups):
            rows, noted = within(sums.rows, group, self.group_outputs), self.noted_sums(v, group)
            for c in range(self.form.dim):
                columns = transposed(
                    view_of(planes_at(noted.data + c * noted.plane, noted.length * WIDTH, 0), 1)
                )
                done = 0
                while done < rows.length:
                    count, row = min(<Size>WIDTH, rows.length - done), rows.first + done
                    load_block(
                        moved(columns, row - group * self.group_outputs, 0),
                        planes_at(room, self.row_size * WIDTH, 0), count, self.inputs, NULL
                    )
                    target = sums.data + c * sums.plane + (row - sums.rows.first) * self.row_size
                    for row in range(count):
                        for i in range(
                            row * self.row_size, row * self.row_size + ceil_div(self.inputs, WIDTH)
                        ):
                            target[i] = target[i] + room[i] if adding else room[i]
                    done += count

    cdef const Lanes* prepare_bounds(
        self, const Lanes* packed, bint by_component, Arena arena
    ) except? NULL:
        return WeightedOperation.prepare_bounds(
            self, packed, False, arena
        ) if self.points == 1 else NULL

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        """As for a dense product, on each window. The fill has no radius, but is rounded too."""
        cdef const Gains* gains = <const Gains*>v.bounds
        cdef Tile radii = Tile(self.bound_room(v), 1, v.x[0].units, v.y.width)
        cdef Tile widened = Tile(y.radius, 1, v.y.units, v.y.width)
        cdef real* fills = <real*>(radii.data + tile_size(&radii))
        cdef Size group, i, block, first
        cdef Operand inputs, outputs
        cdef Span rows
        cdef Cells cells
        cdef Block k
        cdef int c
        if not gains:
            Operation.enclose(self, v, x, y)
            return
        self.carry(v, x, y)
        widen_by_rounding(x, gains.rounding, radii.data)
        for i in range(self.given[0].channels):
            fills[i] = 0
            for c in range(self.form.dim):
                fills[i] += gains.rounding * math.fabs(self.packed_row(v, self.fill_index, c)[i])
        for group in range(self.groups):
            rows, first = Span(
                group * self.group_outputs, self.group_outputs
            ), group * self.group_inputs
            for i in range(v.y.width):
                for block in range(ceil_div(self.reads.count, self.block)):
                    cells = self.cells_from(block * self.block)
                    inputs = operand_in(v, self.input_room, 1, self.depth, cells.count)
                    outputs = operand_in(v, self.output_room, 1, rows.length, cells.count)
                    move_cells(
                        GATHER_INPUTS, channels_of(
                            &radii, self.given[0], Span(first, self.group_inputs), i
                        ),
                        cells, inputs, Offsets(fills + first, 0), 1
                    )
                    k = block_of(
                        rows.length, cells.count, self.depth, self.row_size * WIDTH,
                        cells.count * WIDTH, planes_for(outputs, 0)
                    )
                    multiply_real(
                        &k, <real*>(gains.weights + rows.first * self.row_size), <real*>inputs.data
                    )
                    move_cells(
                        SCATTER_OUTPUTS, channels_of(&widened, self.form, rows, i), cells, outputs,
                        Offsets(gains.bias_rounding + rows.first, 0), 1
                    )

    cdef bint forward_unpacked(self, const Visit* v) except -1:
        """Sample by sample, with the lanes across the positions."""
        cdef View weight = self.parameters[<int>WEIGHT].given
        cdef int dim = self.form.dim
        cdef Size sample, group, positions = self.form.positions
        cdef Span channels
        if weight.dim != dim or 3 * v.count > WIDTH:
            return False
        cdef Arena arena = Arena()
        cdef real* windows = <real*>arena.allocate(dim * self.inputs * positions, sizeof(real))
        cdef real* results = <real*>arena.allocate(dim * units_of(self.form), sizeof(real))
        cdef real* fills = read_row(&self.parameters[self.fill_index], arena)
        cdef real* bias = read_row(&self.parameters[<int>BIAS], arena) if self.has_bias else NULL
        for sample in range(v.count):
            for group in range(self.groups):
                channels = Span(group * self.group_inputs, self.group_inputs)
                unfold(&v.x[0], self.axes, sample, channels, fills, windows)
                multiply_views(
                    self.fast.forward, self.direct.forward, moved(
                        weight, group * self.group_outputs, 0
                    ),
                    view_of(planes_at(windows, positions, self.inputs * positions), dim),
                    view_of(
                        planes_at(
                            results + group * self.group_outputs * positions,
                            positions, units_of(self.form)
                        ), dim
                    ),
                    self.group_outputs, positions, self.inputs
                )
            to_lane(results, bias, dim * self.units, positions, sample, v.y.data)
        return True
