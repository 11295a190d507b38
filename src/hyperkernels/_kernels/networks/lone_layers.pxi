# The passes of a layer that stands in another library's network, which keeps the arrays between
# them. Shapes alone decide the tasks, so the number of threads changes no bit.
#
# Uses:
#   networks/inference: SampleJob
#   networks/model: Model Net output_form tile_width
#   networks/parameters: GRADIENT Parameters
#   networks/passes: Pass begin_visit change_in load_samples pull_through read_values run_forward
#     step_backward store_samples
#   networks/samples: TILE_SAMPLES
#   operations/operation: Operation Strip Visit

from numpy import zeros

cdef enum:
    MOST_SUMMING_TASKS = 8  # each has its own sums of the parameters' gradients


cdef class LoneLayer(SampleJob):
    """Only its first operation may have parameters or a tally."""

    cdef Parameters parameters
    cdef Operation op
    cdef Size tasks
    cdef Stack gradient
    cdef Lanes* sums
    cdef double* tallies  # of each tile, in a pass that makes them
    cdef bint has_gradient
    cdef bint pulls_back

    def __init__(self, Model model not None, cnp.ndarray x not None):
        cdef const Net* net = &model.net
        read_values(&self.x, x, net.graph.forms[0])
        self.parameters, self.op, self.count = Parameters(model), model.operations[0], self.x.count
        self.model = self.parameters.packed
        cdef Size vectors = max(1, ceil_div(self.count, WIDTH))
        self.width = min(vectors, tile_width(net), <Size>(TILE_SAMPLES // WIDTH))
        self.tiles_per_task = ceil_div(ceil_div(vectors, self.width), MOST_SUMMING_TASKS)
        self.tasks = ceil_div(self.count, self.tiles_per_task * self.width * WIDTH)
        self.lay_out(&net.tape)
        self.prepare(self.tasks, vectors * (net.cycles + net.tape.size), self.carved_size)

    cdef void tile(self, Pass* p, Size start, Lanes* scratch) noexcept nogil:
        cdef Lanes counted[TILE_SAMPLES]
        cdef Size i, index = start // (self.width * WIDTH)
        cdef Tile dy = change_in(p, p.model.net.graph.count), dx = change_in(p, 0)
        cdef Visit v
        if self.should_stop(scratch, self.tasks):
            return
        if self.op.tally_size:
            for i in range(dy.width):
                counted[i] = select(lane_numbers() < <real>(p.count - i * WIDTH), 1, 0)
            p.counted = counted
        if not self.op.is_affine:
            run_forward(p)
        if self.has_gradient:
            load_samples(&self.gradient, start, p.count, NULL, &dy)
        begin_visit(p, 0, &v)
        v.dy = change_in(p, 1)
        if not self.tallies:
            self.pull_back_tile(p, start, &dx)
        elif self.has_gradient:
            self.op.tally_backward(&v, self.tallies + index * self.op.tally_size)
        else:
            self.op.tally_forward(&v, self.tallies + index * self.op.tally_size)
        if self.sums:
            self.sum_gradients(&v, index // self.tiles_per_task)

    cdef void pull_back_tile(self, const Pass* p, Size start, const Tile* dx) noexcept nogil:
        cdef bint wanted = self.pulls_back
        cdef Size k
        for k in range(p.model.net.graph.count - 1, 0, -1):
            pull_through(p, k)
        step_backward(p, 0, &wanted)
        if wanted:
            store_samples(self.out, start, p.count, dx)

    cdef void sum_gradients(self, const Visit* v, Size task) noexcept nogil:
        cdef Strip strip
        cdef Size k
        for k in range(self.parameters.part_count):
            strip = self.parameters.strip(&self.parameters.parts[k], GRADIENT)
            strip.data = self.sums + task * self.parameters.size
            strip.data += self.parameters.start_of(&self.parameters.parts[k])
            self.op.gradient(v, &strip, True)

    cdef cnp.ndarray tally(self):
        tiles = ceil_div(self.count, self.width * WIDTH)
        cdef cnp.ndarray tallies = zeros((tiles, self.op.tally_size))
        self.tallies = <double*>cnp.PyArray_DATA(tallies)
        self.run(self.tasks)
        self.tallies = NULL
        return tallies.sum(axis=0)

    def moments(self):
        """The forward tally, summed over all the samples."""
        return self.tally()

    def backward(self, cnp.ndarray gradient not None, cnp.ndarray out, list at_parameters):
        """`out` is optional. An operation with a tally must have its batch's statistics."""
        cdef Size i, task, size = self.parameters.size
        cdef Lanes* sums = <Lanes*>self.zeroed(self.tasks * size, sizeof(Lanes))
        cdef Lanes* total = self.parameters.slots[<int>GRADIENT]
        cdef cnp.ndarray tally
        read_values(&self.gradient, gradient, output_form(self.model.net))
        if self.gradient.count != self.count or (out is not None and len(out) != self.count):
            raise ValueError(f"the gradients must have {self.count} samples")
        self.has_gradient, self.sums = True, sums
        if self.op.tally_size:
            tally = self.tally()
            tally.reshape(self.op.form.channels, -1)[:, 0] = self.count * self.op.form.positions
            self.op.conclude_backward(<double*>cnp.PyArray_DATA(tally), self.model.data)
            self.sums = NULL
        if out is not None:
            self.out, self.pulls_back = matrix_view(out), True
        if self.pulls_back or self.sums:
            self.run(self.tasks)
        for task in range(self.tasks):
            for i in range(size):
                total[i] = total[i] + sums[task * size + i]
        self.parameters.exchange(GRADIENT, at_parameters, True)
