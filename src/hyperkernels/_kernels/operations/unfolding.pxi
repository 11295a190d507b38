# A convolution of very few samples, whose lanes run across the positions.
#
# Uses:
#   algebras/routes: multiply_views
#   operations/filters: FilterOperation
#   operations/operation: Parameter Span Visit units_of
#   operations/weighted: BIAS WEIGHT
#   operations/windows: Axis position_of

cdef void unfold(
    const Tile* x, const Axis* axes, Size sample, Span span, const real* fills, real* out
) noexcept nogil:
    """One sample's windows, as [component][channel][tap][position]."""
    cdef Axis rows = axes[0], columns = axes[1]
    cdef Size channel, a, b, i, j, row, column, at, positions = rows.size * columns.size
    cdef Size channels = x.units // positions
    cdef const real* image
    cdef real padding
    cdef int c
    for c in range(x.dim):
        for channel in range(span.first, span.first + span.length):
            image = <const real*>(x.data + (c * channels + channel) * positions) + sample
            padding = fills[c * channels + channel]
            for a in range(rows.kernel):
                for b in range(columns.kernel):
                    for i in range(rows.outputs):
                        row = position_of(rows, i, a)
                        for j in range(columns.outputs):
                            column = position_of(columns, j, b)
                            at = (row * columns.size + column) * WIDTH
                            out[j] = padding if min(row, column) < 0 else image[at]
                        out += columns.outputs


cdef real* read_row(const Parameter* p, Arena arena) except NULL:
    """As [component][column]."""
    cdef real* row = <real*>arena.zeroed(p.dim * p.columns, sizeof(real))
    gather(p.given, planes_at(row, 0, p.columns), 1, p.columns, NULL)
    return row


cdef void to_lane(
    const real* values, const real* bias, Size rows, Size length, Size lane, Lanes* out
) noexcept nogil:
    """The first sample fills every lane, so that those without one hold ordinary numbers."""
    cdef Size row, i
    cdef real offset
    for row in range(rows):
        offset = bias[row] if bias else 0
        for i in range(row * length, (row + 1) * length):
            if lane:
                (<real*>(out + i))[lane] = values[i] + offset
            else:
                out[i] = splat(values[i] + offset)


cdef bint correlate_unfolded(FilterOperation op, const Visit* v) except -1:
    """Sample by sample, with the lanes across the positions."""
    cdef View weight = op.parameters[<int>WEIGHT].given
    cdef int dim = op.form.dim
    cdef Size sample, group, positions = op.form.positions
    cdef Span channels
    if weight.dim != dim or 3 * v.count > WIDTH:
        return False
    cdef Arena arena = Arena()
    cdef real* windows = <real*>arena.allocate(dim * op.inputs * positions, sizeof(real))
    cdef real* results = <real*>arena.allocate(dim * units_of(op.form), sizeof(real))
    cdef real* fills = read_row(&op.parameters[op.fill_index], arena)
    cdef real* bias = read_row(&op.parameters[<int>BIAS], arena) if op.has_bias else NULL
    for sample in range(v.count):
        for group in range(op.groups):
            channels = Span(group * op.group_inputs, op.group_inputs)
            unfold(&v.x[0], op.axes, sample, channels, fills, windows)
            multiply_views(
                op.fast.forward, op.direct.forward,
                moved(weight, group * op.group_outputs, 0),
                view_of(planes_at(windows, positions, op.inputs * positions), dim),
                view_of(
                    planes_at(
                        results + group * op.group_outputs * positions,
                        positions, units_of(op.form)
                    ), dim
                ),
                op.group_outputs, positions, op.inputs
            )
        to_lane(results, bias, dim * op.units, positions, sample, v.y.data)
    return True
