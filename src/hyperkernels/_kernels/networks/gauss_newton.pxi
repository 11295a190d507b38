# JᵀJ and Jᵀr for the squared error, where r holds the weighted residuals and J their derivatives.
#
# The residuals go in as one more row of Jᵀ, so one product gives both, and the loss. Shapes alone
# decide which tiles a task sums, so the number of threads cannot change a bit.
#
# Uses:
#   algebras/microkernel: BLOCK_VECTORS Block PANEL block_of multiply_real
#   networks/jacobians: Derivatives derive_backwards derive_forwards reals_in
#   networks/model: Net output_form
#   networks/parameters: Parameters
#   networks/passes: Pass change_in load_samples pass_over run_forward value_in
#   networks/phases: Schedule
#   networks/plan: planes_in
#   networks/samples: Data Samples TILE_SAMPLES load_inputs pick_samples
#   operations/operation: Span padded_row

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
    cdef Parameters parameters
    cdef Samples samples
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
    cdef Parcel residuals
    cdef Parcel matrix
    cdef Parcel panel

    def __init__(self, Parameters parameters not None, Samples samples not None):
        cdef const Net* net = parameters.packed.net
        cdef Derivatives* d = &self.derivatives
        cdef Size k, size = 0, channel = 0, outputs = planes_in(output_form(net))
        if samples.model is not parameters.model or samples.data.has_classes:
            raise ValueError("these samples must have this model's targets")
        self.parameters, self.samples = parameters, samples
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
        for k in range(0, d.count + 1, PANEL):
            self.sums_size += (d.count + 1 - k) * BLOCK_VECTORS
        cdef Size tiles = ceil_div(samples.data.count, self.width * WIDTH)
        cdef Size tasks = SUMS_BYTES // (self.sums_size * sizeof(Lanes))
        self.tiles_per_task = ceil_div(tiles, min(max(tasks, <Size>LEAST_SUMS), <Size>MOST_SUMS))
        self.task_count = ceil_div(tiles, self.tiles_per_task)
        self.sums = self.vectors(self.task_count * self.sums_size)
        self.tape = carve(&size, net.tape.size * self.width)
        self.room = carve(&size, net.room_size * self.width)
        self.variation = carve(&size, 2 * channel * self.width)
        self.residuals = carve(&size, outputs * self.width)
        self.matrix = carve(&size, (d.count + 1) * d.row_step)
        self.panel = carve(&size, SUMMED_SAMPLES * BLOCK_VECTORS)
        self.prepare(self.task_count, 0.25 * tiles * self.width * outputs * d.count**2, size)

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef Lanes roots[TILE_SAMPLES]
        cdef Lanes* sums = self.sums + index * self.sums_size
        cdef Lanes* matrix = carved(scratch, self.matrix)
        cdef Derivatives d = self.derivatives
        cdef Size step = self.width * WIDTH, start = index * self.tiles_per_task * step, filled = 0
        cdef Size stop = min(start + self.tiles_per_task * step, self.samples.data.count), output
        cdef Packed model = self.parameters.packed
        cdef Pass p
        cdef Tile residuals
        d.variation = carved(scratch, self.variation)
        d.room = d.variation + (self.variation.stop - self.variation.start) // 2
        fill(sums, self.sums_size, 0)
        while start < stop and not self.should_stop(scratch, self.task_count):
            p = pass_over(
                model, &model.net.tape, carved(scratch, self.tape), carved(scratch, self.room),
                self.width, min(step, stop - start)
            )
            residuals = self.find_residuals(&p, start, roots, carved(scratch, self.residuals))
            start += step
            if not self.goes_backwards:
                self.derive_all(&p, &d, roots, matrix, scratch)
                copy(matrix + d.count * d.row_step, residuals.data, tile_size(&residuals))
                self.add_up(tile_size(&residuals), sums, scratch)
                continue
            for output in range(residuals.dim * residuals.units):
                if (filled + residuals.width) * WIDTH > SUMMED_SAMPLES:
                    self.add_up(filled, sums, scratch)
                    filled = 0
                self.derive_one(&p, &d, output, roots, residuals.data, matrix + filled)
                filled += residuals.width
        self.add_up(filled, sums, scratch)

    cdef Tile find_residuals(
        self, const Pass* p, Size start, Lanes* roots, Lanes* room
    ) noexcept nogil:
        """After the forward pass. `roots` gets what each sample's residuals are multiplied by.

        Where the target is NaN, so is the residual: it does not count.
        """
        cdef int64_t order[TILE_SAMPLES]
        cdef const Data* data = &self.samples.data
        cdef Tile x = value_in(p, 0)
        cdef Size i, k
        pick_samples(data, start, p.count, 0, order)
        load_inputs(data, order, p.count, &x, Span(0, x.units))
        cdef Tile y = run_forward(p), gaps = Tile(room, y.dim, y.units, y.width)
        load_samples(&data.targets, 0, p.count, order, &gaps)
        fill(roots, y.width, 0)
        for i in range(p.count):
            (<real*>roots)[i] = data.per_target_unit * math.sqrt(
                (data.weights[order[i]] if data.weights else 1.0) / data.count / y.units
            )
        for k in range(y.dim * y.units):
            for i in range(y.width):
                room[k * y.width + i] = roots[i] * (y.data[k * y.width + i] - room[k * y.width + i])
        return gaps

    cdef void derive_one(
        self, const Pass* p, const Derivatives* d, Size output, const Lanes* roots,
        const Lanes* residuals, Lanes* columns
    ) noexcept nogil:
        cdef Tile seed = change_in(p, p.model.net.graph.count)
        cdef Size i, first = output * seed.width
        fill(seed.data, tile_size(&seed), 0)
        for i in range(seed.width):
            seed.data[first + i] = if_counted(residuals[first + i], roots[i])
            columns[d.count * d.row_step + i] = if_counted(
                residuals[first + i], residuals[first + i]
            )
        derive_backwards(p, d, self.schedule.wanted, columns)

    cdef void derive_all(
        self, const Pass* p, const Derivatives* d, const Lanes* roots, Lanes* row, Lanes* scratch
    ) noexcept nogil:
        """The tile has one vector of samples."""
        cdef Lanes* residuals = carved(scratch, self.residuals)
        cdef Size entry, index, i, outputs = planes_in(output_form(p.model.net))
        cdef Tile change
        for entry in range(d.entry_count):
            for index in range(reals_in(&d.entries[entry])):
                if self.should_stop(scratch, self.task_count):
                    return
                change = derive_forwards(p, d, &d.entries[entry], index)
                for i in range(outputs):
                    row[i] = if_counted(residuals[i], roots[0] * change.data[i])
                row += d.row_step
        for i in range(outputs):
            residuals[i] = if_counted(residuals[i], residuals[i])

    cdef void add_up(self, Size vectors, Lanes* sums, Lanes* scratch) noexcept nogil:
        cdef Size done = 0, depth
        while done < vectors and not self.should_stop(scratch, self.task_count):
            depth = min(vectors - done, <Size>(SUMMED_SAMPLES // WIDTH))
            add_gram(
                carved(scratch, self.matrix) + done, self.derivatives.count + 1,
                self.derivatives.row_step, depth, carved(scratch, self.panel), sums
            )
            done += depth

    def evaluate(self):
        """In float64, a matrix whose lower triangle is that of [J r]ᵀ [J r]."""
        cdef Size task, first, row, column, count = self.derivatives.count + 1
        cdef cnp.npy_intp[2] shape = [count, count]
        cdef cnp.ndarray result = cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, False)
        cdef double* out = <double*>cnp.PyArray_DATA(result)
        cdef const real* sums = <const real*>self.sums
        self.stopped = False
        self.run(self.task_count)
        for task in range(self.task_count):
            for first in range(0, count, PANEL):
                for row in range(first, count):
                    for column in range(min(<Size>PANEL, count - first)):
                        out[row * count + first + column] += sums[column]
                    sums += PANEL
        return result


cdef inline Lanes if_counted(Lanes residual, Lanes value) noexcept nogil:
    return select(is_nan(residual), 0, value)
