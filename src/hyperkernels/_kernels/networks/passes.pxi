# One tile's way through a list of operations, in each direction.
#
# Uses:
#   networks/model: MOST_TILE_VECTORS Net Packed
#   networks/plan: Graph Plan is_empty
#   operations/operation: Band Form MAX_SOURCES Operation Span Visit add_span copy_span units_of
#     vectors_in

cdef struct Pass:
    Packed model
    const Plan* plan
    Lanes* data
    Lanes* room
    Size capacity  # vectors of samples that the data and the room were sized for
    Size count  # samples
    bint keeps_notes
    Band band
    Size picture
    uint64_t key
    const Lanes* counted


cdef inline Pass pass_over(
    Packed model, const Plan* plan, Lanes* data, Lanes* room, Size capacity, Size count
) noexcept nogil:
    cdef bint keeps_notes = plan == &model.net.tape
    return Pass(model, plan, data, room, capacity, count, keeps_notes, Band(0, 1), 0, 0, NULL)


cdef inline Tile tile_in(const Pass* p, Parcel planes, Size value) noexcept nogil:
    cdef Form form = p.model.net.graph.forms[value]
    cdef Lanes* data = carved(p.data, Parcel(planes.start * p.capacity, planes.stop * p.capacity))
    return Tile(data, form.dim, units_of(form), ceil_div(p.count, WIDTH))


cdef inline Tile value_in(const Pass* p, Size value) noexcept nogil:
    return tile_in(p, p.plan.places[value].value, value)


cdef inline Tile change_in(const Pass* p, Size value) noexcept nogil:
    return tile_in(p, p.plan.places[value].change, value)


cdef inline void* see_values(const Pass* p, Size k, Visit* v) noexcept nogil:
    """Fills in all but dx and dy, and returns operation k."""
    cdef const Net* net = p.model.net
    cdef void* op = net.graph.operations[k]
    cdef int j
    for j in range((<Operation>op).source_count):
        v.x[j] = value_in(p, (<Operation>op).sources[j])
    v.y = value_in(p, k + 1)
    v.notes = p.data + p.plan.places[k + 1].notes.start * p.capacity if p.keeps_notes else NULL
    v.room, v.packed = p.room, p.model.data + net.packed[k].start
    v.capacity, v.count, v.band, v.picture, v.key = p.capacity, p.count, p.band, p.picture, p.key
    v.counted = p.counted
    return op


cdef inline void* begin_visit(const Pass* p, Size k, Visit* v) noexcept nogil:
    permit_bytes(p.room, p.model.net.room_size * p.capacity * sizeof(Lanes))  # each carves it anew
    return see_values(p, k, v)


cdef inline void start_in_place(Operation op, Band band, Tile* target, Tile* source) noexcept nogil:
    if op.in_place and target.data != source.data:
        copy_span(target, source, vectors_in(band, op.form, source.width))


cdef void step_forward(const Pass* p, Size k) noexcept nogil:
    cdef Visit v
    cdef void* op = begin_visit(p, k, &v)
    start_in_place(<Operation>op, p.band, &v.y, &v.x[0])
    (<Operation>op).forward(&v)


cdef inline Tile run_forward(const Pass* p) noexcept nogil:
    cdef Size k, count = p.model.net.graph.count
    for k in range(count):
        step_forward(p, k)
    return value_in(p, count)


cdef Tile run_tangent(const Pass* p, Size first) noexcept nogil:
    """After the forward pass, from the changes of the values up to `first` to the output's."""
    cdef Size k, count = p.model.net.graph.count
    cdef Visit v
    cdef void* op
    cdef int j
    for k in range(first, count):
        op = begin_visit(p, k, &v)
        for j in range((<Operation>op).source_count):
            v.dx[j] = change_in(p, (<Operation>op).sources[j])
        v.dy = change_in(p, k + 1)
        start_in_place(<Operation>op, p.band, &v.dy, &v.dx[0])
        (<Operation>op).tangent(&v)
    return change_in(p, count)


cdef void step_backward(const Pass* p, Size k, const bint* wanted) noexcept nogil:
    """`wanted` says which values need a gradient; without it, all do. Extras are left to add."""
    cdef Visit v
    cdef void* op = begin_visit(p, k, &v)
    cdef Parcel extra
    cdef Size source
    cdef int j
    for j in range((<Operation>op).source_count):
        source, extra = (<Operation>op).sources[j], p.plan.places[k + 1].extras[j]
        v.dx[j] = change_in(p, source) if is_empty(extra) else tile_in(p, extra, source)
        v.adding[j] = p.plan.places[k + 1].adding[j]
        if wanted and not wanted[source] and not (j == 0 and (<Operation>op).in_place):
            v.dx[j].data = NULL
    v.dy = change_in(p, k + 1)
    start_in_place(<Operation>op, p.band, &v.dx[0], &v.dy)
    (<Operation>op).backward(&v)


cdef void add_extra(const Pass* p, Size k, int j) noexcept nogil:
    cdef const Graph* g = &p.model.net.graph
    cdef Size source = (<Operation>g.operations[k]).sources[j]
    cdef Tile change = change_in(p, source)
    cdef Tile extra = tile_in(p, p.plan.places[k + 1].extras[j], source)
    add_span(&change, &extra, vectors_in(p.band, g.forms[source], change.width))


cdef void pull_through(const Pass* p, Size k) noexcept nogil:
    cdef int j
    step_backward(p, k, NULL)
    for j in range(MAX_SOURCES):
        if not is_empty(p.plan.places[k + 1].extras[j]):
            add_extra(p, k, j)


cdef Tile run_backward(const Pass* p) noexcept nogil:
    """After the forward pass, from the gradient at the output to that at the input."""
    cdef Size k
    for k in range(p.model.net.graph.count - 1, -1, -1):
        pull_through(p, k)
    return change_in(p, 0)


cdef inline int read_values(Stack* samples, cnp.ndarray parts, Form form) except -1:
    return read_stack(samples, parts, units_of(form), form.dim)


cdef inline void load_samples(
    const Stack* samples, Size start, Size count, const int64_t* order, const Tile* x
) noexcept nogil:
    """From `start` on, or those that `order` lists. Real samples fill the first component."""
    load_units(samples, start, count, order, x, Span(0, x.units))


cdef void load_units(
    const Stack* samples, Size start, Size count, const int64_t* order, const Tile* x, Span units
) noexcept nogil:
    cdef int64_t offsets[MOST_TILE_VECTORS * WIDTH]
    cdef Size i, first, length, unit = units.first, stop = units.first + units.length
    cdef Size line = unit // samples.length if samples.line_count > 1 else 0
    cdef View v
    cdef int c
    if samples.axes > 1:
        for i in range(count):
            offsets[i] = sample_offset(samples, order[i] if order else start + i)
        order = offsets
    while unit < stop:
        first = unit - line * samples.length
        length = min(samples.length - first, stop - unit)
        v = moved(transposed(line_of(samples, line)), first, 0 if order else start)
        if samples.axes > 1:
            v.column_step = 1
        load_block(v, planes_from(x, unit), length, count, order)
        unit += length
        line += 1
    for c in range(samples.line.dim, x.dim):
        fill(x.data + c * plane_size(x) + units.first * x.width, units.length * x.width, 0)


cdef inline void store_samples(View samples, Size start, Size count, const Tile* y) noexcept nogil:
    store_block(moved(transposed(samples), 0, start), planes_of(y), y.units, count)
