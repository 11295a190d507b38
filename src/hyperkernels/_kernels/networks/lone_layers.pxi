# The passes of a layer that stands in another library's network, which keeps the arrays between
# them. Shapes alone decide the tasks, so the number of threads changes no bit.
#
# Uses:
#   networks/model: Model Net Packed output_form
#   networks/parameters: GRADIENT Parameters
#   networks/passes: Pass begin_visit change_in load_samples pass_over pull_through read_values
#     run_forward step_backward store_samples value_in
#   operations/operation: Form Operation Strip Visit units_of

from numpy import zeros

cdef enum:
    MOST_SUMMING_TASKS = 8  # each has its own sums of the parameters' gradients
    MOST_RUN_VECTORS = 32  # in a tile


cdef struct Runs:
    # An array of (runs, samples, units, dim). No tile spans two runs.
    Stack first
    Size step


cdef inline Stack run_of(const Runs* runs, Size index) noexcept nogil:
    cdef Stack run = runs.first
    run.line.data += index * runs.step
    return run


cdef class LoneLayer(Job):
    """Only its first operation may have parameters or a tally."""

    cdef Parameters parameters
    cdef Operation op
    cdef Size run_count
    cdef Size width
    cdef Size tiles_per_run
    cdef Size tiles_per_task
    cdef Size tasks
    cdef Parcel tape
    cdef Parcel room
    cdef Runs x

    # Of the pass at work. Each is optional.
    cdef Runs gradient
    cdef Runs out
    cdef Lanes* sums
    cdef double* tallies  # of each tile

    def __init__(self, Model model not None, cnp.ndarray x not None):
        cdef const Net* net = &model.net
        cdef Size size = 0
        self.parameters, self.op, self.run_count = Parameters(model), model.operations[0], len(x)
        self.read_runs(&self.x, x, net.graph.forms[0])
        cdef Size vectors = max(1, ceil_div(self.x.first.count, WIDTH))
        self.width = 1 if net.spans_positions else even_step(vectors, MOST_RUN_VECTORS, 1)
        self.tiles_per_run = ceil_div(self.x.first.count, self.width * WIDTH)
        cdef Size tiles = self.run_count * self.tiles_per_run
        self.tiles_per_task = max(1, ceil_div(tiles, MOST_SUMMING_TASKS))
        self.tasks = ceil_div(tiles, self.tiles_per_task)
        self.tape = carve(&size, net.tape.size * self.width)
        self.room = carve(&size, net.room_size * self.width)
        self.prepare(self.tasks, tiles * self.width * (net.cycles + net.tape.size), size)

    cdef int read_runs(self, Runs* runs, cnp.ndarray array, Form form) except -1:
        read_values(&runs.first, array[0], form)
        runs.step = cnp.PyArray_STRIDE(array, 0)
        if (len(array), runs.first.count) != (self.run_count, self.x.first.count):
            raise ValueError(f"wanted {self.run_count} runs of {self.x.first.count} samples")
        return 0

    cdef int read_out(self, cnp.ndarray out, Form form) except -1:
        self.read_runs(&self.out, out, form)
        if (<object>out).shape[2:] != (units_of(form), form.dim):
            raise ValueError(f"cannot write {units_of(form)} units to {(<object>out).shape}")
        self.out.first.line = matrix_view(out)
        return 0

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef Size tile, first = index * self.tiles_per_task
        for tile in range(
            first, min(first + self.tiles_per_task, self.run_count * self.tiles_per_run)
        ):
            if not self.should_stop(scratch, self.tasks):
                self.pass_tile(tile, scratch)

    cdef void pass_tile(self, Size tile, Lanes* scratch) noexcept nogil:
        cdef Packed model = self.parameters.packed
        cdef Lanes counted[MOST_RUN_VECTORS]
        cdef Size i, run = tile // self.tiles_per_run
        cdef Size start = tile % self.tiles_per_run * self.width * WIDTH
        cdef Pass p = pass_over(
            model, &model.net.tape, carved(scratch, self.tape), carved(scratch, self.room),
            self.width, min(self.width * WIDTH, self.x.first.count - start)
        )
        cdef Stack given = run_of(&self.x, run)
        cdef Tile z = value_in(&p, 0)
        cdef bint is_backward = self.gradient.first.count > 0
        load_samples(&given, start, p.count, NULL, &z)
        if self.op.tally_size:
            for i in range(z.width):
                counted[i] = select(lane_numbers() < <real>(p.count - i * WIDTH), 1, 0)
            p.counted = counted
        if not (self.op.is_affine and (is_backward or self.tallies)):
            z = run_forward(&p)
        if is_backward:
            given, z = run_of(&self.gradient, run), change_in(&p, model.net.graph.count)
            load_samples(&given, start, p.count, NULL, &z)
        if self.tallies:
            self.tally_tile(&p, is_backward, self.tallies + tile * self.op.tally_size)
        elif is_backward:
            z = self.pull_back(&p)
        if self.out.first.count:
            store_samples(run_of(&self.out, run).line, start, p.count, &z)
        if self.sums:
            self.sum_gradients(&p, self.sums + tile // self.tiles_per_task * self.parameters.size)

    cdef void tally_tile(self, const Pass* p, bint is_backward, double* tally) noexcept nogil:
        cdef Visit v
        begin_visit(p, 0, &v)
        v.dy = change_in(p, 1)
        if is_backward:
            self.op.tally_backward(&v, tally)
        else:
            self.op.tally_forward(&v, tally)

    cdef Tile pull_back(self, const Pass* p) noexcept nogil:
        cdef bint is_wanted = self.out.first.count > 0
        cdef Size k
        for k in range(p.model.net.graph.count - 1, 0, -1):
            pull_through(p, k)
        step_backward(p, 0, &is_wanted)
        return change_in(p, 0)

    cdef void sum_gradients(self, const Pass* p, Lanes* sums) noexcept nogil:
        cdef Strip strip
        cdef Visit v
        cdef Size k
        for k in range(self.parameters.part_count):
            begin_visit(p, 0, &v)
            v.dy = change_in(p, 1)
            strip = self.parameters.strip(&self.parameters.parts[k], GRADIENT)
            strip.data = sums + self.parameters.start_of(&self.parameters.parts[k])
            self.op.gradient(&v, &strip, True)

    def tally(self):
        """Over all the samples. It is the forward one, until `backward` has begun."""
        cdef cnp.ndarray tallies = zeros((self.run_count * self.tiles_per_run, self.op.tally_size))
        self.tallies = <double*>cnp.PyArray_DATA(tallies)
        self.run(self.tasks)
        self.tallies = NULL
        return tallies.sum(axis=0)

    def forward(self, cnp.ndarray out not None):
        self.read_out(out, output_form(self.parameters.packed.net))
        self.run(self.tasks)

    def backward(self, cnp.ndarray gradient not None, cnp.ndarray out, list at_parameters):
        """`out` is optional. An operation with a tally must hold its batch's statistics."""
        cdef Packed model = self.parameters.packed
        cdef Size i, task, size = self.parameters.size
        cdef Size count = self.run_count * self.x.first.count * self.op.form.positions
        cdef Lanes* sums = <Lanes*>self.zeroed(self.tasks * size, sizeof(Lanes))
        cdef Lanes* total = self.parameters.slots[<int>GRADIENT]
        cdef cnp.ndarray tally
        self.read_runs(&self.gradient, gradient, output_form(model.net))
        self.sums = sums
        if self.op.tally_size:
            tally = self.tally()
            tally.reshape(self.op.form.channels, -1)[:, 0] = count
            self.op.conclude_backward(<double*>cnp.PyArray_DATA(tally), model.data)
            self.sums = NULL
        if out is not None:
            self.read_out(out, model.net.graph.forms[0])
        if out is not None or self.sums:
            self.run(self.tasks)
        for task in range(self.tasks):
            for i in range(size):
                total[i] = total[i] + sums[task * size + i]
        self.parameters.exchange(GRADIENT, at_parameters, True)
