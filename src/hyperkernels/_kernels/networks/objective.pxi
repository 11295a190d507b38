# The loss of some samples and its gradient. Tiles of them go forwards and backwards on their own
# tapes, and then strips of the parameters sum their gradients over the tapes, in order. Shapes
# alone decide the tiles, so the number of threads cannot change a bit.
#
# Uses:
#   algebras/microkernel: BLOCK_VECTORS
#   networks/losses: loss_size tile_loss
#   networks/model: Model Net Packed output_form
#   networks/optimizers: Step
#   networks/parameters: GRADIENT Parameters Part
#   networks/passes: Pass add_extra begin_visit change_in pass_over step_backward step_forward
#     value_in
#   networks/phases: BACKWARD_MOVE FORWARD_MOVE LOAD_MOVE LOSS_MOVE Move Phase Schedule
#   networks/plan: Graph
#   networks/readouts: Readout Rule
#   networks/samples: Data Samples TILE_SAMPLES load_inputs pick_samples
#   operations/operation: Band Operation Span Strip Visit units_in

cdef enum:
    MOST_TAPES = 32  # a larger batch is summed in several rounds
    # A batch of one tile, between these costs, is halved: worth two threads, but not in bands.
    LEAST_HALVED_CYCLES = 96000
    MOST_HALVED_CYCLES = 2000000


cdef struct Batch:
    const Data* data
    Size start  # in the order that `shuffle` gives
    Size count
    uint64_t shuffle  # 0 for none
    uint64_t key  # for the operations' random choices, or 0 for none
    bint differentiating
    const Step* step  # optional: each strip takes it as soon as it is summed, while still in cache


cdef class Objective(Job):
    cdef Parameters parameters
    cdef Schedule schedule
    cdef Rule rule
    cdef Readout readout
    cdef Size batch_size
    cdef Size width
    cdef Lanes* tapes
    cdef Size tape_count
    cdef Size tape_size
    cdef Parcel room
    cdef Parcel loss_room
    cdef double share_of_work  # for the progress bar

    # What the tasks work on: the batch, the round of it that is on the tapes, and its phase.
    cdef Batch batch
    cdef Span round
    cdef Size tile_count
    cdef const Phase* phase  # NULL while strips are at work
    cdef bint summing
    cdef double losses[MOST_TAPES]

    def __init__(self, Parameters parameters not None, Rule rule, Size batch_size):
        cdef const Net* net = parameters.packed.net
        cdef Size size = 0, vectors = ceil_div(batch_size, WIDTH)
        cdef double cycles = 3 * net.cycles * vectors
        self.parameters, self.rule, self.batch_size = parameters, rule, batch_size
        self.repeats = True
        if rule is not None:
            self.readout = rule.for_outputs(output_form(net))
        self.width = even_step(vectors, TILE_SAMPLES // WIDTH, 1)
        if self.width == vectors >= 2 * BLOCK_VECTORS:
            if LEAST_HALVED_CYCLES < cycles <= MOST_HALVED_CYCLES:
                self.width = ceil_div(self.width, 2)
        self.tape_count = min(ceil_div(vectors, self.width), <Size>MOST_TAPES)
        self.tape_size = net.tape.size * self.width
        self.tapes = <Lanes*>self.allocate(self.tape_size, self.tape_count * sizeof(Lanes))
        self.room = carve(&size, net.room_size * self.width)
        self.loss_room = carve(&size, loss_size(&self.readout, self.width))
        self.prepare(max(self.tape_count, parameters.part_count), cycles / 4, size)
        self.schedule = Schedule()
        self.schedule.plan(net, self.width, ceil_div(self.threads, self.tape_count))

    cdef double share_done(self, Size count) noexcept nogil:
        return self.share_of_work

    cdef inline Pass pass_on(self, Size tile, Lanes* scratch) noexcept nogil:
        cdef Packed model = self.parameters.packed
        cdef Size first = tile * self.width * WIDTH
        cdef Pass p = pass_over(
            model, &model.net.tape, self.tapes + tile * self.tape_size, carved(scratch, self.room),
            self.width, min(self.width * WIDTH, self.round.length - first)
        )
        p.keeps_notes = self.batch.differentiating
        if self.batch.key:
            p.key = scrambled(self.batch.key + self.round.first + first) | 1
        return p

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        if self.phase:
            self.make_moves(index // self.phase.bands, index % self.phase.bands, scratch)
            return
        if self.summing:
            self.sum_part(&self.parameters.parts[index], scratch)
        if self.batch.step and self.round.first + self.round.length == self.batch.count:
            self.parameters.update(&self.parameters.parts[index], self.batch.step[0])

    cdef void make_moves(self, Size tile, Size band, Lanes* scratch) noexcept nogil:
        cdef int64_t order[TILE_SAMPLES]
        cdef Pass p = self.pass_on(tile, scratch)
        cdef const Graph* g = &p.model.net.graph
        cdef const Data* data = self.batch.data
        cdef Size k, stop = self.phase.stop, first = self.round.first + tile * self.width * WIDTH
        cdef Tile x, y, dy
        cdef Move move
        cdef bint is_picked = False
        p.band = Band(band, self.phase.bands)
        if not self.batch.differentiating:
            stop = min(stop, self.schedule.forward_moves)
        for k in range(self.phase.first, stop):
            move = self.schedule.moves[k]
            if move.kind in (LOAD_MOVE, LOSS_MOVE) and not is_picked:
                pick_samples(data, self.batch.start + first, p.count, self.batch.shuffle, order)
                is_picked = True
            if move.kind == LOAD_MOVE:
                x = value_in(&p, 0)
                load_inputs(data, order, p.count, &x, units_in(p.band, g.forms[0]))
            elif move.kind == FORWARD_MOVE:
                step_forward(&p, move.operation)
            elif move.kind == LOSS_MOVE:
                y, dy = value_in(&p, g.count), change_in(&p, g.count)
                self.losses[tile] = tile_loss(
                    &self.readout, data, order, p.count, 1.0 / self.batch.count, &y, &dy,
                    carved(scratch, self.loss_room)
                )
            elif move.kind == BACKWARD_MOVE:
                step_backward(&p, move.operation, self.schedule.wanted)
            else:
                add_extra(&p, move.operation, move.source)

    cdef void sum_part(self, const Part* part, Lanes* scratch) noexcept nogil:
        cdef Strip sums = self.parameters.strip(part, GRADIENT)
        cdef Size tile, k = part.entry.operation
        cdef Pass p
        cdef Visit v
        cdef void* op
        for tile in range(self.tile_count):
            p = self.pass_on(tile, scratch)
            op = begin_visit(&p, k, &v)
            v.dy = change_in(&p, k + 1)
            (<Operation>op).gradient(&v, &sums, tile > 0 or self.round.first > 0)

    cdef void spread_parts(self, bint summing) noexcept nogil:
        self.phase = NULL
        self.summing = summing
        self.spread(self.parameters.part_count)

    cdef double pass_batch(self, Batch batch) noexcept nogil:
        """The mean loss. If it is not finite, no step is taken."""
        cdef Size k, most = self.tape_count * self.width * WIDTH, first = 0
        cdef double loss = 0
        self.batch = batch
        while first < batch.count and not self.should_stop(self.scratch, 1):
            self.round = Span(first, min(most, batch.count - first))
            self.tile_count = ceil_div(self.round.length, self.width * WIDTH)
            for k in range(self.schedule.phase_count):
                self.phase = &self.schedule.phases[k]
                if batch.differentiating or self.phase.first < self.schedule.forward_moves:
                    self.spread(self.tile_count * self.phase.bands)
                if self.is_long:
                    self.should_stop(self.scratch, 1)
            for k in range(self.tile_count):
                loss += self.losses[k]
            if batch.step and not math.isfinite(loss):
                break
            if batch.differentiating:
                self.spread_parts(True)
            first += most
        return loss

    cdef void take_step(self, const Step* step) noexcept nogil:
        """After a batch that was passed without one."""
        self.batch.step = step
        self.spread_parts(False)

    cdef Size first_broken_operation(self) noexcept nogil:
        """The first with a result on the tapes that is not finite; else the last."""
        cdef Size k, tile, count = self.parameters.packed.net.graph.count
        cdef Pass p
        cdef Tile y
        for k in range(count):
            for tile in range(self.tile_count):
                p = self.pass_on(tile, self.scratch)
                y = value_in(&p, k + 1)
                if not all_finite(y.data, tile_size(&y)):
                    return k
        return count - 1

    cdef const Data* checked(self, Samples samples) except NULL:
        cdef Model model = self.parameters.model
        model.require_samples(samples.x, model.net.graph.forms[0])
        if not samples.data.has_classes:
            model.require_samples(samples.y, output_form(&model.net))
        elif self.rule is None:
            raise ValueError("class labels need a readout")
        return &samples.data

    def evaluate(self, Samples samples not None, bint differentiating):
        """The mean loss; with `differentiating`, its gradient goes to the GRADIENT slot."""
        cdef Batch batch = Batch(
            self.checked(samples), 0, samples.data.count, 0, 0, differentiating, NULL
        )
        cdef double loss
        with nogil:
            loss = self.pass_batch(batch)
        self.raise_if_stopped()
        return loss
