# Sweeps: bound a block of the grid, fill it if one class provably wins, and otherwise split it.
# What is left goes pixel by pixel through the same queue as a dense sweep.

cdef enum:
    BOUND_WIDTH = 2  # vectors of blocks that are bounded together
    BLOCK_LANES = BOUND_WIDTH * WIDTH
    STACK_ROOM = 48 * BLOCK_LANES
    PIXEL_RUN_CYCLES = 10000000  # between two checks for Ctrl-C

cdef extern from *:
    # Of the sizes of origin + x u + y v: three roundings at a pixel, three at the centre, and one
    # in the directions, each of ε / 2.
    const real PLANE_ROUNDING "(4 * Limits::epsilon())"


cdef inline double pixel_cycles(const Net* net) noexcept nogil:
    return (net.cycles + 8) / WIDTH


cdef inline double bound_cycles(const Net* net) noexcept nogil:
    """A rough cost of one block's bound. It errs high, which only forgoes marginal proofs."""
    cdef double cycles = 4 * net.cycles
    cdef const Layer* layer
    cdef int index
    for index in range(net.depth):
        layer = &net.layers[index]
        cycles += layer.units * (25 * layer.dim + 5 * activation_cycles(layer.f, layer.dim))
    return cycles / WIDTH + 80


cdef inline void midpoint(
    const real* axis, Size first, Size count, real* centre, real* half
) noexcept nogil:
    cdef real low = axis[first], high = axis[first + count - 1]
    centre[0] = 0.5 * low + 0.5 * high
    half[0] = max(high - centre[0], centre[0] - low) * (1 + 2 * EPSILON)  # rounded up


cdef void prove_blocks(
    const Picture* p, const Rectangle* blocks, Size count, Lanes* scratch, Lanes* labels
) noexcept nogil:
    cdef Lanes places[4][BOUND_WIDTH]
    cdef Enclosure e = enclosure_at(input_tile(p.net, NULL, count), scratch)
    cdef Size i, k, at, width = e.centre.width, n = plane_size(&e.centre)
    cdef const real* frame
    fill(places[0], 4 * BOUND_WIDTH, 0)
    for i in range(count):
        midpoint(
            p.xs, blocks[i].column, blocks[i].columns, <real*>places[0] + i, <real*>places[2] + i
        )
        midpoint(p.ys, blocks[i].row, blocks[i].rows, <real*>places[1] + i, <real*>places[3] + i)
    span_plane(p.frame, places[0], places[1], &e.centre)
    fill(e.radius, n, SMALLEST)
    for k in range(e.centre.dim * e.centre.units):
        frame = p.frame + 3 * k
        at = k % e.centre.units * width
        for i in range(width):
            e.across.data[k * width + i] = frame[1] * places[2][i]
            e.down.data[k * width + i] = frame[2] * places[3][i]
            e.radius[at + i] = e.radius[at + i] + PLANE_ROUNDING * (
                fabs(frame[0]) + fabs(frame[1]) * (fabs(places[0][i]) + places[2][i])
                + fabs(frame[2]) * (fabs(places[1][i]) + places[3][i])
            )
    e = enclose_layers(p.net, p.gains, e, scratch)
    prove(&p.net.readout, &e, scratch + 2 * enclosure_size(p.net, width), labels)


cdef inline Size push_parts(Rectangle* stack, Rectangle r, Size pieces) noexcept nogil:
    """Cut a rectangle up to `pieces` times each way, and return the number of parts."""
    cdef Size side = ceil_div(max(r.rows, r.columns), pieces), count = 0, i, j
    for i in range(ceil_div(r.rows, side)):
        for j in range(ceil_div(r.columns, side)):
            stack[count].row = r.row + i * side
            stack[count].column = r.column + j * side
            stack[count].rows = min(side, r.rows - i * side)
            stack[count].columns = min(side, r.columns - j * side)
            count += 1
    return count


cdef class SweepJob(Job):
    cdef Picture* pictures
    cdef Size rows
    cdef Size columns
    cdef Size task_rows
    cdef Size task_columns
    cdef int64_t* proved  # pixels, for each task
    cdef Size task_count

    cdef inline Size tasks_per_picture(self) noexcept nogil:
        return ceil_div(self.rows, self.task_rows) * ceil_div(self.columns, self.task_columns)

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef const Picture* p = &self.pictures[index // self.tasks_per_picture()]
        cdef Size across = ceil_div(self.columns, self.task_columns)
        cdef Queue queue = queue_at(p, scratch)
        cdef Rectangle r
        r.row = index % self.tasks_per_picture() // across * self.task_rows
        r.column = index % across * self.task_columns
        r.rows = min(self.task_rows, self.rows - r.row)
        r.columns = min(self.task_columns, self.columns - r.column)
        if p.gains:
            self.proved[index] = self.subdivide(&queue, r, scratch)
        else:
            self.evaluate(&queue, r, scratch)
        flush(&queue)

    cdef void evaluate(self, Queue* queue, Rectangle r, Lanes* scratch) noexcept nogil:
        """A few milliseconds' worth at a time, so that even a huge network answers Ctrl-C."""
        cdef Size run = 1 + <Size>(<double>PIXEL_RUN_CYCLES / pixel_cycles(queue.picture.net))
        cdef Size row = 0, column = 0, whole = r.columns // WIDTH * WIDTH
        cdef Rectangle part
        if is_bare_neuron(queue.picture.net):
            label_bare_neuron(queue.picture, Rectangle(r.row, r.column, r.rows, whole))
            r.column += whole
            r.columns -= whole
        while r.columns and row < r.rows and not self.stopped:  # whole rows, or part of one
            part = Rectangle(
                r.row + row, r.column + column, min(1 + run // r.columns, r.rows - row),
                min(run, r.columns - column)
            )
            enqueue(queue, part)
            column += part.columns
            if column == r.columns:
                row += part.rows
                column = 0
            queue.unchecked += part.rows * part.columns
            if queue.unchecked >= run:
                queue.unchecked = 0
                self.should_stop(scratch, self.task_count)

    cdef int64_t subdivide(self, Queue* queue, Rectangle whole, Lanes* scratch) noexcept nogil:
        cdef const Picture* p = queue.picture
        cdef Rectangle* stack = <Rectangle*>(scratch + queue_size(p.net))
        cdef Rectangle blocks[BLOCK_LANES]
        cdef Lanes labels[BOUND_WIDTH]
        # Costs are in pixels. Small blocks are split only on credit, which proofs earn, so a
        # picture where little can be proved costs barely more than a dense one.
        cdef double split_cost = 4 * bound_cycles(p.net) / pixel_cycles(p.net), area
        cdef double credit = 0.03 * whole.rows * whole.columns
        cdef Size i, count, size = push_parts(stack, whole, 4)
        cdef int64_t proved = 0
        cdef int label
        while size and not self.should_stop(scratch, self.task_count):
            count = min(size, <Size>BLOCK_LANES)
            size -= count
            memcpy(blocks, stack + size, count * sizeof(Rectangle))
            prove_blocks(p, blocks, count, <Lanes*>(stack + STACK_ROOM), labels)
            for i in range(count):
                label = <int>(<real*>labels)[i]
                area = blocks[i].rows * blocks[i].columns
                if label != UNDEFINED:
                    paint(p, blocks[i], label)
                    proved += <int64_t>area
                    credit += 0.5 * area
                elif area > 32 * split_cost or (area > 1.5 * split_cost and credit > 0):
                    credit -= split_cost
                    size += push_parts(stack + size, blocks[i], 2)
                else:
                    self.evaluate(queue, blocks[i], scratch)
        return proved

    cdef int add_pictures(self, Picture* p, tuple group, bint proving) except -1:
        cdef Model model
        cdef cnp.ndarray frames, xs, ys, labels
        model, frames, xs, ys, labels = group
        cdef Size index, count = cnp.PyArray_DIM(frames, 0), pixels = self.rows * self.columns
        cdef const Gains* gains = NULL
        # The first bounds of a picture must cost little beside its pixels.
        if proving and pixels * pixel_cycles(&model.net) > 640 * bound_cycles(&model.net):
            gains = gains_of(&model.net, self)
        for index in range(count):
            p[index].net = &model.net
            p[index].gains = gains
            p[index].frame = <const real*>cnp.PyArray_GETPTR1(frames, index)
            p[index].xs = <const real*>cnp.PyArray_GETPTR1(xs, index)
            p[index].ys = <const real*>cnp.PyArray_GETPTR1(ys, index)
            p[index].labels = <char*>cnp.PyArray_GETPTR1(labels, index)
            p[index].row_step = cnp.PyArray_STRIDE(labels, 1)
            p[index].itemsize = cnp.PyArray_ITEMSIZE(labels)
        return 0


def sweep(list groups, Size rows, Size columns, bint proving, progress):
    """Label each group's pictures, and return the number of pixels proved in each picture.

    A group is (model, frames, xs, ys, labels), each array with a first axis of pictures.
    """
    cdef SweepJob job = SweepJob.__new__(SweepJob)
    cdef Size count = sum([len(group[1]) for group in groups]), first = 0, size = 0, side = 512
    cdef double cycles = 0
    cdef bint any_proofs = False
    cdef const Net* net
    job.rows, job.columns, job.progress = rows, columns, progress
    job.pictures = <Picture*>job.allocate(count, sizeof(Picture))
    for group in groups:
        job.add_pictures(job.pictures + first, group, proving)
        net = job.pictures[first].net
        any_proofs |= job.pictures[first].gains != NULL
        size = max(size, queue_size(net) + enclosing_size(net, BOUND_WIDTH))
        cycles += pixel_cycles(net) * rows * columns * len(group[1])
        first += len(group[1])
    while side > 64 and count * ceil_div(rows, side) * ceil_div(columns, side) < 16:
        side //= 2
    job.task_rows = job.task_columns = side
    if not any_proofs:
        job.task_columns = even_step(columns, 4096, 64)
        job.task_rows = even_step(
            rows, max(1, min(rows * count // 32, 262144 // job.task_columns)), 1
        )
    job.task_count = count * job.tasks_per_picture()
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = count, job.tasks_per_picture()
    cdef cnp.ndarray proved = cnp.PyArray_ZEROS(2, shape, cnp.NPY_INT64, False)
    job.proved = <int64_t*>cnp.PyArray_DATA(proved)
    job.prepare(
        job.task_count, cycles, size + ceil_div(STACK_ROOM * sizeof(Rectangle), sizeof(Lanes))
    )
    job.run(job.task_count)
    return proved.sum(1)
