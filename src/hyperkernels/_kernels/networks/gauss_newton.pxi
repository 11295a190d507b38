# JᵀJ, where J holds the derivatives of the residuals whose squares add up to the squared error.
#
# Shapes alone decide which tiles a task sums, so the number of threads cannot change a bit.
#
# Uses:
#   algebras/microkernel: BLOCK_VECTORS Block PANEL block_of multiply_real
#   networks/jacobians: Derivatives derive_backwards derive_forwards reals_in
#   networks/model: Net Packed output_form
#   networks/parameters: Parameters
#   networks/passes: Pass change_in load_samples pass_over run_forward value_in
#   networks/phases: Schedule
#   networks/plan: planes_in
#   networks/samples: Data Samples TILE_SAMPLES load_inputs pick_samples
#   operations/operation: Span multiply_span padded_row

cdef enum:
    SUMMED_SAMPLES = 256  # in one pass over the sums; a panel of them fits the first-level cache
    MOST_SUMS = 32  # tasks, each with its own
    SUMS_BYTES = 1 << 24  # of those together, but for the first LEAST_SUMS
    LEAST_SUMS = 4
    OUTPUT_COST = 4  # with positions, that of a pass for one output over one for one parameter


cdef void add_gram(
    const Lanes* rows, Size count, Size row_step, Size depth, Lanes* panel, Lanes* sums
) noexcept nogil:
    """Adds the products of each row with those up to it. `sums` is [panel][row][PANEL]."""
    cdef Size first = 0, columns
    cdef Block k
    while first < count:
        columns = min(<Size>PANEL, count - first)
        load_block(
            transposed(view_of(planes_at(<Lanes*>rows, row_step * WIDTH, 0), 1)),
            planes_at(panel, PANEL, 0), depth * WIDTH, columns, NULL
        )
        k = block_of(
            count - first, ceil_div(columns, WIDTH), depth * WIDTH, row_step * WIDTH, PANEL,
            planes_at(sums, PANEL, 0)
        )
        k.adding = True
        multiply_real(&k, <const real*>rows, <const real*>panel)
        sums += (count - first) * BLOCK_VECTORS
        rows += PANEL * row_step
        first += PANEL


cdef class GaussNewton(Job):
    """On the first `count` samples of a shuffle."""

    cdef Parameters parameters
    cdef Samples samples
    cdef Size count
    cdef uint64_t shuffle
    cdef Schedule schedule
    cdef Derivatives derivatives
    cdef bint goes_backwards
    cdef Size width
    cdef Size tiles_per_task
    cdef Size task_count
    cdef Lanes* sums
    cdef Size sums_size
    cdef Parcel tape
    cdef Parcel room
    cdef Parcel variation
    cdef Parcel factors
    cdef Parcel matrix
    cdef Parcel panel

    def __init__(self, Parameters parameters not None, Samples samples not None, Size count):
        cdef const Net* net = parameters.packed.net
        cdef Derivatives* d = &self.derivatives
        cdef Size k, size = 0, channel = 0, outputs = planes_in(output_form(net))
        if samples.model is not parameters.model or samples.data.has_classes:
            raise ValueError("these samples must have this model's targets")
        self.parameters, self.samples = parameters, samples
        self.count = max(1, min(count, samples.data.count))
        d.entries, d.entry_count = parameters.entries, parameters.entry_count
        for k in range(d.entry_count):
            d.count += reals_in(&d.entries[k])
        for k in range(net.graph.count + 1):
            channel = max(channel, net.graph.forms[k].dim * net.graph.forms[k].positions)
        self.goes_backwards = not net.spans_positions or OUTPUT_COST * outputs <= d.count
        self.width = 1 if net.spans_positions else TILE_SAMPLES // WIDTH
        self.schedule = Schedule()
        self.schedule.plan(net, self.width, 1, False)
        d.row_step = padded_row(SUMMED_SAMPLES if self.goes_backwards else outputs * WIDTH)
        for k in range(0, d.count, PANEL):
            self.sums_size += (d.count - k) * BLOCK_VECTORS
        cdef Size tiles = ceil_div(self.count, self.width * WIDTH)
        cdef Size tasks = min(
            SUMS_BYTES // <Size>(self.sums_size * sizeof(Lanes)),
            self.count * outputs // (2 * SUMMED_SAMPLES)
        )
        self.tiles_per_task = ceil_div(tiles, min(max(tasks, <Size>LEAST_SUMS), <Size>MOST_SUMS))
        self.task_count = ceil_div(tiles, self.tiles_per_task)
        self.sums = self.vectors(self.task_count * self.sums_size)
        self.tape = carve(&size, net.tape.size * self.width)
        self.room = carve(&size, net.room_size * self.width)
        self.variation = carve(&size, 2 * channel * self.width)
        self.factors = carve(&size, outputs * self.width)
        self.matrix = carve(&size, d.count * d.row_step)
        self.panel = carve(&size, SUMMED_SAMPLES * BLOCK_VECTORS)
        self.prepare(self.task_count, 0.25 * tiles * self.width * outputs * d.count * d.count, size)

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef Lanes* sums = self.sums + index * self.sums_size
        cdef Lanes* factors = carved(scratch, self.factors)
        cdef Packed model = self.parameters.packed
        cdef Derivatives d = self.derivatives
        cdef Size step = self.width * WIDTH, start = index * self.tiles_per_task * step
        cdef Size stop = min(start + self.tiles_per_task * step, self.count), output, filled = 0
        cdef Pass p
        cdef Tile seed
        d.variation = carved(scratch, self.variation)
        d.room = d.variation + (self.variation.stop - self.variation.start) // 2
        fill(sums, self.sums_size, 0)
        while start < stop and not self.should_stop(scratch, self.task_count):
            p = pass_over(
                model, &model.net.tape, carved(scratch, self.tape), carved(scratch, self.room),
                self.width, min(step, stop - start)
            )
            self.go_forwards(&p, start, factors)
            seed = change_in(&p, model.net.graph.count)
            start += step
            if not self.goes_backwards:
                self.derive_all(&p, &d, factors, scratch)
                self.add_up(tile_size(&seed), sums, scratch)
                continue
            for output in range(seed.dim * seed.units):
                if (filled + seed.width) * WIDTH > SUMMED_SAMPLES:
                    self.add_up(filled, sums, scratch)
                    filled = 0
                if self.stopped:
                    return
                fill(seed.data, tile_size(&seed), 0)
                copy(seed.data + output * seed.width, factors + output * seed.width, seed.width)
                derive_backwards(
                    &p, &d, self.schedule.wanted, carved(scratch, self.matrix) + filled
                )
                filled += seed.width
        self.add_up(filled, sums, scratch)

    cdef void go_forwards(self, const Pass* p, Size start, Lanes* factors) noexcept nogil:
        """`factors` gets what takes each error to its residual: 0 if it does not count."""
        cdef int64_t order[TILE_SAMPLES]
        cdef Lanes roots[TILE_SAMPLES]
        cdef const Data* data = &self.samples.data
        cdef Tile x = value_in(p, 0)
        cdef Size i
        pick_samples(data, start, p.count, self.shuffle, order)
        load_inputs(data, order, p.count, &x, Span(0, x.units))
        cdef Tile y = run_forward(p), targets = Tile(factors, y.dim, y.units, y.width)
        load_samples(&data.targets, 0, p.count, order, &targets)
        fill(roots, y.width, 0)
        for i in range(p.count):
            (<real*>roots)[i] = data.per_target_unit * math.sqrt(
                (data.weights[order[i]] if data.weights else 1.0) / self.count / y.units
            )
        for i in range(tile_size(&y)):
            factors[i] = select(is_nan(factors[i]), 0, roots[i % y.width])

    cdef void derive_all(
        self, const Pass* p, const Derivatives* d, const Lanes* factors, Lanes* scratch
    ) noexcept nogil:
        cdef Lanes* row = carved(scratch, self.matrix)
        cdef Size entry, index
        cdef Tile change
        for entry in range(d.entry_count):
            for index in range(reals_in(&d.entries[entry])):
                if self.should_stop(scratch, self.task_count):
                    return
                change = derive_forwards(p, d, &d.entries[entry], index)
                multiply_span(row, 1, factors, change.data, Span(0, tile_size(&change)), False)
                row += d.row_step

    cdef void add_up(self, Size vectors, Lanes* sums, Lanes* scratch) noexcept nogil:
        cdef Size done = 0, depth
        while done < vectors and not self.should_stop(scratch, self.task_count):
            depth = min(vectors - done, <Size>(SUMMED_SAMPLES // WIDTH))
            add_gram(
                carved(scratch, self.matrix) + done, self.derivatives.count,
                self.derivatives.row_step, depth, carved(scratch, self.panel), sums
            )
            done += depth

    def evaluate(self, uint64_t shuffle):
        """In float64, a matrix whose lower triangle is that of JᵀJ."""
        cdef Size _task, first, row, column, count = self.derivatives.count
        cdef cnp.npy_intp[2] shape = [count, count]
        cdef cnp.ndarray result = cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, False)
        cdef double* out = <double*>cnp.PyArray_DATA(result)
        cdef const real* sums = <const real*>self.sums
        self.shuffle, self.stopped = shuffle, False
        self.run(self.task_count)
        for _task in range(self.task_count):
            for first in range(0, count, PANEL):
                for row in range(first, count):
                    for column in range(min(<Size>PANEL, count - first)):
                        out[row * count + first + column] += sums[column]
                    sums += PANEL
        return result
