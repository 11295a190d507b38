# Carries enclosures through a list of operations.
#
# Uses:
#   networks/model: Net Packed output_form
#   networks/passes: Pass value_in
#   operations/enclosures: Enclosure MAX_DIRECTIONS enclosure_tiles merge_radii radius_size
#     repeat_radii
#   operations/operation: MAX_SOURCES Operation Visit

cdef enum:
    MOST_SEPARATE_RADII = 2  # components: a product's bound costs the square of their number
    LEAST_SEPARATE_DEPTH = 3  # matrices, over which the tighter bound makes up for that


cdef struct Bounder:
    # A packed network, ready to enclose. Parcels are in planes.
    Packed model
    const Lanes** bounds  # of each operation
    Size directions  # at most
    bint by_component
    Parcel values
    Parcel notes
    Parcel room
    Parcel merged  # radii, for an operation that takes one for each number
    Size size


cdef bint favours_components(const Net* net) noexcept:
    """Going between a ball and a box loses each time, so only where no operation has to."""
    cdef Size k, products = 0
    for k in range(net.graph.count):
        if not (<Operation>net.graph.operations[k]).keeps_components:
            return False
        products += (<Operation>net.graph.operations[k]).parameters[0].decays
    return 1 < output_form(net).dim <= MOST_SEPARATE_RADII and products >= LEAST_SEPARATE_DEPTH


cdef double bound_cycles(const Net* net, Size directions) noexcept nogil:
    """A rough cost for a vector of blocks. It errs high, which only forgoes marginal proofs."""
    cdef double cycles = (1 + directions) * net.cycles
    cdef Size k
    for k in range(net.graph.count):
        cycles += (<Operation>net.graph.operations[k]).bound_cycles
    return cycles


cdef Bounder* make_bounder(
    Packed model, Size directions, bint by_component, Arena arena
) except NULL:
    cdef const Net* net = model.net
    cdef Bounder* b = <Bounder*>arena.zeroed(1, sizeof(Bounder))
    cdef Size k, notes = 0, room = net.room_size, units = units_of(net.graph.forms[0])
    cdef Operation op
    if directions > MAX_DIRECTIONS:
        raise ValueError(f"an enclosure has at most {MAX_DIRECTIONS} directions, got {directions}")
    b.model, b.directions, b.by_component = model, directions, by_component
    b.bounds = <const Lanes**>arena.allocate(net.graph.count, sizeof(void*))
    for k in range(net.graph.count):
        op = <Operation>net.graph.operations[k]
        b.bounds[k] = op.prepare_bounds(model.data + net.packed[k].start, by_component, arena)
        notes, units = max(notes, op.notes_size), max(units, units_of(op.form))
        room = max(room, op.room_size + op.bound_room_size)
    b.values = carve(&b.size, net.live.size * enclosure_tiles(directions))
    b.notes = carve(&b.size, notes)
    b.room = carve(&b.size, room)
    b.merged = carve(&b.size, MAX_SOURCES * units if by_component else 0)
    return b


cdef struct Blocks:
    # A tile of blocks on its way through a bounder.
    const Bounder* bounder
    Lanes* scratch
    Size capacity
    Size count
    Size picture
    Size directions  # that are in use
    Size ball


cdef inline Lanes* piece_of(const Blocks* blocks, Parcel planes) noexcept nogil:
    cdef Size n = blocks.capacity
    return carved(blocks.scratch, Parcel(planes.start * n, planes.stop * n))


cdef inline Pass pass_of(const Blocks* blocks) noexcept nogil:
    """Its planes are wide enough for a whole enclosure."""
    cdef const Bounder* b = blocks.bounder
    cdef Pass p = pass_over(
        b.model, &b.model.net.live, piece_of(blocks, b.values), piece_of(blocks, b.room),
        blocks.capacity * enclosure_tiles(b.directions), blocks.count
    )
    p.picture = blocks.picture
    return p


cdef inline Enclosure enclosure_on(const Blocks* blocks, Tile centre) noexcept nogil:
    cdef const Bounder* b = blocks.bounder
    cdef Enclosure e = enclosure_at(centre, b.directions, b.by_component)
    e.directions, e.ball = blocks.directions, blocks.ball
    return e


cdef inline Enclosure enclosure_in(const Blocks* blocks, Size value) noexcept nogil:
    cdef Pass p = pass_of(blocks)
    return enclosure_on(blocks, value_in(&p, value))


cdef void step_enclosure(const Blocks* blocks, Size k) noexcept nogil:
    cdef const Bounder* b = blocks.bounder
    cdef Pass p = pass_of(blocks)
    cdef Visit v
    cdef void* op = see_values(&p, k, &v)
    cdef Enclosure x[MAX_SOURCES]
    cdef Enclosure y = enclosure_on(blocks, v.y)
    cdef bint merges = b.by_component and not (<Operation>op).keeps_components
    cdef Lanes* merged = piece_of(blocks, b.merged)
    cdef int j
    v.capacity, v.notes, v.bounds = blocks.capacity, piece_of(blocks, b.notes), b.bounds[k]
    permit_bytes(v.notes, (b.notes.stop - b.notes.start) * v.capacity * sizeof(Lanes))
    permit_bytes(v.room, (b.room.stop - b.room.start) * v.capacity * sizeof(Lanes))
    for j in range((<Operation>op).source_count):
        x[j] = enclosure_on(blocks, v.x[j])
        if merges:
            merge_radii(&x[j], merged)
            merged += plane_size(&v.x[j])
    y.by_component = x[0].by_component
    if (<Operation>op).in_place:
        if v.y.data != v.x[0].data:
            copy(v.y.data, v.x[0].data, (1 + y.directions) * tile_size(&v.y))
        if y.radius != x[0].radius:
            copy(y.radius, x[0].radius, radius_size(&y))
        x[0], v.x[0] = y, v.y
    (<Operation>op).enclose(&v, x, &y)
    if merges:
        repeat_radii(&y)


cdef Enclosure run_enclosure(const Blocks* blocks) noexcept nogil:
    """From the enclosure of value 0 to that of the output."""
    cdef Size k, count = blocks.bounder.model.net.graph.count
    for k in range(count):
        step_enclosure(blocks, k)
    return enclosure_in(blocks, count)
