# A cross-correlation of signals or images, as matrix products on blocks of cells.
#
# Uses:
#   algebras/microkernel: Block block_of multiply_block multiply_real
#   operations/cells: Cells Channels Offsets Operand channels_of factor_for gather_inputs
#     gather_outputs gather_outputs_across operand_in planes_for scatter_filters scatter_inputs
#     scatter_outputs within
#   operations/filters: FilterOperation
#   operations/gains: Gains Weights
#   operations/operation: Element Span Strip Visit in_planes share_of sum_rows sum_vectors
#   operations/unfolding: correlate_unfolded
#   operations/weighted: BIAS WeightedOperation
#   operations/windows: Axis position_of

cdef class ConvolutionOperation(FilterOperation):
    # Each pass goes through the groups, the vectors of samples and the blocks of cells.

    cdef void correlate(
        self, const Visit* v, const Tile* x, const Tile* y, bint whole
    ) noexcept nogil:
        """With the bias and the fill if `whole`, and otherwise just the linear part."""
        cdef Weights w = self.weights(v.packed)
        cdef Size group, i, block
        cdef Span rows, read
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
            read = Span(group * self.group_inputs, self.group_inputs)
            if whole:
                padding = self.fill_from(v, read.first)
                bias.data = w.bias + rows.first if w.bias else NULL
            if not rows.length:
                continue
            for i in range(y.width):
                z = channels_of(y, self.form, rows, i)
                for block in range(ceil_div(self.reads.count, self.block)):
                    cells = self.cells_from(block * self.block)
                    inputs = operand_in(v, self.input_room, y.dim, self.depth, cells.count)
                    outputs = operand_in(v, self.output_room, y.dim, rows.length, cells.count)
                    gather_inputs(channels_of(x, self.given[0], read, i), cells, padding, inputs)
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
                        scatter_outputs(outputs, cells, bias, z)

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
        if self.trainable and self.has_bias:
            self.sum_biases(v)

    cdef void sum_biases(self, const Visit* v) noexcept nogil:
        """Not in `gradient`, where other threads would pull all of dy into their caches."""
        cdef Span rows = share_of(v.band, self.units)
        cdef Size row, length = self.form.positions * v.dy.width
        cdef Lanes* sums = in_planes(v, v.notes, self.bias_sums)
        cdef int c
        for c in range(self.form.dim):
            for row in range(
                c * self.units + rows.first, c * self.units + rows.first + rows.length
            ):
                sums[row] = sum_vectors(v.dy.data + row * length, length)

    cdef void pull_back(self, const Visit* v, Size group, Span channels) noexcept nogil:
        cdef Span rows = Span(group * self.group_outputs, self.group_outputs)
        cdef Size i, block, depth = channels.length * self.channel_rows
        cdef Size column = (channels.first - group * self.group_inputs) * self.channel_rows
        cdef Channels dx = channels_of(&v.dx[0], self.given[0], channels, 0)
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
                gather_outputs(channels_of(&v.dy, self.form, rows, i), cells, outputs)
                for point in range(self.points):
                    k = block_of(
                        depth, cells.count, rows.length, 1, cells.count * WIDTH,
                        planes_for(inputs, point)
                    )
                    k.a_depth_step = self.depth_size * WIDTH
                    multiply_block(
                        self.chosen(v.packed).backward,
                        self.weights_at(v, point, rows.first, column),
                        factor_for(outputs, point, in_planes(v, v.room, self.mixing)), &k
                    )
                scatter_inputs(inputs, cells, dx)

    cdef inline Operand noted_sums(self, const Visit* v, Size group) noexcept nogil:
        cdef Size plane = self.inputs * self.output_vectors
        cdef Lanes* data = in_planes(v, v.notes, self.sums) + group * self.form.dim * plane
        return Operand(data, self.output_vectors, plane, 0)

    cdef void sum_filters(self, const Visit* v, Size group, Span channels) noexcept nogil:
        """This sums over cells and samples, so its lanes run across the outputs."""
        cdef Span rows = Span(group * self.group_outputs, self.group_outputs)
        cdef Size i, block, depth = channels.length * self.channel_rows
        cdef Size length = self.output_vectors, taps = self.inputs // self.group_inputs
        cdef int point, dim = self.form.dim
        cdef Operand inputs, outputs, noted = self.noted_sums(v, group), sums
        cdef Cells cells
        cdef Block k
        noted.data += (channels.first - group * self.group_inputs) * taps * length
        sums = noted if self.points == 1 else operand_in(v, self.point_sums, dim, depth, length)
        for i in range(v.dy.width):
            for block in range(ceil_div(self.reads.count, self.block)):
                cells = self.cells_from(block * self.block)
                inputs = operand_in(v, self.input_room, dim, depth, cells.count)
                outputs = operand_in(v, self.output_room, dim, cells.count * WIDTH, length)
                gather_inputs(
                    channels_of(&v.x[0], self.given[0], channels, i), cells,
                    self.fill_from(v, channels.first), inputs
                )
                gather_outputs_across(channels_of(&v.dy, self.form, rows, i), cells, outputs)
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
            scatter_filters(
                sums, Cells(self.cell, length, 0, NULL, NULL),
                Channels(noted.data, dim, depth, noted.plane, taps * length, length)
            )

    cdef void gradient(self, const Visit* v, const Strip* sums, bint adding) noexcept nogil:
        cdef Lanes* room = in_planes(v, v.room, self.more_mixing)
        cdef Size group, done, row, i, count
        cdef Lanes* target
        cdef Operand noted
        cdef View columns
        cdef Span rows
        cdef int c
        if sums.parameter == BIAS:
            for c in range(self.form.dim):
                sum_rows(
                    in_planes(v, v.notes, self.bias_sums) + c * self.units, self.units, 1,
                    sums.data + c * sums.plane, adding
                )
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

    cdef const Lanes* inputs_for(
        self, const Visit* v, Element weight, Lanes* room, Size* plane
    ) noexcept nogil:
        cdef Axis rows = self.axes[0], columns = self.axes[1]
        cdef Size taps = rows.kernel * columns.kernel, tap = weight.column % taps
        cdef Size channel = weight.row // self.group_outputs * self.group_inputs
        channel += weight.column // taps
        cdef Size c, i, j, k, row, column, width = v.y.width
        cdef Offsets fills = self.fill_from(v, channel)
        cdef Channels x = channels_of(&v.x[0], self.given[0], Span(channel, 1), 0)
        cdef Lanes* out = room
        for c in range(x.dim):
            for i in range(rows.outputs):
                row = position_of(rows, i, tap // columns.kernel)
                for j in range(columns.outputs):
                    column = position_of(columns, j, tap % columns.kernel)
                    for k in range(width):
                        if min(row, column) < 0:
                            out[k] = splat(fills.data[c * fills.step])
                        else:
                            out[k] = x.data[c * x.plane + (row * columns.size + column) * width + k]
                    out += width
        plane[0] = self.form.positions * width
        return room

    cdef const Lanes* prepare_bounds(
        self, const Lanes* packed, bint by_component, Arena arena
    ) except? NULL:
        if self.points > 1:
            return NULL
        return WeightedOperation.prepare_bounds(self, packed, False, arena)

    cdef void spread(self, const Visit* v, const Tile* given, const Tile* radii) noexcept nogil:
        """As for a dense product, on each window. The fill has no radius, but is rounded too."""
        cdef const Gains* gains = <const Gains*>v.bounds
        cdef real* fills = <real*>(given.data + tile_size(given))
        cdef Size group, i, block
        cdef Operand inputs, outputs
        cdef Span rows, read
        cdef Cells cells
        cdef Block k
        cdef int c
        for i in range(self.given[0].channels):
            fills[i] = 0
            for c in range(self.form.dim):
                fills[i] += gains.rounding * math.fabs(self.packed_row(v, self.fill_index, c)[i])
        for group in range(self.groups):
            rows = Span(group * self.group_outputs, self.group_outputs)
            read = Span(group * self.group_inputs, self.group_inputs)
            for i in range(v.y.width):
                for block in range(ceil_div(self.reads.count, self.block)):
                    cells = self.cells_from(block * self.block)
                    inputs = operand_in(v, self.input_room, 1, self.depth, cells.count)
                    outputs = operand_in(v, self.output_room, 1, rows.length, cells.count)
                    gather_inputs(
                        channels_of(given, self.given[0], read, i), cells,
                        Offsets(fills + read.first, 0), inputs
                    )
                    k = block_of(
                        rows.length, cells.count, self.depth, self.row_size * WIDTH,
                        cells.count * WIDTH, planes_for(outputs, 0)
                    )
                    multiply_real(
                        &k, <real*>(gains.weights + rows.first * self.row_size), <real*>inputs.data
                    )
                    scatter_outputs(
                        outputs, cells, Offsets(gains.bias_rounding + rows.first, 0),
                        channels_of(radii, self.form, rows, i)
                    )

    cdef bint forward_unpacked(self, const Visit* v) except -1:
        return correlate_unfolded(self, v)
