# The moves that take one tile of a batch forwards and backwards, grouped into phases. Threads wait
# for each other only between phases. Where tiles are too few for them, they share each in bands.
#
# Uses:
#   networks/model: Net
#   networks/plan: Graph is_empty planes_in
#   operations/operation: BY_CHANNEL CHANNELWISE Division Form MAX_SOURCES Operation WHOLE

cdef enum:
    BAND_CYCLES = 12000  # a band with less work than this does not pay for the wait after it


cdef enum MoveKind:
    LOAD_MOVE
    FORWARD_MOVE
    LOSS_MOVE
    BACKWARD_MOVE
    EXTRA_MOVE  # adds an extra gradient
    # These end a phase, after which a loss in Python or an operation concludes from all the tiles.
    OUTPUT_MOVE
    FORWARD_TALLY_MOVE
    BACKWARD_TALLY_MOVE


cdef struct Move:
    MoveKind kind
    Size operation
    int source
    Size tally  # where the operation's lies among a tile's


cdef struct Phase:
    Size first
    Size stop
    Size bands
    Size channels  # that its bands divide


cdef inline bint ends_phase(Move move) noexcept nogil:
    return move.kind in (OUTPUT_MOVE, FORWARD_TALLY_MOVE, BACKWARD_TALLY_MOVE)


cdef class Schedule(Arena):
    cdef Move* moves
    cdef Size move_count
    cdef Phase* phases
    cdef Size phase_count
    cdef Size forward_moves  # up to and including the loss
    cdef bint* wanted  # for each value: whether something trainable needs its gradient
    cdef Size most_bands
    cdef Size width

    cdef int plan(self, const Net* net, Size width, Size most_bands, bint sends_outputs) except -1:
        cdef const Graph* g = &net.graph
        cdef Size k, tally = 0, most = 3 + (4 + MAX_SOURCES) * g.count
        cdef Operation op
        cdef Form form = g.forms[0]
        cdef int j
        self.width, self.most_bands = width, most_bands
        self.moves = <Move*>self.allocate(most, sizeof(Move))
        self.phases = <Phase*>self.allocate(most, sizeof(Phase))
        self.wanted = <bint*>self.zeroed(g.count + 1, sizeof(bint))
        self.add(Move(LOAD_MOVE, 0, 0, 0), BY_CHANNEL, form, 8 * planes_in(form))
        for k in range(g.count):
            op = <Operation>g.operations[k]
            self.wanted[k + 1] = op.trained_count > 0
            for j in range(op.source_count):
                self.wanted[k + 1] |= self.wanted[op.sources[j]]
            if op.tally_size:
                self.add(Move(FORWARD_TALLY_MOVE, k, 0, tally), op.division, op.form, op.cycles)
                tally += op.tally_size
            self.add(Move(FORWARD_MOVE, k, 0, 0), op.division, op.form, op.cycles)
        if sends_outputs:
            self.add(Move(OUTPUT_MOVE, 0, 0, 0), WHOLE, form, 0)
        self.add(Move(LOSS_MOVE, 0, 0, 0), WHOLE, form, 0)
        self.forward_moves = self.move_count
        for k in range(g.count - 1, -1, -1):
            op = <Operation>g.operations[k]
            tally -= op.tally_size
            if op.tally_size:
                self.add(Move(BACKWARD_TALLY_MOVE, k, 0, tally), op.division, op.form, op.cycles)
            if self.wanted[k + 1]:
                self.add_backward(net, k)
        return 0

    cdef void add_backward(self, const Net* net, Size k) noexcept:
        cdef Operation op = <Operation>net.graph.operations[k]
        cdef Form form
        cdef int j
        cdef bint sends = False
        for j in range(op.source_count):
            sends |= self.wanted[op.sources[j]]
        if sends or op.in_place or op.spans_positions:
            self.add(Move(BACKWARD_MOVE, k, 0, 0), op.division, op.given[0], op.cycles)
        else:  # at most, it has its own channels' part of the parameters' gradient to note
            self.add(Move(BACKWARD_MOVE, k, 0, 0), CHANNELWISE, op.form, 0)
        for j in range(op.source_count):
            if self.wanted[op.sources[j]] and not is_empty(net.tape.places[k + 1].extras[j]):
                form = net.graph.forms[op.sources[j]]
                self.add(Move(EXTRA_MOVE, k, j, 0), CHANNELWISE, form, planes_in(form))

    cdef void add(self, Move move, Division division, Form form, double cycles) noexcept:
        cdef Phase* last = &self.phases[self.phase_count - 1] if self.phase_count else NULL
        cdef Size bands = <Size>min(<double>self.most_bands, cycles * self.width / BAND_CYCLES)
        bands = 1 if division == WHOLE else max(1, min(bands, form.channels))
        cdef bint joins = False
        if last and last.bands == 1:
            joins = bands == 1
        elif last:
            joins = division == CHANNELWISE and form.channels == last.channels
        if not joins or ends_phase(self.moves[self.move_count - 1]):
            last = &self.phases[self.phase_count]
            last[0] = Phase(self.move_count, self.move_count, bands, form.channels)
            self.phase_count += 1
        self.moves[self.move_count] = move
        self.move_count += 1
        last.stop = self.move_count
