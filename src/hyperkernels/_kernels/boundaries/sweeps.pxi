# Sweeps: bound a block of the grid, fill it if one class provably wins, and otherwise split it or
# decide its pixels by its affine model. What is left goes through the same queue as a dense sweep.
#
# Uses:
#   boundaries/bounds: Bounder can_weigh_errors count_bends make_bounder make_room_to_weigh
#     run_enclosure
#   boundaries/evidence: proof_planes
#   boundaries/pixels: Picture Queue QueuePlan Rectangle enqueue flush label_bare_neuron paint
#     plan_queue queue_at
#   boundaries/proofs: prove
#   boundaries/strips: Line MOST_LINES MOST_STRIP_SIDE is_undecided list_lines midpoint
#     paint_by_lines
#   networks/model: Model output_form
#   networks/plan: planes_in
#   networks/readouts: Rule UNDEFINED
#   operations/enclosures: Enclosure PLANE_DIRECTIONS enclosure_tiles

cdef enum:
    BOUND_WIDTH = 2  # vectors of blocks that are bounded together
    BLOCK_LANES = BOUND_WIDTH * WIDTH
    STACK_ROOM = 48 * BLOCK_LANES
    PIXEL_RUN_CYCLES = 10000000  # between two checks for Ctrl-C
    PIXEL_OVERHEAD = 8  # cycles, for a vector of pixels
    BLOCK_OVERHEAD = 80  # cycles, for one block
    LINE_CYCLES = 2  # for a pixel that a block's affine model is tried on
    LEAST_BOUNDS = 640  # a picture that costs fewer bounds than this is swept densely
    LARGE_BLOCK = 32  # splits: a block that costs this many is always split
    # Tasks are squares between these sides, or for a dense sweep bands of these sizes.
    LARGEST_SQUARE = MOST_STRIP_SIDE
    SMALLEST_SQUARE = 64
    LEAST_SQUARES = 4
    ENOUGH_SQUARES = 32
    SQUARE_CYCLES = 100000000  # swept densely: in smaller ones, too few blocks share a vector
    BAND_COLUMNS = 4096
    BAND_PIXELS = 1 << 18
    LEAST_BANDS = 32

cdef extern from *:
    # Smaller blocks are split only on credit, which proofs earn. So a picture where little can be
    # proved costs barely more than a dense one. Credit is in pixels.
    const double FIRST_CREDIT "0.06"  # of a task
    const double EARNED_CREDIT "0.5"  # of a proved block
    const double SMALL_BLOCK "1.5"  # splits: a block that costs fewer is never split


cdef inline double pixel_cycles(const Picture* p) noexcept nogil:
    return (p.model.net.cycles + 2 * p.readout.planes + PIXEL_OVERHEAD) / WIDTH


cdef inline double block_cycles(const Picture* p) noexcept nogil:
    cdef double cycles = bound_cycles(p.model.net, PLANE_DIRECTIONS) + 8 * p.readout.planes
    return cycles / WIDTH + BLOCK_OVERHEAD


cdef struct SweepPlan:
    QueuePlan queue
    Parcel stack
    Parcel enclosures
    Parcel proof
    Size size


cdef SweepPlan plan_sweep(const Picture* p) noexcept nogil:
    cdef SweepPlan plan
    plan.size = 0
    plan.queue = plan_queue(p, &plan.size)
    if p.bounder:
        plan.stack = carve(&plan.size, ceil_div(STACK_ROOM * sizeof(Rectangle), sizeof(Lanes)))
        plan.enclosures = carve(&plan.size, p.bounder.size * BOUND_WIDTH)
        plan.proof = carve(&plan.size, proof_planes(&p.readout, PLANE_DIRECTIONS) * BOUND_WIDTH)
    return plan


cdef Enclosure prove_blocks(
    const Picture* p, const Rectangle* rectangles, Size count, const SweepPlan* plan,
    Lanes* scratch, Lanes* labels
) noexcept nogil:
    cdef Blocks blocks = Blocks(
        p.bounder, carved(scratch, plan.enclosures), BOUND_WIDTH, count, p.index,
        PLANE_DIRECTIONS, 0
    )
    cdef Enclosure e = enclosure_in(&blocks, 0)
    cdef Size i, second = e.centre.width * WIDTH
    cdef real* centres = <real*>e.centre.data
    cdef real* across = <real*>direction(&e, 0)
    cdef real* down = <real*>direction(&e, 1) + second
    cdef Rectangle r
    fill(e.centre.data, enclosure_tiles(PLANE_DIRECTIONS) * tile_size(&e.centre), 0)
    for i in range(count):
        r = rectangles[i]
        midpoint(p.xs, r.column, r.columns, centres + i, across + i)
        midpoint(p.ys, r.row, r.rows, centres + second + i, down + i)
    e = run_enclosure(&blocks)
    return prove(&blocks, &p.readout, &e, carved(scratch, plan.proof), labels)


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
        cdef SweepPlan plan = plan_sweep(p)
        cdef Queue queue = queue_at(p, plan.queue, scratch)
        cdef Rectangle r
        r.row = index % self.tasks_per_picture() // across * self.task_rows
        r.column = index % across * self.task_columns
        r.rows = min(self.task_rows, self.rows - r.row)
        r.columns = min(self.task_columns, self.columns - r.column)
        if p.bounder:
            self.proved[index] = self.subdivide(&queue, r, &plan, scratch)
        else:
            self.evaluate(&queue, r, scratch)
        flush(&queue)

    cdef void evaluate(self, Queue* queue, Rectangle r, Lanes* scratch) noexcept nogil:
        """A few milliseconds' worth at a time, so that even a huge network answers Ctrl-C."""
        cdef Size run = 1 + <Size>(<double>PIXEL_RUN_CYCLES / pixel_cycles(queue.picture))
        cdef Size row = 0, column = 0, whole = r.columns // WIDTH * WIDTH
        cdef Rectangle part
        if queue.picture.bare_frame:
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

    cdef void evaluate_strip(self, Queue* queue, Rectangle r, Lanes* scratch) noexcept nogil:
        cdef Size row, column, first, stop = r.column + r.columns
        for row in range(r.row, r.row + r.rows):
            column = r.column
            while column < stop:
                first = column
                while column < stop and is_undecided(queue.picture, row, column):
                    column += 1
                if column > first:
                    self.evaluate(queue, Rectangle(row, first, 1, column - first), scratch)
                column += 1

    cdef int64_t subdivide(
        self, Queue* queue, Rectangle whole, const SweepPlan* plan, Lanes* scratch
    ) noexcept nogil:
        cdef const Picture* p = queue.picture
        cdef Rectangle* stack = <Rectangle*>carved(scratch, plan.stack)
        cdef Rectangle blocks[BLOCK_LANES]
        cdef Lanes labels[BOUND_WIDTH]
        cdef Line lines[MOST_LINES]
        cdef Enclosure evidence
        cdef double split_cost = 4 * block_cycles(p) / pixel_cycles(p)  # in pixels
        cdef double credit = FIRST_CREDIT * whole.rows * whole.columns
        cdef Size i, count, area, left, size = push_parts(stack, whole, 4)
        cdef int64_t proved = 0
        cdef int label, line_count
        while size and not self.should_stop(scratch, self.task_count):
            count = min(size, <Size>BLOCK_LANES)
            size -= count
            memcpy(blocks, stack + size, count * sizeof(Rectangle))
            evidence = prove_blocks(p, blocks, count, plan, scratch, labels)
            for i in range(count):
                label = <int>(<real*>labels)[i]
                area = left = blocks[i].rows * blocks[i].columns
                if label != UNDEFINED:
                    paint(p, blocks[i], label)
                    left = 0
                elif area * LINE_CYCLES < 4 * block_cycles(p):
                    line_count = list_lines(&p.readout, &evidence, i, lines)
                    if line_count:
                        left = paint_by_lines(p, blocks[i], lines, line_count)
                if left > (SMALL_BLOCK if credit > 0 else <double>LARGE_BLOCK) * split_cost:
                    credit -= split_cost
                    size += push_parts(stack + size, blocks[i], 2)
                    continue
                proved += area - left
                credit += EARNED_CREDIT * (area - left)
                if left == area:
                    self.evaluate(queue, blocks[i], scratch)
                elif left:
                    self.evaluate_strip(queue, blocks[i], scratch)
        return proved

    cdef int add_pictures(self, Picture* pictures, group, bint proving) except -1:
        cdef Model model = <Model?>group.model
        cdef cnp.ndarray xs = group.xs, ys = group.ys, labels = group.labels
        cdef cnp.ndarray bare_frames = group.bare_frames
        cdef Bounder* bounder
        cdef Picture p
        cdef Size index
        if planes_in(model.net.graph.forms[0]) != PLANE_DIRECTIONS:
            raise ValueError("a swept model must take a plane's two coordinates")
        memset(&p, 0, sizeof(p))
        p.model = model.pack(self)
        p.readout = (<Rule?>group.rule).for_outputs(output_form(&model.net))
        p.row_step, p.itemsize = cnp.PyArray_STRIDE(labels, 1), cnp.PyArray_ITEMSIZE(labels)
        cdef double dense_cycles = pixel_cycles(&p) * self.rows * self.columns
        if proving and dense_cycles > LEAST_BOUNDS * block_cycles(&p):
            p.bounder = bounder = make_bounder(p.model, PLANE_DIRECTIONS, False, self)
            if count_bends(&model.net) > 1 and can_weigh_errors(&model.net):
                make_room_to_weigh(bounder, self)
        for index in range(len(labels)):
            p.index = index
            p.xs = <const real*>cnp.PyArray_GETPTR1(xs, index)
            p.ys = <const real*>cnp.PyArray_GETPTR1(ys, index)
            p.labels = <char*>cnp.PyArray_GETPTR1(labels, index)
            if bare_frames is not None:
                p.bare_frame = <const real*>cnp.PyArray_GETPTR1(bare_frames, index)
            pictures[index] = p
        return 0

    cdef void cut_into_tasks(self, Size pictures, double cycles, bint any_proofs) noexcept:
        cdef Size side = LARGEST_SQUARE, rows = self.rows, columns = self.columns, squares
        cdef bint is_light
        if any_proofs:
            while side > SMALLEST_SQUARE:
                squares = pictures * ceil_div(rows, side) * ceil_div(columns, side)
                is_light = cycles < <double>SQUARE_CYCLES * squares
                if squares >= (LEAST_SQUARES if is_light else ENOUGH_SQUARES):
                    break
                side //= 2
            self.task_rows = self.task_columns = side
        else:
            self.task_columns = even_step(columns, BAND_COLUMNS, SMALLEST_SQUARE)
            side = min(rows * pictures // LEAST_BANDS, BAND_PIXELS // self.task_columns)
            self.task_rows = even_step(rows, max(1, side), 1)
        self.task_count = pictures * self.tasks_per_picture()


def sweep(list groups, Size rows, Size columns, bint proving, progress):
    """Label the pictures of each `Group` of boundaries/sections.py. Returns the pixels proved."""
    cdef SweepJob job = SweepJob.__new__(SweepJob)
    cdef Size count = sum([len(group.labels) for group in groups]), size = 0
    cdef double cycles = 0
    cdef bint any_proofs = False
    cdef Picture* p = <Picture*>job.allocate(count, sizeof(Picture))
    job.pictures, job.rows, job.columns, job.progress = p, rows, columns, progress
    for group in groups:
        job.add_pictures(p, group, proving)
        any_proofs |= p.bounder != NULL
        size = max(size, plan_sweep(p).size)
        cycles += pixel_cycles(p) * rows * columns * len(group.labels)
        p += len(group.labels)
    job.cut_into_tasks(count, cycles, any_proofs)
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = count, job.tasks_per_picture()
    cdef cnp.ndarray proved = cnp.PyArray_ZEROS(2, shape, cnp.NPY_INT64, False)
    job.proved = <int64_t*>cnp.PyArray_DATA(proved)
    job.prepare(job.task_count, cycles, size)
    job.run(job.task_count)
    return proved.sum(1)
