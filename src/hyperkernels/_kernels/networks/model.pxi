# A list of operations with its plans, and the packing of its parameters for one call.
#
# Uses:
#   algebras/microkernel: BLOCK_VECTORS
#   networks/plan: Graph Plan plan_by_liveness plan_tape
#   operations/operation: Form Operation Parameter Span Strip form_of units_of

cdef enum:
    STAGED_VECTORS = 256  # of each component of a parameter, on their way to being packed
    TILE_BYTES = 28000  # of the first-level cache
    MOST_TILE_VECTORS = 48
    HEAVY_CYCLES = 100000  # past this the weights outgrow the cache, and a wider tile reuses them


cdef struct Net:
    Graph graph
    Plan live
    Plan tape
    Parcel* packed  # of each operation, in vectors
    Size packed_size
    Size room_size  # planes
    bint spans_positions
    Size tally_size  # of all operations
    double cycles  # a rough cost for one vector of samples


cdef struct Packed:
    # A network with its parameters as they stood at the start of a call.
    const Net* net
    Lanes* data


cdef inline Form output_form(const Net* net) noexcept nogil:
    return net.graph.forms[net.graph.count]


cdef Size tile_width(const Net* net) noexcept nogil:
    """Vectors of samples for a pass that keeps nothing."""
    cdef Size fitting = TILE_BYTES // ((net.live.size + net.room_size) * sizeof(Lanes))
    if net.spans_positions:
        return 1
    if net.cycles > HEAVY_CYCLES:
        return 2 * BLOCK_VECTORS
    fitting = min(fitting // BLOCK_VECTORS * BLOCK_VECTORS, <Size>MOST_TILE_VECTORS)
    return max(<Size>BLOCK_VECTORS, fitting)


cdef inline Size staged_rows(const Parameter* p) noexcept nogil:
    return min(p.rows, 1 + STAGED_VECTORS // p.row_size)


cdef void read_rows(const Parameter* p, const Strip* strip) noexcept nogil:
    """From the caller's array, with zeros in the padding and in any components that it lacks."""
    cdef Size row = p.row_size * WIDTH
    cdef int c
    if p.columns < row or p.given.dim < p.dim:
        for c in range(p.dim):
            fill(strip.data + c * strip.plane, strip.rows.length * p.row_size, 0)
    gather(
        moved(p.given, strip.rows.first, 0), planes_at(strip.data, row, strip.plane * WIDTH),
        strip.rows.length, p.columns, NULL
    )


cdef void pack_operation(Operation op, Lanes* packed, Lanes* staging) noexcept nogil:
    cdef const Parameter* p
    cdef Strip strip
    cdef Size first
    cdef int index
    if op.packed_size:
        packed[0] = 0
    for index in range(op.parameter_count):
        p, first = &op.parameters[index], 0
        while first < p.rows:
            strip = Strip(
                index, Span(first, min(staged_rows(p), p.rows - first)), staging,
                staged_rows(p) * p.row_size
            )
            read_rows(p, &strip)
            if op.reconsider(&strip, packed) and first:
                first = 0
            else:
                op.pack(&strip, packed)
                first += strip.rows.length
    op.finish_packing(packed)


cdef class PackingJob(Job):
    cdef Packed packed

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef const Net* net = self.packed.net
        cdef Lanes* own = carved(self.packed.data, net.packed[index])
        pack_operation(<Operation>net.graph.operations[index], own, scratch)


cdef class Model(Arena):
    """It reads its operations' arrays afresh in each call, so they may be edited in place."""

    cdef Net net
    cdef list operations
    cdef Size staging_size

    def __init__(self, given, list operations):
        """`given` is the input's `Value`."""
        cdef Graph* g = &self.net.graph
        cdef Size k
        self.operations, g.count = operations, len(operations)
        g.operations = <void**>self.allocate(g.count, sizeof(void*))
        g.forms = <Form*>self.allocate(g.count + 1, sizeof(Form))
        g.last_reader = <Size*>self.zeroed(g.count + 1, sizeof(Size))
        g.readers = <Size*>self.zeroed(g.count + 1, sizeof(Size))
        g.forms[0] = form_of(given.shape, given.dim)
        self.net.packed = <Parcel*>self.allocate(g.count, sizeof(Parcel))
        for k in range(g.count):
            self.add(k, <Operation?>operations[k])
        for k in range(g.count):
            if not g.readers[k]:
                raise ValueError(f"no operation reads value {k}")
        plan_by_liveness(&self.net.live, g, self)
        plan_tape(&self.net.tape, g, self)

    cdef int add(self, Size k, Operation op) except -1:
        cdef Graph* g = &self.net.graph
        cdef const Parameter* p
        cdef Size source
        cdef int j
        for j in range(op.source_count):
            source = op.sources[j]
            if not 0 <= source <= k or (g.forms[source].dim, units_of(g.forms[source])) != (
                op.given[j].dim, units_of(op.given[j])
            ):
                raise ValueError(f"operation {k} cannot read value {source}")
            g.last_reader[source] = k
            g.readers[source] += 1
        for j in range(op.parameter_count):
            p = &op.parameters[j]
            self.staging_size = max(self.staging_size, p.dim * staged_rows(p) * p.row_size)
        g.operations[k], g.forms[k + 1] = <void*>op, op.form
        self.net.packed[k] = carve(&self.net.packed_size, op.packed_size)
        self.net.room_size = max(self.net.room_size, op.room_size)
        self.net.cycles += op.cycles
        self.net.spans_positions |= op.spans_positions
        self.net.tally_size += op.tally_size
        return 0

    cdef Packed pack(self, Arena arena) except *:
        cdef PackingJob job = PackingJob.__new__(PackingJob)
        cdef Size count = self.net.graph.count
        job.packed = Packed(&self.net, arena.vectors(self.net.packed_size))
        job.prepare(count, self.net.packed_size, self.staging_size)
        job.run(count)
        return job.packed
