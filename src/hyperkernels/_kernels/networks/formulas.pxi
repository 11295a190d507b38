# A traced activation of whole arrays: a model of one unit, with a number in each lane.
#
# Uses:
#   activations/arrays: BACKWARD JACOBIAN VALUE Wanted
#   networks/model: Model Net Packed output_form
#   networks/passes: Pass change_in pass_over run_backward run_forward step_forward value_in
#   networks/plan: Plan
#   operations/operation: Operation units_of

cdef class FormulaJob(ElementwiseJob):
    cdef Packed model
    cdef const Plan* plan
    cdef Wanted wanted
    cdef Parcel values
    cdef Parcel matrix

    cdef void tile(self, Size start, Size count, Lanes* scratch) noexcept nogil:
        cdef Pass p = pass_over(
            self.model, self.plan, carved(scratch, self.values), scratch,
            self.tile_count // WIDTH, count
        )
        cdef Size k, last = self.model.net.graph.count
        cdef Tile z = value_in(&p, 0)
        move_run(&self.walk, 1, start, count, &z, False)
        if self.wanted == VALUE:
            z = run_forward(&p)
        else:
            for k in range(last):  # nothing reads the result, but a pass may need its notes
                if k + 1 < last or (<Operation>self.model.net.graph.operations[k]).notes_size:
                    step_forward(&p, k)
            z = change_in(&p, last)
        if self.wanted == BACKWARD:
            move_run(&self.walk, 2, start, count, &z, False)
            z = run_backward(&p)
        elif self.wanted == JACOBIAN:
            z = self.jacobian(&p, z, carved(scratch, self.matrix))
        move_run(&self.walk, 0, start, count, &z, True)

    cdef Tile jacobian(self, const Pass* p, Tile seed, Lanes* matrix) noexcept nogil:
        cdef Size row, size = tile_size(&seed)
        for row in range(seed.dim):
            fill(seed.data, size, 0)
            fill(seed.data + row * seed.width, seed.width, 1)
            copy(matrix + row * size, run_backward(p).data, size)
        return Tile(matrix, seed.dim * seed.dim, 1, seed.width)


cdef class FormulaActivator(Arena):
    """It has the methods of an `Activator`, and never any shifts."""

    cdef Model model
    cdef Packed packed

    def __init__(self, Model model not None):
        if model.net.room_size or units_of(output_form(&model.net)) != 1:
            raise ValueError("a formula acts on one number at a time")
        self.model, self.packed = model, model.pack(self)

    def value(self, z, out, shifts=None):
        self.apply(VALUE, (out, z))

    def backward(self, z, gradient, out, shifts=None, shifts_out=None):
        self.apply(BACKWARD, (out, z, gradient))

    def jacobian(self, z, out, shifts=None):
        self.apply(JACOBIAN, (out, z))

    cdef int apply(self, Wanted wanted, tuple arrays) except -1:
        cdef FormulaJob job = FormulaJob.__new__(FormulaJob)
        cdef const Net* net = self.packed.net
        cdef int dim = output_form(net).dim
        cdef int passes = 1 if wanted == VALUE else 2 if wanted == BACKWARD else 1 + dim
        job.model, job.wanted = self.packed, wanted
        job.plan = &net.live if wanted == VALUE else &net.tape
        plan_walk(&job.walk, arrays, 1)
        job.values = job.carve_planes(job.plan.size)
        job.matrix = job.carve_planes(dim * dim if wanted == JACOBIAN else 0)
        return job.cover(0, passes * (net.cycles + 2 * dim))
