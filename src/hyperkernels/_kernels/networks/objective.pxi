# The loss of some samples and its gradient. Tiles of them go forwards and backwards on their own
# tapes, and then strips of the parameters sum their gradients over the tapes, in order. Shapes
# alone decide the tiles, so the number of threads cannot change a bit.
#
# Uses:
#   algebras/microkernel: BLOCK_VECTORS
#   networks/exchange: Exchange
#   networks/losses: loss_size tile_loss
#   networks/model: Net Packed output_form
#   networks/optimizers: Step
#   networks/parameters: GRADIENT Parameters Part
#   networks/passes: Pass add_extra begin_visit change_in pass_over step_backward step_forward
#     value_in
#   networks/phases: BACKWARD_MOVE BACKWARD_TALLY_MOVE EXTRA_MOVE FORWARD_MOVE FORWARD_TALLY_MOVE
#     LOAD_MOVE LOSS_MOVE Move OUTPUT_MOVE Phase Schedule ends_phase
#   networks/plan: Graph
#   networks/readouts: Readout Rule
#   networks/samples: Data Samples TILE_SAMPLES load_inputs mark_counted pick_samples
#   operations/operation: Band Operation Span Statistics Strip Visit units_in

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
    bint skips_loss
    Statistics statistics
    const Step* step  # optional: each strip takes it as soon as it is summed, while still in cache


cdef class Objective(Job):
    cdef Parameters parameters
    cdef Schedule schedule
    cdef Rule rule
    cdef Readout readout
    cdef Exchange exchange  # optional: in place of our own losses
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
    cdef double* losses
    cdef double* tallies  # of each tape, and then their sums

    def __init__(
        self, Parameters parameters not None, Rule rule, Size batch_size, Exchange exchange
    ):
        cdef const Net* net = parameters.packed.net
        cdef Size size = 0, vectors = ceil_div(batch_size, WIDTH)
        cdef double cycles = 3 * net.cycles * vectors
        self.parameters, self.rule, self.batch_size = parameters, rule, batch_size
        self.exchange, self.repeats = exchange, True
        if exchange is not None and exchange.capacity < batch_size:
            raise ValueError(f"the exchange must hold {batch_size} samples")
        if rule is not None:
            self.readout = rule.for_outputs(output_form(net))
        self.width = even_step(vectors, TILE_SAMPLES // WIDTH, 1)
        if self.width == vectors >= 2 * BLOCK_VECTORS:
            if LEAST_HALVED_CYCLES < cycles <= MOST_HALVED_CYCLES:
                self.width = ceil_div(self.width, 2)
        if net.spans_positions:
            self.width = 1
        self.tape_count = ceil_div(vectors, self.width)
        # Rounds keep the tiles' order, and few large tapes stay in cache.
        if not net.tally_size and exchange is None:
            self.tape_count = min(
                self.tape_count, <Size>thread_count() if net.spans_positions else MOST_TAPES
            )
        self.losses = <double*>self.zeroed(self.tape_count, sizeof(double))
        self.tallies = <double*>self.zeroed(net.tally_size, (self.tape_count + 1) * sizeof(double))
        self.tape_size = net.tape.size * self.width
        self.tapes = <Lanes*>self.allocate(self.tape_size, self.tape_count * sizeof(Lanes))
        self.room = carve(&size, net.room_size * self.width)
        self.loss_room = carve(&size, loss_size(&self.readout, self.width))
        self.prepare(max(self.tape_count, parameters.part_count), cycles / 4, size)
        self.schedule = Schedule()
        self.schedule.plan(
            net, self.width, ceil_div(self.threads, self.tape_count), exchange is not None
        )

    cdef double share_done(self, Size count) noexcept nogil:
        return self.share_of_work

    cdef inline Size offset_of(self, Size tile) noexcept nogil:
        """In the round, whose vectors the tiles share as evenly as they can."""
        cdef Size vectors = ceil_div(self.round.length, WIDTH)
        return min(ceil_div(tile * vectors, self.tile_count) * WIDTH, self.round.length)

    cdef inline Pass pass_on(self, Size tile, Lanes* scratch) noexcept nogil:
        cdef Packed model = self.parameters.packed
        cdef Size first = self.offset_of(tile)
        cdef Pass p = pass_over(
            model, &model.net.tape, self.tapes + tile * self.tape_size, carved(scratch, self.room),
            self.width, self.offset_of(tile + 1) - first
        )
        p.keeps_notes = self.batch.differentiating
        if self.batch.key:
            p.key = scrambled(self.batch.key + self.round.first + first) | 1
        return p

    cdef inline Size first_of(self, Size tile) noexcept nogil:
        return self.batch.start + self.round.first + self.offset_of(tile)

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
        cdef Lanes counted[TILE_SAMPLES]
        cdef Pass p = self.pass_on(tile, scratch)
        cdef const Graph* g = &p.model.net.graph
        cdef const Data* data = self.batch.data
        cdef Size k, stop = self.phase.stop, first = self.first_of(tile)
        cdef Tile x, y, dy
        cdef Move move
        cdef bint is_picked = False
        p.band = Band(band, self.phase.bands)
        if not self.batch.differentiating:
            stop = min(stop, self.schedule.forward_moves)
        if self.batch.statistics.of_batch and p.model.net.tally_size:
            pick_samples(data, first, p.count, self.batch.shuffle, order)
            mark_counted(data, order, p.count, counted)
            is_picked = True
            p.counted = counted
        for k in range(self.phase.first, stop):
            move = self.schedule.moves[k]
            if move.kind in (LOAD_MOVE, OUTPUT_MOVE, LOSS_MOVE) and not is_picked:
                pick_samples(data, first, p.count, self.batch.shuffle, order)
                is_picked = True
            if move.kind == LOAD_MOVE:
                x = value_in(&p, 0)
                load_inputs(data, order, p.count, &x, units_in(p.band, g.forms[0]))
            elif move.kind == FORWARD_MOVE:
                step_forward(&p, move.operation)
            elif move.kind == OUTPUT_MOVE:
                y = value_in(&p, g.count)
                self.exchange.send(self.offset_of(tile), p.count, order, &y)
            elif move.kind == LOSS_MOVE and self.exchange is not None:
                dy = change_in(&p, g.count)
                self.exchange.receive(self.offset_of(tile), p.count, &dy)
            elif move.kind == LOSS_MOVE:
                y, dy = value_in(&p, g.count), change_in(&p, g.count)
                self.losses[tile] = tile_loss(
                    &self.readout, data, order, p.count, 1.0 / self.batch.count, &y, &dy,
                    carved(scratch, self.loss_room)
                )
            elif move.kind == BACKWARD_MOVE:
                step_backward(&p, move.operation, self.schedule.wanted)
            elif move.kind == EXTRA_MOVE:
                add_extra(&p, move.operation, move.source)
            elif p.counted:
                self.tally(&p, move, self.tallies + tile * p.model.net.tally_size + move.tally)

    cdef void tally(self, const Pass* p, Move move, double* tally) noexcept nogil:
        cdef Visit v
        cdef void* op = begin_visit(p, move.operation, &v)
        v.dy = change_in(p, move.operation + 1)
        if move.kind == FORWARD_TALLY_MOVE:
            (<Operation>op).tally_forward(&v, tally)
        else:
            (<Operation>op).tally_backward(&v, tally)

    cdef void conclude(self, Move move) noexcept nogil:
        if move.kind == OUTPUT_MOVE:
            self.stopped |= not is_python_running()
            if not (self.batch.skips_loss or self.stopped):
                self.losses[0] = self.exchange.ask(self.round.length, self)
                self.losses[0] *= <double>self.round.length / self.batch.count
            return
        cdef Packed model = self.parameters.packed
        cdef void* op = model.net.graph.operations[move.operation]
        cdef Lanes* packed = model.data + model.net.packed[move.operation].start
        cdef Size i, tile, step = model.net.tally_size
        cdef double* total = self.tallies + self.tape_count * step + move.tally
        if not self.batch.statistics.of_batch:
            if move.kind == FORWARD_TALLY_MOVE:
                (<Operation>op).finish_packing(packed)
            return
        for i in range((<Operation>op).tally_size):
            total[i] = 0
            for tile in range(self.tile_count):
                total[i] += self.tallies[tile * step + move.tally + i]
        if move.kind == FORWARD_TALLY_MOVE:
            (<Operation>op).conclude_forward(total, packed, self.batch.statistics)
        else:
            (<Operation>op).conclude_backward(total, packed)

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
        cdef Move move
        cdef bint is_reached
        self.batch = batch
        if self.exchange is not None:
            most = self.batch_size
        while first < batch.count and not self.should_stop(self.scratch, 1):
            self.round = Span(first, min(most, batch.count - first))
            self.tile_count = ceil_div(self.round.length, self.width * WIDTH)
            for k in range(self.schedule.phase_count):
                self.phase = &self.schedule.phases[k]
                if batch.differentiating or self.phase.first < self.schedule.forward_moves:
                    self.spread(self.tile_count * self.phase.bands)
                    move = self.schedule.moves[self.phase.stop - 1]
                    is_reached = batch.differentiating or move.kind != BACKWARD_TALLY_MOVE
                    if ends_phase(move) and is_reached and not self.stopped:
                        self.conclude(move)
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
        """The first with a result in the last round that is not finite; else the last.

        The backward pass has overwritten some results, so this works them out again.
        """
        cdef int64_t order[TILE_SAMPLES]
        cdef Size k, tile, first, found = self.parameters.packed.net.graph.count - 1
        cdef Pass p
        cdef Tile z
        for tile in range(self.tile_count):
            p, first = self.pass_on(tile, self.scratch), self.first_of(tile)
            z = value_in(&p, 0)
            pick_samples(self.batch.data, first, p.count, self.batch.shuffle, order)
            load_inputs(self.batch.data, order, p.count, &z, Span(0, z.units))
            for k in range(found):
                step_forward(&p, k)
                z = value_in(&p, k + 1)
                if not all_finite(z.data, tile_size(&z)):
                    found = k
                    break
        return found

    cdef Batch batch_of(self, Samples samples) except *:
        """All of them, in order, as the network predicts. An earlier Ctrl-C is forgotten."""
        if samples.model is not self.parameters.model:
            raise ValueError("these samples were read for another model")
        if samples.data.has_classes and self.rule is None and self.exchange is None:
            raise ValueError("class labels need a readout")
        cdef Batch batch
        memset(&batch, 0, sizeof(batch))
        batch.data, batch.count, self.stopped = &samples.data, samples.data.count, False
        return batch

    def evaluate(self, Samples samples not None, bint differentiating, bint by_batch):
        """The mean loss; with `differentiating`, its gradient goes to the GRADIENT slot."""
        cdef Batch batch = self.batch_of(samples)
        cdef double loss
        has_statistics = by_batch and self.parameters.packed.net.tally_size
        is_one_batch = has_statistics or (differentiating and self.exchange is not None)
        if is_one_batch and batch.count > self.batch_size:
            raise ValueError(f"a batch takes at most {self.batch_size} samples")
        batch.differentiating, batch.statistics.of_batch = differentiating, by_batch
        with nogil:
            loss = self.pass_batch(batch)
        self.raise_if_stopped()
        return loss

    def estimate(self, Samples samples not None, Size count, uint64_t shuffle):
        """Set the running statistics to those of this many samples, in batches of even size."""
        cdef Batch batch = self.batch_of(samples)
        cdef Size size = even_step(count, self.batch_size, 1)
        batch.shuffle, batch.statistics.of_batch, batch.skips_loss = shuffle, True, True
        with nogil:
            while batch.start < count and not self.stopped:
                batch.count = min(size, count - batch.start)
                batch.statistics.share = <double>batch.count / (batch.start + batch.count)
                self.pass_batch(batch)
                batch.start += size
        self.raise_if_stopped()
