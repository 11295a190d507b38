# Carries enclosures through a list of operations.
#
# Uses:
#   networks/model: Net Packed
#   networks/passes: Pass value_in
#   networks/plan: Graph planes_in
#   operations/enclosures: Enclosure MAX_DIRECTIONS enclosure_tiles merge_radii radius_size reach_of
#     repeat_radii
#   operations/operation: MAX_SOURCES Operation Visit

cdef enum:
    MOST_WEIGHED_READERS = 2  # of a value: the sum of two gradients is rounded relative to itself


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
    Parcel least_radii  # that are worth a direction
    # Only for one that weighs errors by a backward pass, which then keeps its notes on the tape.
    Parcel* added  # to each value's radii, and then what its operation needs to choose lines
    Parcel tape
    Size size


cdef Size count_bends(const Net* net) noexcept:
    return sum([
        not (<Operation>net.graph.operations[k]).is_affine for k in range(net.graph.count)
    ])


cdef bint can_weigh_errors(const Net* net) noexcept:
    cdef Operation op
    cdef Size k
    for k in range(net.graph.count):
        op = <Operation>net.graph.operations[k]
        if op.trainable or not op.tells_added or net.graph.readers[k] > MOST_WEIGHED_READERS:
            return False
    return True


cdef inline bint adds_by_component(const Bounder* b, Size value) noexcept nogil:
    if not (b.by_component and value):
        return b.by_component
    return (<Operation>b.model.net.graph.operations[value - 1]).keeps_components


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
    cdef Size k, notes = 0, planes = 0, room = net.room_size, units = units_of(net.graph.forms[0])
    cdef Operation op
    if directions > MAX_DIRECTIONS:
        raise ValueError(f"an enclosure has at most {MAX_DIRECTIONS} directions, got {directions}")
    b.model, b.directions, b.by_component = model, directions, by_component
    b.bounds = <const Lanes**>arena.allocate(net.graph.count, sizeof(void*))
    for k in range(net.graph.count):
        op = <Operation>net.graph.operations[k]
        b.bounds[k] = op.prepare_bounds(model.data + net.packed[k].start, by_component, arena)
        notes, units = max(notes, op.notes_size), max(units, units_of(op.form))
        planes = max(planes, planes_in(op.form))
        room = max(room, op.room_size + op.bound_room_size)
    b.values = carve(&b.size, net.live.size * enclosure_tiles(directions))
    b.notes = carve(&b.size, notes)
    b.room = carve(&b.size, room)
    b.merged = carve(&b.size, MAX_SOURCES * units if by_component else 0)
    b.least_radii = carve(&b.size, planes if by_component else 0)
    return b


cdef int make_room_to_weigh(Bounder* b, Arena arena) except -1:
    cdef const Graph* g = &b.model.net.graph
    cdef Size k, planes
    b.added = <Parcel*>arena.allocate(g.count + 1, sizeof(Parcel))
    for k in range(g.count + 1):
        planes = planes_in(g.forms[k]) if b.by_component else units_of(g.forms[k])
        if b.by_component and k:
            planes += (<Operation>g.operations[k - 1]).line_planes
        b.added[k] = carve(&b.size, planes)
    b.tape = carve(&b.size, b.model.net.tape.size)
    return 0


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


cdef inline Pass tape_of(const Blocks* blocks) noexcept nogil:
    cdef const Bounder* b = blocks.bounder
    cdef Pass p = pass_over(
        b.model, &b.model.net.tape, piece_of(blocks, b.tape), piece_of(blocks, b.room),
        blocks.capacity, blocks.count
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


cdef void add_share_of_reach(const Enclosure* e, real share) noexcept nogil:
    """To pay for a gradient at this value that is rounded by that share of itself."""
    cdef Enclosure units = by_radius(e)
    cdef Size i
    for i in range(radius_size(e)):
        e.added[i] = fma(share, reach_of(&units, i), e.added[i])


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
    if b.added:
        y.added = piece_of(blocks, b.added[k + 1])
        v.notes = tape_of(blocks).data + b.model.net.tape.places[k + 1].notes.start * v.capacity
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
    if b.added and b.model.net.graph.readers[k + 1] > 1:
        add_share_of_reach(&y, EPSILON)
    if merges:
        repeat_radii(&y)


cdef void note_given_errors(const Blocks* blocks) noexcept nogil:
    """The gradient at the input may be gathered, and then summed along each direction."""
    cdef Enclosure given = enclosure_in(blocks, 0)
    if blocks.bounder.added:
        given.added = piece_of(blocks, blocks.bounder.added[0])
        copy(given.added, given.radius, radius_size(&given))
        add_share_of_reach(&given, (given.centre.dim * given.centre.units + 2) * EPSILON)


cdef Enclosure run_enclosure(const Blocks* blocks) noexcept nogil:
    """From the enclosure of value 0 to that of the output."""
    cdef Size k, count = blocks.bounder.model.net.graph.count
    note_given_errors(blocks)
    for k in range(count):
        step_enclosure(blocks, k)
    return enclosure_in(blocks, count)
