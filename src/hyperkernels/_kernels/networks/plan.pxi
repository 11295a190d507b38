# Where a network's values lie in a tile's scratch. Value 0 is the input, and operation k makes
# value k + 1. Sizes are in planes, so one plan serves tiles of any width.
#
# Uses:
#   operations/operation: Form MAX_SOURCES Operation units_of

cdef struct Place:
    Parcel value
    Parcel change  # its tangent or gradient
    Parcel notes  # of the operation that makes it
    # A value that is read twice gets two gradients, and all but the first to arrive are added to
    # `change`. By the source of the operation that sends one: whether that adds it itself, and
    # otherwise where it lands first.
    bint adding[MAX_SOURCES]
    Parcel extras[MAX_SOURCES]


cdef struct Plan:
    Place* places
    Size size


cdef struct Graph:
    Size count  # operations
    void** operations
    Form* forms
    Size* last_reader
    Size* readers  # how many


cdef inline Size planes_in(Form form) noexcept nogil:
    return form.dim * units_of(form)


cdef inline bint is_empty(Parcel parcel) noexcept nogil:
    return parcel.stop == parcel.start


cdef int plan_by_liveness(Plan* plan, const Graph* g, Arena arena) except -1:
    """For passes that keep nothing: a buffer is used again once its value has been read."""
    cdef Size* buffers = <Size*>arena.zeroed(g.count + 1, sizeof(Size))
    cdef Size k, source
    cdef Operation op
    cdef list sizes = [planes_in(g.forms[0])], free = []
    cdef Parcel* parcels
    for k in range(g.count):
        op = <Operation>g.operations[k]
        dying = {op.sources[j] for j in range(op.source_count) if g.last_reader[op.sources[j]] == k}
        is_read_twice = op.source_count == 2 and op.sources[0] == op.sources[1]
        if op.in_place and op.sources[0] in dying and not is_read_twice:
            buffers[k + 1] = buffers[op.sources[0]]
            dying.remove(op.sources[0])
        elif free:
            buffers[k + 1] = free.pop()
        else:
            buffers[k + 1] = len(sizes)
            sizes.append(0)
        sizes[buffers[k + 1]] = max(sizes[buffers[k + 1]], planes_in(g.forms[k + 1]))
        for source in dying:
            free.append(buffers[source])
    parcels = <Parcel*>arena.allocate(len(sizes), sizeof(Parcel))
    for k in range(len(sizes)):
        parcels[k] = carve(&plan.size, sizes[k])
    plan.places = <Place*>arena.zeroed(g.count + 1, sizeof(Place))
    for k in range(g.count + 1):
        plan.places[k].value = parcels[buffers[k]]
    return 0


cdef bint* list_forgotten(const Graph* g, Arena arena) except NULL:
    """For each value, whether nothing needs it after the forward pass."""
    cdef bint* forgotten = <bint*>arena.zeroed(g.count + 1, sizeof(bint))
    cdef Operation op
    cdef Size k
    for k in range(g.count - 1, -1, -1):
        op = <Operation>g.operations[k]
        if g.readers[op.sources[0]] == 1:
            forgotten[op.sources[0]] = forgotten[k + 1] if op.in_place else op.forgets_sources
    return forgotten


cdef int plan_tape(Plan* plan, const Graph* g, Arena arena) except -1:
    """For a forward pass that others follow. Only a value that is read once is overwritten.

    A forgotten value lies where its change will, which keeps more of a large tape in cache.
    """
    cdef const bint* forgotten = list_forgotten(g, arena)
    cdef Place* place
    cdef Operation op
    cdef Size k, source
    cdef int j
    plan.places = <Place*>arena.zeroed(g.count + 1, sizeof(Place))
    plan.places[0].value = carve(&plan.size, planes_in(g.forms[0]))
    plan.places[0].change = carve(&plan.size, planes_in(g.forms[0]))
    for k in range(g.count):
        op, place = <Operation>g.operations[k], &plan.places[k + 1]
        if op.in_place and g.readers[op.sources[0]] == 1:
            place.value = plan.places[op.sources[0]].value
            place.change = plan.places[op.sources[0]].change
        else:
            if op.changes_in_place and g.readers[op.sources[0]] == 1:
                place.change = plan.places[op.sources[0]].change
            else:
                place.change = carve(&plan.size, planes_in(op.form))
            place.value = place.change if forgotten[k + 1] else carve(
                &plan.size, planes_in(op.form)
            )
        place.notes = carve(&plan.size, op.notes_size)
        for j in range(op.source_count):
            source = op.sources[j]
            if g.last_reader[source] != k or (j > 0 and source == op.sources[0]):
                place.adding[j] = op.accumulates
                if not op.accumulates:
                    place.extras[j] = carve(&plan.size, planes_in(g.forms[source]))
    return 0
