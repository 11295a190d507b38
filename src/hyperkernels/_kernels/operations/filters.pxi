# How a convolution is cut into blocks of cells, and its filters packed at the cells' points.
#
# Uses:
#   algebras/microkernel: BLOCK_VECTORS Factor factor_at
#   algebras/schemes: Mix mixed
#   operations/cells: Cells Channels Offsets Operand gather_filters point_step
#   operations/operation: BY_CHANNEL Strip Visit padded_row units_of
#   operations/weighted: WEIGHT WeightedOperation
#   operations/windows: Axis Windows list_windows read_axes
#   operations/winograd: Cell MOST_POINTS points_of taps_along

cdef enum:
    LEAST_WINOGRAD_DEPTH = 18  # taps in a row times channels: less does not pay for the transforms
    BLOCK_BYTES = 160000  # of a block's two operands, which the second-level cache holds
    FILTER_CELLS = 2  # transforming and reading the filters costs about as much as these
    LEAST_BLOCK_CELLS = 4
    MOST_BLOCK_CELLS = 64


cdef inline bint suits_winograd(Axis axis) noexcept:
    return axis.kernel in (3, 5) and axis.stride == axis.dilation == 1 and axis.outputs > 1


cdef inline Axis in_cells(Axis axis, Cell cell, bint of_outputs) noexcept:
    cdef Size count = ceil_div(axis.outputs, cell.outputs)
    if of_outputs:
        return Axis(axis.outputs, count, cell.outputs, cell.outputs, 1, 0)
    return Axis(axis.size, count, cell.side, cell.outputs, 1, axis.before)


cdef void filters_to_points(
    const real* weights, Size plane, int dim, Size channels, Cell cell, Lanes* out
) noexcept nogil:
    """A vector of channels of one output, as [component][point]."""
    cdef Lanes filters[MOST_POINTS]
    cdef int c, k, lane, taps = in_cell(taps_along(cell), cell)
    fill(filters, taps, 0)
    for c in range(dim):
        for lane in range(channels):
            for k in range(taps):
                (<real*>(filters + k))[lane] = weights[c * plane + lane * taps + k]
        gather_filters(
            Channels(&filters[0], 1, 1, 0, 0, 1), Cells(cell, 1, 0, NULL, NULL),
            Operand(out + c * points_of(cell), 1, 0, 1)
        )


cdef class FilterOperation(WeightedOperation):
    cdef Axis axes[2]
    cdef Size groups
    cdef Size group_inputs  # channels
    cdef Size group_outputs
    cdef Size output_vectors  # across a group's outputs
    cdef int fill_index  # among the parameters
    cdef Cell cell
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
    cdef Parcel bias_sums  # of the notes: a vector for each component and output
    cdef Parcel sums  # of the notes: the weights' gradient as [group][component][column][outputs]

    def __init__(self, node, *, fast, direct, windows, Size groups, int largest_cell):
        """`largest_cell` is the most outputs along an axis that may be computed together."""
        self.read(node, 1)
        read_axes(self.axes, node, windows)
        if groups < 1 or self.given[0].channels % groups or self.form.channels % groups:
            raise ValueError(f"{groups} groups do not divide the channels")
        self.groups = groups
        self.group_inputs = self.given[0].channels // groups
        self.group_outputs = self.form.channels // groups
        self.output_vectors = ceil_div(self.group_outputs, WIDTH)
        self.choose_cell(largest_cell)
        self.list_cells()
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
        self.tells_added = self.points == 1
        cdef double products = 0.5 * self.fast.forward.products * self.depth * self.group_outputs
        cdef double moves = 2 * self.form.dim * (self.depth + self.group_outputs)
        self.cycles = groups * self.reads.count * self.points * (products + moves)
        self.bound_cycles = self.cycles / self.fast.forward.products + 20 * units_of(self.given[0])

    cdef void choose_cell(self, int largest) noexcept:
        cdef Axis rows = self.axes[0], columns = self.axes[1]
        cdef bint is_square = rows.kernel == columns.kernel and suits_winograd(rows)
        cdef Size channels = min(self.group_inputs, self.group_outputs)
        cdef Cell small = Cell(1 + is_square, columns.kernel + 1, 2)
        cdef Cell large = Cell(1 + is_square, columns.kernel + 3, 4)
        self.cell = Cell(1, 1, 1)
        if not (suits_winograd(columns) and (rows.kernel == 1 or is_square)):
            return
        if largest >= 2 and channels * columns.kernel >= LEAST_WINOGRAD_DEPTH:
            self.cell = small
            if largest >= 4 and self.effort(large) < self.effort(small):
                self.cell = large

    cdef Size effort(self, Cell cell) noexcept:
        """Products at a point, with the work on the filters counted as a few more cells."""
        cdef Size rows = ceil_div(self.axes[0].outputs, cell.outputs if cell.axes == 2 else 1)
        cdef Size cells = rows * ceil_div(self.axes[1].outputs, cell.outputs)
        return points_of(cell) * (cells + FILTER_CELLS)

    cdef int list_cells(self) except -1:
        cdef Axis rows = self.axes[0], columns = self.axes[1]
        cdef Cell down = self.cell if self.cell.axes == 2 else Cell(1, 1, 1)
        self.writes = list_windows(
            in_cells(rows, down, True), in_cells(columns, self.cell, True), self
        )
        self.points = points_of(self.cell)
        self.channel_rows = rows.kernel * columns.kernel if self.points == 1 else 1
        if self.cell.axes == 2:
            rows = in_cells(rows, self.cell, False)
        if self.points > 1:
            columns = in_cells(columns, self.cell, False)
        self.reads = list_windows(rows, columns, self)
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
            self.bias_sums = carve(&self.notes_size, dim * self.units)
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
        cdef int r, k, taps = in_cell(taps_along(self.cell), self.cell)
        if strip.parameter != WEIGHT or self.points == 1:
            WeightedOperation.pack(self, strip, packed)
            return
        for row in range(strip.rows.length):
            for vector in range(ceil_div(self.depth, WIDTH)):
                filters_to_points(
                    <const real*>(strip.data + row * self.row_size + vector * taps),
                    strip.plane * WIDTH, self.form.dim,
                    min(<Size>WIDTH, self.depth - vector * WIDTH), self.cell, transformed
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

    cdef inline Cells cells_from(self, Size first) noexcept nogil:
        return Cells(
            self.cell, min(self.block, self.reads.count - first), self.reads.taps,
            self.reads.positions + first * self.reads.taps,
            self.writes.positions + first * self.writes.taps
        )

    cdef inline Offsets fill_from(self, const Visit* v, Size channel) noexcept nogil:
        cdef Size step = self.parameters[self.fill_index].row_size * WIDTH
        return Offsets(self.packed_row(v, self.fill_index, 0) + channel, step)
