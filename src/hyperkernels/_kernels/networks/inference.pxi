# A network on an array of samples: outputs, classes, scores, probabilities or input gradients.

cpdef enum Answer:
    OUTPUTS
    LABELS
    SCORES
    PROBABILITIES


cdef class SampleJob(Job):
    cdef const Net* net
    cdef View x
    cdef View out
    cdef Size count
    cdef Size width
    cdef Size tiles_per_task

    cdef void tile(self, Size start, Size count, Lanes* scratch) noexcept nogil:
        pass

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef Size step = self.width * WIDTH, start = index * self.tiles_per_task * step
        cdef Size stop = min(start + self.tiles_per_task * step, self.count)
        while start < stop:
            self.tile(start, min(step, stop - start), scratch)
            start += step

    cdef void take(self, Model model, cnp.ndarray x, cnp.ndarray out) noexcept:
        self.net = &model.net
        self.x = matrix_view(x)
        self.out = matrix_view(out)
        self.count = cnp.PyArray_DIM(x, 0)
        cdef Size vectors = max(1, ceil_div(self.count, WIDTH))
        if vectors * self.net.cycles >= 2 * CYCLES_PER_THREAD:  # lanes never meet, so this is safe
            vectors = ceil_div(vectors, thread_count())
        self.width = min(vectors, tile_width(self.net))

    cdef int cover(self, Size scratch_size) except -1:
        cdef double cycles = self.width * (self.net.cycles + 4 * self.net.widest)
        cdef Size tiles = ceil_div(self.count, self.width * WIDTH)
        self.tiles_per_task = 1 + min(tiles // 16, <Size>(4e6 / cycles))
        cdef Size tasks = ceil_div(tiles, self.tiles_per_task)
        self.prepare(tasks, tiles * cycles, scratch_size)
        return self.run(tasks)


cdef class ForwardJob(SampleJob):
    cdef Answer answer

    cdef void tile(self, Size start, Size count, Lanes* scratch) noexcept nogil:
        cdef const Readout* r = &self.net.readout
        cdef Tile y = input_tile(self.net, scratch, count)
        cdef Size i, width = y.width
        cdef Lanes* room = readout_room(self.net, scratch, width)
        cdef Tile scores = row_tile(room + r.planes * width, 1, count)
        cdef Lanes top
        load_samples(self.x, start, count, NULL, &y)
        y = run_layers(self.net, y, scratch)
        if self.answer == OUTPUTS:
            store_samples(self.out, start, count, &y)
        elif self.answer == LABELS:
            decide(r, &y, room, scores.data)
            write_labels(
                moved(self.out, start, 0).data, self.out.itemsize, <real*>scores.data, count
            )
        else:
            scores.units = score_count(r)
            if self.answer == SCORES:
                write_scores(r, read_evidence(r, &y, room, FOR_VALUES), width, scores.data)
            else:
                write_logits(r, read_evidence(r, &y, room), width, scores.data)
            for i in range(width):
                spoil_undefined(&y, i, &scores)
                if self.answer == PROBABILITIES:
                    soften(scores.data + i, scores.units, width, &top)
            store_samples(self.out, start, count, &scores)


cdef inline void spoil_undefined(const Tile* y, Size i, Tile* scores) noexcept nogil:
    """NaN scores for a sample with an output that is not finite, or whose best score overflows."""
    cdef Lanes best = scores.data[i]
    cdef Size k
    for k in range(1, scores.units):
        best = at_least(best, scores.data[k * y.width + i])
    cdef Lanes probe = nan_unless_finite(best)
    for k in range(y.dim * y.units):
        probe = probe + nan_unless_finite(y.data[k * y.width + i])
    for k in range(scores.units):
        scores.data[k * y.width + i] = scores.data[k * y.width + i] + probe


cdef class BackwardJob(SampleJob):
    cdef Tape tape
    cdef View gradient
    cdef bint at_evidence

    cdef void tile(self, Size start, Size count, Lanes* scratch) noexcept nogil:
        cdef Tile x = input_tile(self.net, scratch, count), y, given = x
        cdef Tile g = gradient_tile(&self.tape, scratch, self.net.depth - 1, x.width)
        cdef Lanes* room = scratch + self.tape.size
        load_samples(self.x, start, count, NULL, &x)
        y = record_forward(&self.tape, scratch, x, room)
        if self.at_evidence:
            given = row_tile(room, 1, count)
            given.units = self.net.readout.planes
            load_samples(self.gradient, start, count, NULL, &given)
            pull_evidence(&self.net.readout, &y, room, g.data)
        else:
            load_samples(self.gradient, start, count, NULL, &g)
        play_backward(&self.tape, scratch, x.width, 0, &x, room)
        store_samples(self.out, start, count, &x)


def forward(Model model, Answer answer, x, out):
    """x is (samples, inputs, dim) and `out` (samples, outputs or scores or 1, dim or 1)."""
    cdef ForwardJob job = ForwardJob.__new__(ForwardJob)
    job.answer = answer
    job.take(model, x, out)
    job.cover(pass_size(job.net, job.width))


def backward(Model model, list schemes, x, gradient, out):
    """`gradient` is at the readout's evidence if the model has a readout, else at its outputs."""
    cdef BackwardJob job = BackwardJob.__new__(BackwardJob)
    job.take(model, x, out)
    job.gradient = matrix_view(gradient)
    job.at_evidence = job.net.readout.planes > 0
    lay_out_tape(&job.tape, job, job.net, schemes, job.width)
    job.cover(job.tape.size + job.width * max(job.net.widest, job.net.readout.planes))
