# A network on an array of samples: outputs, classes, scores, probabilities or derivatives.
#
# Uses:
#   networks/distances: FOR_VALUES
#   networks/model: Model Net Packed output_form pack_operation tile_width
#   networks/passes: Pass begin_visit change_in load_samples pass_over read_values run_backward
#     run_forward run_tangent start_in_place store_samples value_in
#   networks/plan: Plan
#   networks/readouts: Readout Rule decide decision_planes pull_evidence read_evidence score_count
#     soften write_labels write_logits write_scores
#   operations/operation: Form Operation Visit

cpdef enum Answer:
    OUTPUTS
    LABELS
    SCORES
    PROBABILITIES


cdef enum:
    TASK_CYCLES = 4000000  # at most, unless one tile takes longer


cdef class SampleJob(Job):
    cdef Packed model
    cdef const Plan* plan
    cdef Readout readout
    cdef Stack x
    cdef View out
    cdef Size count
    cdef Size width
    cdef Size tiles_per_task
    cdef Size carved_size
    cdef Parcel values
    cdef Parcel room
    cdef Parcel evidence

    cdef void tile(self, Pass* p, Size start, Lanes* scratch) noexcept nogil:
        pass

    cdef inline Pass load(self, Size start, Lanes* scratch) noexcept nogil:
        cdef Pass p = pass_over(
            self.model, self.plan, carved(scratch, self.values), carved(scratch, self.room),
            self.width, min(self.width * WIDTH, self.count - start)
        )
        cdef Tile x = value_in(&p, 0)
        load_samples(&self.x, start, p.count, NULL, &x)
        return p

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef Size step = self.width * WIDTH, start = index * self.tiles_per_task * step
        cdef Size stop = min(start + self.tiles_per_task * step, self.count)
        cdef Pass p
        while start < stop:
            p = self.load(start, scratch)
            self.tile(&p, start, scratch)
            start += step

    cdef int take(self, Model model, Rule rule, cnp.ndarray x, cnp.ndarray out) except -1:
        cdef const Net* net = &model.net
        read_values(&self.x, x, net.graph.forms[0])
        self.model.net, self.out = net, matrix_view(out)
        if rule is not None:
            self.readout = rule.for_outputs(output_form(net))
        self.count = self.x.count
        if cnp.PyArray_DIM(out, 0) != self.count:
            raise ValueError(f"{self.count} samples cannot fill {(<object>out).shape}")
        cdef Size vectors = max(1, ceil_div(self.count, WIDTH))
        if vectors * net.cycles >= 2 * CYCLES_PER_THREAD:  # lanes never meet, so this is safe
            vectors = ceil_div(vectors, thread_count())
        self.width = min(vectors, tile_width(net))
        return 0

    cdef void lay_out(self, const Plan* plan) noexcept:
        self.plan = plan
        self.values = carve(&self.carved_size, plan.size * self.width)
        self.room = carve(&self.carved_size, self.model.net.room_size * self.width)
        self.evidence = carve(&self.carved_size, decision_planes(&self.readout) * self.width)

    cdef int cover(self, Model model, const Plan* plan) except -1:
        cdef const Net* net = &model.net
        cdef double cycles = self.width * (net.cycles + 2 * net.live.size + 2 * self.readout.planes)
        cdef Size tiles = ceil_div(self.count, self.width * WIDTH)
        self.model = model.pack(self)
        self.lay_out(plan)
        self.tiles_per_task = 1 + min(tiles // 16, <Size>(TASK_CYCLES / cycles))
        cdef Size tasks = ceil_div(tiles, self.tiles_per_task)
        self.prepare(tasks, tiles * cycles, self.carved_size)
        return self.run(tasks)


cdef class ForwardJob(SampleJob):
    cdef Answer answer

    cdef void tile(self, Pass* p, Size start, Lanes* scratch) noexcept nogil:
        cdef Tile y = run_forward(p)
        self.store(&y, start, p.count, carved(scratch, self.evidence))

    cdef void store(self, const Tile* y, Size start, Size count, Lanes* room) noexcept nogil:
        cdef const Readout* r = &self.readout
        cdef Size i, width = y.width
        cdef Tile scores = row_tile(room + r.planes * width, 1, count)
        cdef Lanes top
        if self.answer == OUTPUTS:
            store_samples(self.out, start, count, y)
        elif self.answer == LABELS:
            decide(r, y, room, scores.data)
            write_labels(
                moved(self.out, start, 0).data, self.out.itemsize, <real*>scores.data, count
            )
        else:
            scores.units = score_count(r)
            if self.answer == SCORES:
                write_scores(r, read_evidence(r, y, room, FOR_VALUES), width, scores.data)
            else:
                write_logits(r, read_evidence(r, y, room), width, scores.data)
            for i in range(width):
                spoil_undefined(y, i, &scores)
                if self.answer == PROBABILITIES:
                    soften(scores.data + i, scores.units, width, &top)
            store_samples(self.out, start, count, &scores)

    cdef int one_by_one(self, Model model) except -1:
        """One tile, through operations that use their parameters in place and thread themselves."""
        cdef const Net* net = &model.net
        cdef Operation op
        cdef Visit v
        cdef Size k
        self.width = ceil_div(self.count, WIDTH)
        self.lay_out(&net.live)
        cdef Parcel staging = carve(&self.carved_size, model.staging_size)
        cdef Lanes* scratch = self.vectors(self.carved_size)
        cdef Pass p = self.load(0, scratch)
        for k in range(net.graph.count):
            op = <Operation>begin_visit(&p, k, &v)
            start_in_place(op, p.band, &v.y, &v.x[0])
            if not op.forward_unpacked(&v):
                v.packed = self.vectors(op.packed_size)
                with nogil:
                    pack_operation(op, <Lanes*>v.packed, carved(scratch, staging))
                    op.forward(&v)
        cdef Tile y = value_in(&p, net.graph.count)
        self.store(&y, 0, self.count, carved(scratch, self.evidence))
        return 0


cdef inline void spoil_undefined(const Tile* y, Size i, Tile* scores) noexcept nogil:
    """NaN scores for a sample with an output that is not finite, or whose best score overflows."""
    cdef Size k
    cdef Lanes best = scores.data[i]
    for k in range(1, scores.units):
        best = at_least(best, scores.data[k * y.width + i])
    cdef Lanes probe = nan_unless_finite(best)
    for k in range(y.dim * y.units):
        probe = probe + nan_unless_finite(y.data[k * y.width + i])
    for k in range(scores.units):
        scores.data[k * y.width + i] = scores.data[k * y.width + i] + probe


cdef class BackwardJob(SampleJob):
    cdef Stack gradient

    cdef void tile(self, Pass* p, Size start, Lanes* scratch) noexcept nogil:
        cdef Tile y = run_forward(p), g = change_in(p, p.model.net.graph.count)
        cdef Tile given = row_tile(carved(scratch, self.evidence), 1, p.count)
        if self.readout.planes:
            given.units = self.readout.planes
            load_samples(&self.gradient, start, p.count, NULL, &given)
            pull_evidence(&self.readout, &y, given.data, g.data)
        else:
            load_samples(&self.gradient, start, p.count, NULL, &g)
        g = run_backward(p)
        store_samples(self.out, start, p.count, &g)


cdef class TangentJob(SampleJob):
    cdef Stack directions
    cdef View changes

    cdef void tile(self, Pass* p, Size start, Lanes* scratch) noexcept nogil:
        cdef Tile y = run_forward(p), change = change_in(p, 0)
        store_samples(self.out, start, p.count, &y)
        load_samples(&self.directions, start, p.count, NULL, &change)
        change = run_tangent(p, 0)
        store_samples(self.changes, start, p.count, &change)


def forward(Model model, Rule rule, Answer answer, x, out, bint unpacked=False):
    """x has samples on any leading axes; `out` is (samples, outputs or scores or 1, dim or 1).

    `unpacked` is for a few samples, where packing large weights would cost more than using them.
    """
    cdef ForwardJob job = ForwardJob.__new__(ForwardJob)
    job.answer = answer
    job.take(model, rule, x, out)
    if unpacked:
        job.one_by_one(model)
    else:
        job.cover(model, &model.net.live)


def backward(Model model, Rule rule, x, gradient, out):
    """`gradient` is at the evidence of the rule, if there is one, and otherwise at the outputs."""
    cdef BackwardJob job = BackwardJob.__new__(BackwardJob)
    job.take(model, rule, x, out)
    read_values(
        &job.gradient, gradient,
        output_form(&model.net) if rule is None else Form(1, job.readout.planes, 1)
    )
    job.cover(model, &model.net.tape)


def tangent(Model model, x, directions, out, changes):
    """The outputs at x, and how they change along each sample's direction."""
    cdef TangentJob job = TangentJob.__new__(TangentJob)
    job.take(model, None, x, out)
    read_values(&job.directions, directions, model.net.graph.forms[0])
    job.changes = matrix_view(changes)
    job.cover(model, &model.net.tape)
