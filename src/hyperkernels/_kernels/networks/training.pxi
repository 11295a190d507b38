# Whole epochs of training. Each step has two phases: tiles of samples go forwards and backwards
# on their own tapes, then strips of weights sum their gradients over the tapes, in order, and
# update. Shapes alone decide the tiles and strips, so the thread count cannot change a bit.

cdef enum:
    MOST_TAPES = 32  # a larger batch is summed in several passes


cdef struct Parameters:
    # Where one layer lies in each slot, in vectors: weights as [component][unit][inputs].
    bint trainable
    const Scheme* scheme  # output gradients and inputs to weight gradients
    Size weights
    Size bias
    Size shifts
    Size end
    Size inputs  # on a tape: the layer's inputs as [component][sample][inputs], then mixed


cdef struct Strip:
    int layer
    Size first
    Size units  # 0 for the layer's bias and shifts
    bint finite


cdef enum Phase:
    PASS_TILES
    SUM_STRIPS
    UPDATE_STRIPS


cdef class Trainer(Job):
    cdef Model model
    cdef object sources
    cdef Net* net
    cdef Tape tape
    cdef Lanes* tapes
    cdef Size tape_count
    cdef Size batch_size
    cdef double losses[MOST_TAPES]
    cdef Parameters* parameters
    cdef Lanes* slots[<int>SLOTS]
    cdef Strip* strips
    cdef Size strip_count
    cdef int lowest  # the first trainable layer

    cdef const Data* data
    cdef Phase phase
    cdef Size start  # of the samples on the tapes, in the epoch's order
    cdef Size count
    cdef real share
    cdef uint64_t key  # of the epoch's shuffle, or 0 for none
    cdef bint differentiating
    cdef bint adding  # this pass is not its batch's first
    cdef bint finishing  # it is the last
    cdef bint updating
    cdef Step step
    cdef double share_of_fit
    cdef public int64_t updates  # the optimiser's count
    cdef readonly int64_t steps  # taken by this trainer
    cdef readonly int failed_layer

    def __init__(
        self, Model model, list backward, list outer, list trainable, Size batch_size, bint fitting
    ):
        cdef Size width = even_step(ceil_div(batch_size, WIDTH), 64 // WIDTH, 1)
        cdef double cycles = 3 * model.net.cycles * ceil_div(batch_size, WIDTH)
        if batch_size <= 64 and width >= 2 * BLOCK_VECTORS and cycles > 8 * CYCLES_PER_THREAD:
            width = ceil_div(width, 2)
        self.model, self.net, self.sources = model, &model.net, (backward, outer)
        self.batch_size = batch_size
        self.repeats = True
        self.tape_count = min(ceil_div(batch_size, width * WIDTH), <Size>MOST_TAPES)
        lay_out_tape(&self.tape, self, self.net, backward, width)
        self.tape.softens_steps = fitting
        self.lay_out_parameters(outer, trainable)
        self.tapes = <Lanes*>self.allocate(self.tape.size, self.tape_count * sizeof(Lanes))
        cdef Size room = max(width * self.net.widest, loss_size(&self.net.readout, width))
        self.prepare(max(self.tape_count, self.strip_count), cycles / 4, room)

    cdef int lay_out_parameters(self, list outer, list trainable) except -1:
        cdef Parameters* p
        cdef const Layer* layer
        cdef Size size = 0, first, units, planes, most = 0
        cdef int index
        self.parameters = <Parameters*>self.zeroed(self.net.depth, sizeof(Parameters))
        self.lowest = trainable.index(True) if any(trainable) else self.net.depth
        for index in range(self.net.depth):
            layer = &self.net.layers[index]
            p = &self.parameters[index]
            p.trainable = trainable[index]
            p.scheme = &(<Bilinear?>outer[index]).scheme
            p.weights = size
            p.bias = p.weights + layer.dim * layer.units * layer.row_size
            p.shifts = p.bias + ceil_div(layer.dim * layer.units, WIDTH)
            size = p.end = p.shifts + (ceil_div(layer.units, WIDTH) if layer.shifts else 0)
            planes = layer.dim + p.scheme.right.rows if p.trainable else 0
            p.inputs = reserve(&self.tape, planes * WIDTH * layer.row_size)
            most += 2 + layer.units // 4
        for index in range(<int>SLOTS):
            self.slots[index] = <Lanes*>self.zeroed(size, sizeof(Lanes))
        self.strips = <Strip*>self.zeroed(most, sizeof(Strip))
        for index in range(self.lowest, self.net.depth):
            layer = &self.net.layers[index]
            units = even_step(layer.units, min(max(36, layer.units // 4), 128), 4)
            for first in range(0, layer.units + units if trainable[index] else 0, units):
                self.strips[self.strip_count].layer = index
                self.strips[self.strip_count].first = first
                self.strips[self.strip_count].units = max(0, min(units, layer.units - first))
                self.strip_count += 1
        return 0

    def exchange(self, Slot slot, int index, weight, bias, shifts, bint storing):
        """Copy one layer's part of a slot from the arrays, or to them."""
        cdef const Layer* layer = &self.net.layers[index]
        cdef const Parameters* p = &self.parameters[index]
        cdef Lanes* data = self.slots[<int>slot]
        cdef Size row = layer.row_size * WIDTH, units = layer.units
        move_array(
            weight, planes_at(data + p.weights, row, units * row), units, layer.inputs, storing
        )
        move_array(bias, planes_at(data + p.bias, 0, units), 1, units, storing)
        if layer.shifts:
            move_array(shifts, planes_at(data + p.shifts, 0, units), 1, units, storing)

    cdef double share_done(self, Size count) noexcept nogil:
        return self.share_of_fit

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        if self.phase == PASS_TILES:
            self.pass_tile(index, scratch)
            return
        if self.phase == SUM_STRIPS:
            self.sum_strip(&self.strips[index], scratch)
        if self.updating:
            self.update_strip(&self.strips[index])

    cdef inline Size tile_count(self, Size index) noexcept nogil:
        return min(self.tape.width * WIDTH, self.count - index * self.tape.width * WIDTH)

    cdef inline Factor inputs_on(self, Lanes* tape, int layer, Size count) noexcept nogil:
        cdef Lanes* planes = tape + self.parameters[layer].inputs
        cdef Size size = count * self.net.layers[layer].row_size
        cdef Factor f = factor_at(planes, size, size, planes + self.net.dim * size)
        f.is_mixed = True
        return f

    cdef void pass_tile(self, Size index, Lanes* room) noexcept nogil:
        cdef int64_t order[64]
        cdef Lanes* data = self.tapes + index * self.tape.size
        cdef Size count = self.tile_count(index), row
        cdef Size start = self.start + index * self.tape.width * WIDTH
        cdef Tile x = input_tile(self.net, data, count), y
        cdef Tile g = gradient_tile(&self.tape, data, self.net.depth - 1, x.width)
        cdef int k
        pick_samples(self.data, start, count, self.key, order)
        load_inputs(self.data, order, count, &x)
        y = record_forward(&self.tape, data, x, room)
        self.losses[index] = tile_loss(
            &self.net.readout, self.data, order, count, self.share, &y, &g, room
        )
        if not self.differentiating:
            return
        play_backward(&self.tape, data, x.width, self.lowest, NULL, room)
        for k in range(self.net.depth):
            if self.parameters[k].trainable:
                row = self.net.layers[k].row_size * WIDTH
                load_block(
                    transposed(view_of(planes_of(&x), x.dim)),
                    planes_at(data + self.parameters[k].inputs, row, count * row),
                    count, x.units, NULL
                )
                mix_once(&self.parameters[k].scheme.right, self.inputs_on(data, k, count))
            x = tile_for(&self.net.layers[k], data + self.tape.records[k].output, x.width)

    cdef void sum_lanes(self, Size on_tape, Size rows, Lanes* out) noexcept nogil:
        """For each of `rows` rows of a tile, its sum over every sample on the tapes."""
        cdef Size group, row, index, i, width, tiles = ceil_div(self.count, self.tape.width * WIDTH)
        cdef Size count
        cdef const Lanes* values
        cdef Lanes totals[WIDTH]
        for group in range(ceil_div(rows, WIDTH)):
            count = min(rows - group * WIDTH, <Size>WIDTH)
            fill(totals, WIDTH, 0)
            for index in range(tiles):
                width = ceil_div(self.tile_count(index), WIDTH)
                values = self.tapes + index * self.tape.size + on_tape + group * WIDTH * width
                for i in range(width):
                    for row in range(WIDTH):
                        if row < count:
                            totals[row] = totals[row] + values[row * width + i]
            out[group] = lane_sums(totals) + (out[group] if self.adding else splat(0))

    cdef void sum_strip(self, Strip* strip, Lanes* room) noexcept nogil:
        cdef const Layer* layer = &self.net.layers[strip.layer]
        cdef const Parameters* p = &self.parameters[strip.layer]
        cdef const Record* r = &self.tape.records[strip.layer]
        cdef Lanes* sums = self.slots[<int>GRADIENT]
        cdef Size index, count, width, row = layer.row_size
        cdef Lanes* data
        cdef Block k
        if not strip.units:
            if layer.has_bias:
                self.sum_lanes(r.gradient, layer.dim * layer.units, sums + p.bias)
            if layer.idempotent and self.finishing:
                to_idempotent(<real*>(sums + p.bias), layer.units)
            self.sum_lanes(r.shift_gradient, layer.units if layer.shifts else 0, sums + p.shifts)
            return
        for index in range(ceil_div(self.count, self.tape.width * WIDTH)):
            data = self.tapes + index * self.tape.size
            count = self.tile_count(index)
            width = ceil_div(count, WIDTH)
            k = block_of(
                strip.units, ceil_div(layer.inputs, WIDTH), count, width * WIDTH, row * WIDTH,
                planes_at(
                    sums + p.weights + strip.first * row, row * WIDTH, layer.units * row * WIDTH
                )
            )
            k.adding = self.adding or index > 0
            multiply_block(
                p.scheme,
                factor_at(
                    data + r.gradient + strip.first * width, layer.units * width,
                    strip.units * width, room
                ),
                self.inputs_on(data, strip.layer, count),
                &k,
            )

    cdef void update_strip(self, Strip* strip) noexcept nogil:
        cdef const Layer* layer = &self.net.layers[strip.layer]
        cdef const Parameters* p = &self.parameters[strip.layer]
        cdef Size plane = layer.units * layer.row_size, start = strip.first * layer.row_size
        cdef Size n = strip.units * layer.row_size
        cdef const Lanes* updated = self.slots[<int>PREVIOUS]
        cdef int c
        if not strip.units:
            strip.finite = take_step(self.step, self.slots, p.bias, p.end - p.bias, False)
            memcpy(layer.bias, updated + p.bias, layer.dim * layer.units * sizeof(real))
            if layer.idempotent:
                to_idempotent(layer.bias, layer.units)
            if layer.shifts:
                memcpy(layer.shifts, updated + p.shifts, layer.units * sizeof(real))
            return
        strip.finite = True
        for c in range(layer.dim):
            strip.finite &= take_step(self.step, self.slots, p.weights + c * plane + start, n, True)
        mix_all(
            &layer.scheme.left, updated + p.weights + start, plane, n, layer.weights + start, plane
        )

    cdef void spread_strips(self, Phase phase, bint updating) noexcept nogil:
        self.phase = phase
        self.updating = updating
        self.spread(self.strip_count)

    cdef double pass_batch(self, Size start, Size count, bint updating) noexcept nogil:
        """The batch's mean loss. With `updating`, each strip is updated while it is in cache."""
        cdef Size index, tiles, stop = start + count
        cdef double loss = 0
        self.share = 1.0 / count
        self.start = start
        while self.start < stop and not self.should_stop(self.scratch, 1):
            self.count = min(stop - self.start, self.tape_count * self.tape.width * WIDTH)
            tiles = ceil_div(self.count, self.tape.width * WIDTH)
            self.phase = PASS_TILES
            self.spread(tiles)
            for index in range(tiles):
                loss += self.losses[index]
            if updating and not math.isfinite(loss):
                break
            self.adding = self.start > start
            self.finishing = self.start + self.count == stop
            if self.differentiating:
                self.spread_strips(SUM_STRIPS, updating and self.finishing)
            self.start += self.count
        return loss

    cdef double gradient_norm(self) noexcept nogil:
        cdef const real* g = <const real*>self.slots[<int>GRADIENT]
        cdef Size i, size = self.parameters[self.net.depth - 1].end
        cdef Lanes scale = unit_scale(largest_part(<const Lanes*>g, size, 1))
        cdef Lanes lengths = scaled_length(<const Lanes*>g, size, 1, scale)
        cdef double norm = 0
        for i in range(WIDTH):
            norm = math.hypot(norm, <double>(<real*>&lengths)[i] / (<real*>&scale)[i])
        return norm

    cdef int first_broken_layer(self) noexcept nogil:
        """The first layer with an output on the tapes that is not finite; else the last."""
        cdef Size index
        cdef Tile y
        cdef int k
        for k in range(self.net.depth):
            for index in range(ceil_div(self.count, self.tape.width * WIDTH)):
                y = tile_for(
                    &self.net.layers[k],
                    self.tapes + index * self.tape.size + self.tape.records[k].output,
                    ceil_div(self.tile_count(index), WIDTH)
                )
                if not all_finite(y.data, tile_size(&y)):
                    return k
        return self.net.depth - 1

    cdef inline void swap_weights(self) noexcept nogil:
        self.slots[<int>CURRENT], self.slots[<int>PREVIOUS] = (
            self.slots[<int>PREVIOUS], self.slots[<int>CURRENT]
        )

    cdef double train_batch(self, const Recipe* recipe, Size start, Size count) noexcept nogil:
        cdef double loss
        cdef Size index, period = recipe.period * ceil_div(self.data.count, self.batch_size)
        self.step = plan_step(recipe, <double>(self.steps % period) / period, self.updates + 1)
        loss = self.pass_batch(start, count, not recipe.clip_norm)
        if self.stopped:
            return loss
        if not math.isfinite(loss):
            self.failed_layer = self.first_broken_layer()
            self.swap_weights()  # back to the last weights that gave a finite loss
            return loss
        if recipe.clip_norm:
            self.step.gradient_scale = min(1.0, recipe.clip_norm / self.gradient_norm())
            self.spread_strips(UPDATE_STRIPS, True)
            if self.stopped:
                return loss
        for index in range(self.strip_count):
            if not self.strips[index].finite:
                self.failed_layer = self.strips[index].layer
        if self.failed_layer < 0:
            self.swap_weights()
            self.updates += 1
            self.steps += 1
        return loss

    def evaluate(self, Samples samples, bint differentiating):
        """The mean loss; with `differentiating`, its gradient goes to the GRADIENT slot."""
        cdef double loss
        self.data = &samples.data
        self.key = 0
        self.differentiating = differentiating
        with nogil:
            loss = self.pass_batch(0, self.data.count, False)
        self.raise_if_stopped()
        return loss

    def train(self, Samples samples, Recipe recipe, cnp.ndarray losses, Size stop, progress):
        """Train up to epoch `stop` of len(losses), or until `failed_layer` is set."""
        cdef double* epoch_losses = <double*>cnp.PyArray_DATA(losses)
        cdef Size count, start, epoch, total = samples.data.count
        cdef Size batches = ceil_div(total, self.batch_size), epochs = len(losses)
        self.data = &samples.data
        self.progress = progress
        self.differentiating = True
        self.failed_layer = -1
        with nogil:
            while self.steps < stop * batches and self.failed_layer < 0 and not self.stopped:
                epoch = self.steps // batches
                start = self.steps % batches * self.batch_size
                count = min(self.batch_size, total - start)
                self.key = scrambled(recipe.seed + epoch) | 1 if recipe.shuffle else 0
                self.share_of_fit = <double>self.steps / (epochs * batches)
                epoch_losses[epoch] += self.train_batch(&recipe, start, count) * count / total
        self.raise_if_stopped()


cdef void move_array(cnp.ndarray array, Planes p, Size rows, Size columns, bint storing) noexcept:
    if storing:
        store_block(matrix_view(array), p, rows, columns)
    else:
        gather(matrix_view(array), p, rows, columns, NULL)
