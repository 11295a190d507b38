# Moves a block of a convolution's cells between a tile and the operands of its matrix products.
#
# A direct convolution has one point, one output a cell, and a row of the operand for each channel
# and tap. Winograd's has 4 to 36 points, each with a product of its own and a row for each channel.
# Every function takes `points` as a constant, so that a cell stays in registers.
#
# Uses:
#   algebras/microkernel: Factor factor_at
#   operations/operation: Form Span Visit in_planes
#   operations/winograd: CELL_SIDE INPUTS_TO_POINTS MOST_POINTS OUTPUTS_TO_POINTS POINTS_TO_INPUTS
#     POINTS_TO_OUTPUTS output_at transform_cell

cdef struct Channels:
    # Some channels of one vector of samples. Steps are in vectors.
    Lanes* data
    int dim
    Size count
    Size plane
    Size channel_step
    Size position_step


cdef struct Operand:
    # [point][component][row][length]. Steps are in vectors.
    Lanes* data
    Size length
    Size plane
    Size point_step


cdef struct Cells:
    Size count
    Size taps
    const int* inputs  # [cell][tap]
    const int* outputs  # [cell][output], PADDING past the edge


cdef inline Size point_step(int dim, Size plane) noexcept nogil:
    """An odd number of cache lines, or a cell's points would all compete for one set."""
    cdef Size line = max(1, 64 // <Size>sizeof(Lanes))
    return round_up(dim * plane, 2 * line) + line


cdef inline Operand operand_in(
    const Visit* v, Parcel room, int dim, Size rows, Size length
) noexcept nogil:
    return Operand(
        in_planes(v, v.room, room), length, rows * length, point_step(dim, rows * length)
    )


cdef inline Span within(Span span, Size group, Size size) noexcept nogil:
    cdef Size first = max(span.first, group * size)
    return Span(first, max(0, min(span.first + span.length, (group + 1) * size) - first))


cdef inline Channels channels_of(
    const Tile* tile, Form form, Span span, Size vector
) noexcept nogil:
    cdef Size step = form.positions * tile.width
    return Channels(
        tile.data + span.first * step + vector, tile.dim, span.length, plane_size(tile),
        step, tile.width
    )


cdef inline Factor factor_for(Operand o, int point, Lanes* room) noexcept nogil:
    return factor_at(o.data + point * o.point_step, o.plane, o.plane, room)


cdef inline Planes planes_for(Operand o, int point) noexcept nogil:
    return planes_at(o.data + point * o.point_step, o.length * WIDTH, o.plane * WIDTH)


cdef inline void gather_inputs(
    Channels x, Cells cells, const real* fill_values, Size fill_step, Operand out, int points
) noexcept nogil:
    """`fill_values` is what each component of each channel is padded with, or NULL for 0."""
    cdef Lanes z[MOST_POINTS]
    cdef Lanes padding
    cdef const Lanes* source
    cdef Lanes* target
    cdef const int* positions
    cdef Size channel, cell, tap, step = x.position_step, taps = cells.taps
    cdef int c, k
    for c in range(x.dim):
        for channel in range(x.count):
            source = x.data + c * x.plane + channel * x.channel_step
            padding = splat(fill_values[c * fill_step + channel] if fill_values else 0)
            if points == 1:
                target = out.data + c * out.plane + channel * taps * out.length
                for tap in range(taps):
                    positions = cells.inputs + tap
                    for cell in range(cells.count):
                        k = positions[cell * taps]
                        target[cell] = padding if k < 0 else source[k * step]
                    target += out.length
                continue
            target = out.data + c * out.plane + channel * out.length
            for cell in range(cells.count):
                positions = cells.inputs + cell * points
                for k in range(points):
                    z[k] = padding if positions[k] < 0 else source[positions[k] * step]
                transform_cell(INPUTS_TO_POINTS, z, points)
                for k in range(points):
                    target[k * out.point_step + cell] = z[k]


cdef inline void scatter_inputs(Operand given, Cells cells, Channels dx, int points) noexcept nogil:
    """The transpose of gather_inputs, which adds to dx. Each sum is in the order of the cells."""
    cdef Lanes z[MOST_POINTS]
    cdef const Lanes* source
    cdef Lanes* target
    cdef const int* positions
    cdef Size channel, cell, tap, at, step = dx.position_step, taps = cells.taps
    cdef int c, k
    for c in range(dx.dim):
        for channel in range(dx.count):
            target = dx.data + c * dx.plane + channel * dx.channel_step
            source = given.data + c * given.plane
            source += channel * given.length * (taps if points == 1 else 1)
            for cell in range(cells.count):
                positions = cells.inputs + cell * taps
                if points == 1:
                    for tap in range(taps):
                        if positions[tap] >= 0:
                            at = positions[tap] * step
                            target[at] = target[at] + source[tap * given.length + cell]
                    continue
                for k in range(points):
                    z[k] = source[k * given.point_step + cell]
                transform_cell(POINTS_TO_INPUTS, z, points)
                for k in range(points):
                    if positions[k] >= 0:
                        target[positions[k] * step] = target[positions[k] * step] + z[k]


cdef inline void scatter_outputs(
    Operand given, Cells cells, const real* bias, Size bias_step, Channels y, int points
) noexcept nogil:
    cdef Lanes z[MOST_POINTS]
    cdef Lanes offset
    cdef const Lanes* source
    cdef Lanes* target
    cdef const int* positions
    cdef Size channel, cell
    cdef int c, k, outputs = count_of(CELL_SIDE, points)
    for c in range(y.dim):
        for channel in range(y.count):
            source = given.data + c * given.plane + channel * given.length
            target = y.data + c * y.plane + channel * y.channel_step
            offset = splat(bias[c * bias_step + channel] if bias else 0)
            for cell in range(cells.count):
                for k in range(points):
                    z[k] = source[k * given.point_step + cell]
                transform_cell(POINTS_TO_OUTPUTS, z, points)
                positions = cells.outputs + cell * outputs
                for k in range(outputs):
                    if positions[k] >= 0:
                        target[positions[k] * y.position_step] = (
                            z[output_at(k, points)] + offset
                        )


cdef inline void spread_outputs(Lanes* z, Lanes* target, Size step, int points) noexcept nogil:
    transform_cell(OUTPUTS_TO_POINTS, z, points)
    cdef int k
    for k in range(points):
        target[k * step] = z[k]


cdef inline void gather_outputs(Channels dy, Cells cells, Operand out, int points) noexcept nogil:
    """The transpose of scatter_outputs."""
    cdef Lanes z[MOST_POINTS]
    cdef const Lanes* source
    cdef Lanes* target
    cdef const int* positions
    cdef Size channel, cell
    cdef int c, k, outputs = count_of(CELL_SIDE, points)
    fill(z, points, 0)
    for c in range(dy.dim):
        for channel in range(dy.count):
            source = dy.data + c * dy.plane + channel * dy.channel_step
            target = out.data + c * out.plane + channel * out.length
            for cell in range(cells.count):
                positions = cells.outputs + cell * outputs
                for k in range(outputs):
                    z[output_at(k, points)] = (
                        splat(0) if positions[k] < 0 else source[positions[k] * dy.position_step]
                    )
                spread_outputs(z, target + cell, out.point_step, points)


cdef inline void gather_outputs_across(
    Channels dy, Cells cells, Operand out, int points
) noexcept nogil:
    """The same with a row for each cell and sample, and the lanes across the channels."""
    cdef Lanes squares[CELL_SIDE * CELL_SIDE][WIDTH]
    cdef Lanes square[WIDTH]
    cdef Lanes z[MOST_POINTS]
    cdef const Lanes* source
    cdef Lanes* target
    cdef Size group, cell, position, count
    cdef int c, k, lane, outputs = count_of(CELL_SIDE, points)
    fill(z, points, 0)
    for c in range(dy.dim):
        for group in range(out.length):
            source = dy.data + c * dy.plane + group * WIDTH * dy.channel_step
            for cell in range(cells.count):
                for k in range(outputs):
                    position = cells.outputs[cell * outputs + k]
                    count = 0 if position < 0 else dy.count - group * WIDTH
                    for lane in range(WIDTH):
                        square[lane] = (
                            source[lane * dy.channel_step + position * dy.position_step]
                            if lane < count else splat(0)
                        )
                    deinterleave(square, WIDTH)
                    for lane in range(WIDTH):
                        squares[k][lane] = square[lane]
                target = out.data + c * out.plane + cell * WIDTH * out.length + group
                for lane in range(WIDTH):
                    for k in range(outputs):
                        z[output_at(k, points)] = squares[k][lane]
                    spread_outputs(z, target + lane * out.length, out.point_step, points)


cdef enum CellMove:
    GATHER_INPUTS
    SCATTER_INPUTS
    SCATTER_OUTPUTS
    GATHER_OUTPUTS
    GATHER_OUTPUTS_ACROSS


cdef struct Offsets:
    # A real for each component and channel: the fill, or the bias.
    const real* data  # NULL for zeros
    Size step


cdef inline void move_cells_as(
    CellMove move, Channels z, Cells cells, Operand o, Offsets offsets, int points
) noexcept nogil:
    if move == GATHER_INPUTS:
        gather_inputs(z, cells, offsets.data, offsets.step, o, points)
    elif move == SCATTER_INPUTS:
        scatter_inputs(o, cells, z, points)
    elif move == SCATTER_OUTPUTS:
        scatter_outputs(o, cells, offsets.data, offsets.step, z, points)
    elif move == GATHER_OUTPUTS:
        gather_outputs(z, cells, o, points)
    else:
        gather_outputs_across(z, cells, o, points)


cdef void move_cells(
    CellMove move, Channels z, Cells cells, Operand o, Offsets offsets, int points
) noexcept nogil:
    if points == 1:
        move_cells_as(move, z, cells, o, offsets, 1)
    elif points == 4:
        move_cells_as(move, z, cells, o, offsets, 4)
    elif points == 6:
        move_cells_as(move, z, cells, o, offsets, 6)
    elif points == 16:
        move_cells_as(move, z, cells, o, offsets, 16)
    else:
        move_cells_as(move, z, cells, o, offsets, 36)
