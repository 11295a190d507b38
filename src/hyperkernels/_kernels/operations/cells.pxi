# Moves a block of a convolution's cells between a tile and the operands of its matrix products.
#
# A direct convolution has one point, one output a cell, and a row of the operand for each channel
# and tap. Winograd's has 4 to 64 points, each with a product of its own and a row for each channel.
#
# Uses:
#   algebras/microkernel: Factor factor_at
#   operations/operation: Form Span Visit in_planes
#   operations/winograd: Cell FILTER_TO_POINTS INPUTS_TO_POINTS MOST_OUTPUTS OUTPUTS_TO_POINTS
#     POINTS_TO_FILTER POINTS_TO_INPUTS POINTS_TO_OUTPUTS Spots read_spot transform_cell write_spot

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
    Cell cell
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


cdef enum CellMove:
    GATHER_INPUTS
    SCATTER_INPUTS  # its transpose, which adds to the tile in the order of the cells
    SCATTER_OUTPUTS
    GATHER_OUTPUTS  # its transpose
    GATHER_OUTPUTS_ACROSS  # the same with a row for each cell and sample, and lanes across channels
    # Here the cells are vectors of filters, which lie as [channel][tap][cell].
    GATHER_FILTERS
    SCATTER_FILTERS


cdef struct Offsets:
    # A real for each component and channel: the fill, or the bias.
    const real* data  # NULL for zeros
    Size step


cdef inline void move_taps(
    CellMove move, Spots tile, Cells cells, Lanes* rows, Size length
) noexcept nogil:
    """One channel's inputs in a direct convolution."""
    cdef Size cell, tap
    tile.positions = cells.inputs
    if move == GATHER_INPUTS:
        for tap in range(cells.taps):
            for cell in range(cells.count):
                rows[tap * length + cell] = read_spot(tile, cell * cells.taps + tap, True)
        return
    for cell in range(cells.count):
        for tap in range(cells.taps):
            write_spot(tile, cell * cells.taps + tap, True, rows[tap * length + cell])


cdef inline void move_channel(
    CellMove move, Spots tile, Cells cells, Spots points, Cell cell
) noexcept nogil:
    cdef bint of_inputs = move in (GATHER_INPUTS, SCATTER_INPUTS)
    cdef Size _index
    tile.positions = cells.inputs if of_inputs else cells.outputs
    for _index in range(cells.count):
        if move == GATHER_INPUTS:
            transform_cell(INPUTS_TO_POINTS, tile, True, points, False, cell)
        elif move == SCATTER_INPUTS:
            transform_cell(POINTS_TO_INPUTS, points, False, tile, True, cell)
        elif move == GATHER_OUTPUTS:
            transform_cell(OUTPUTS_TO_POINTS, tile, True, points, False, cell)
        elif move == SCATTER_OUTPUTS:
            transform_cell(POINTS_TO_OUTPUTS, points, False, tile, True, cell)
        elif move == GATHER_FILTERS:
            transform_cell(FILTER_TO_POINTS, tile, False, points, False, cell)
        else:
            transform_cell(POINTS_TO_FILTER, points, False, tile, False, cell)
        if move in (GATHER_FILTERS, SCATTER_FILTERS):
            tile.data += 1
        else:
            tile.positions += in_cell(cell.side if of_inputs else cell.outputs, cell)
        points.data += 1


cdef inline void move_channels(
    CellMove move, Channels z, Cells cells, Operand o, Offsets offsets, Cell cell
) noexcept nogil:
    cdef Spots tile = spaced(NULL, z.position_step)
    cdef Lanes* rows
    cdef Size channel
    cdef int c
    tile.adding = move == SCATTER_INPUTS
    for c in range(z.dim):
        rows = o.data + c * o.plane
        for channel in range(z.count):
            tile.data = z.data + c * z.plane + channel * z.channel_step
            tile.offset = splat(offsets.data[c * offsets.step + channel] if offsets.data else 0)
            if cell.side == 1 and move in (GATHER_INPUTS, SCATTER_INPUTS):
                move_taps(move, tile, cells, rows + channel * cells.taps * o.length, o.length)
            else:
                move_channel(
                    move, tile, cells, spaced(rows + channel * o.length, o.point_step), cell
                )


cdef inline void gather_across(Channels dy, Cells cells, Operand out, Cell cell) noexcept nogil:
    cdef Lanes squares[MOST_OUTPUTS][WIDTH]
    cdef Lanes square[WIDTH]
    cdef const Lanes* source
    cdef Lanes* target
    cdef Size group, index, position, count
    cdef int c, k, lane, outputs = in_cell(cell.outputs, cell)
    for c in range(dy.dim):
        for group in range(out.length):
            source = dy.data + c * dy.plane + group * WIDTH * dy.channel_step
            for index in range(cells.count):
                for k in range(outputs):
                    position = cells.outputs[index * outputs + k]
                    count = 0 if position < 0 else dy.count - group * WIDTH
                    for lane in range(WIDTH):
                        square[lane] = (
                            source[lane * dy.channel_step + position * dy.position_step]
                            if lane < count else splat(0)
                        )
                    deinterleave(square, WIDTH)
                    for lane in range(WIDTH):
                        squares[k][lane] = square[lane]
                target = out.data + c * out.plane + index * WIDTH * out.length + group
                for lane in range(WIDTH):
                    transform_cell(
                        OUTPUTS_TO_POINTS, spaced(&squares[0][lane], WIDTH), False,
                        spaced(target + lane * out.length, out.point_step), False, cell
                    )


cdef inline void move_as(
    CellMove move, Channels z, Cells cells, Operand o, Offsets offsets, Cell cell
) noexcept nogil:
    if move == GATHER_OUTPUTS_ACROSS:
        gather_across(z, cells, o, cell)
    else:
        move_channels(move, z, cells, o, offsets, cell)


cdef inline void move_along(
    CellMove move, Channels z, Cells cells, Operand o, Offsets offsets, int axes
) noexcept nogil:
    if cells.cell.side == 4:
        move_as(move, z, cells, o, offsets, Cell(axes, 4, 2))
    elif cells.cell.side == 8:
        move_as(move, z, cells, o, offsets, Cell(axes, 8, 4))
    elif cells.cell.outputs == 2:
        move_as(move, z, cells, o, offsets, Cell(axes, 6, 2))
    else:
        move_as(move, z, cells, o, offsets, Cell(axes, 6, 4))


cdef inline void move_any(
    CellMove move, Channels z, Cells cells, Operand o, Offsets offsets
) noexcept nogil:
    if cells.cell.side == 1:
        move_as(move, z, cells, o, offsets, Cell(1, 1, 1))
    elif cells.cell.axes == 1:
        move_along(move, z, cells, o, offsets, 1)
    else:
        move_along(move, z, cells, o, offsets, 2)


cdef void gather_inputs(Channels x, Cells cells, Offsets padding, Operand out) noexcept nogil:
    move_any(GATHER_INPUTS, x, cells, out, padding)


cdef void scatter_inputs(Operand given, Cells cells, Channels dx) noexcept nogil:
    move_any(SCATTER_INPUTS, dx, cells, given, Offsets(NULL, 0))


cdef void scatter_outputs(Operand given, Cells cells, Offsets bias, Channels y) noexcept nogil:
    move_any(SCATTER_OUTPUTS, y, cells, given, bias)


cdef void gather_outputs(Channels dy, Cells cells, Operand out) noexcept nogil:
    move_any(GATHER_OUTPUTS, dy, cells, out, Offsets(NULL, 0))


cdef void gather_outputs_across(Channels dy, Cells cells, Operand out) noexcept nogil:
    move_any(GATHER_OUTPUTS_ACROSS, dy, cells, out, Offsets(NULL, 0))


cdef void gather_filters(Channels filters, Cells cells, Operand out) noexcept nogil:
    move_any(GATHER_FILTERS, filters, cells, out, Offsets(NULL, 0))


cdef void scatter_filters(Operand given, Cells cells, Channels filters) noexcept nogil:
    move_any(SCATTER_FILTERS, filters, cells, given, Offsets(NULL, 0))
