# Weighted sums and sums of squares down the columns of a matrix, in one pass over any view.
#
# Uses:
#   nothing beyond base/

cdef enum:
    MOMENT_COLUMNS = 1024  # in one task
    MOMENT_VECTORS = 512  # read at a time, which the first-level cache holds
    SPINNING_COST = 32  # a thread that is woken for this may then spin through all of a small fit


cdef class MomentJob(Job):
    cdef Stack x
    cdef View weights
    cdef View sums
    cdef bint is_weighted
    cdef Size pivot
    cdef Size task_rows

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef Size across = ceil_div(
            self.x.length, MOMENT_COLUMNS
        ), line = index // across % self.x.line_count
        cdef Size run = index // across // self.x.line_count, row = run * self.task_rows
        cdef Size column = index % across * MOMENT_COLUMNS
        cdef Size columns = min(<Size>MOMENT_COLUMNS, self.x.length - column)
        cdef Size stop = min(self.x.count, row + self.task_rows)
        cdef View first = moved(line_of(&self.x, line), 0, column), rows = first
        cdef Tile pivot = row_tile(scratch, first.dim, columns), sums = pivot, block = pivot
        cdef Size size = pivot.dim * pivot.width
        sums.data, sums.units = scratch + size, 2
        block.data = scratch + 3 * size
        rows.data = first.data + sample_offset(&self.x, self.pivot)
        load_block(rows, planes_of(&pivot), 1, columns, NULL)
        fill(sums.data, 2 * size, 0)
        while row < stop and not self.should_stop(scratch, 1):
            block.units = min(stop - row, round_up(1 + MOMENT_VECTORS // size, CHAINS))
            block.units = min(block.units, self.x.shape[0] - row % self.x.shape[0])
            rows.data = first.data + sample_offset(&self.x, row)
            load_block(rows, planes_of(&block), block.units, columns, NULL)
            self.add_block(&block, row, pivot.data, sums.data)
            row += block.units
        column += line * self.x.length
        store_block(moved(self.sums, 2 * run, column), planes_of(&sums), 2, columns)

    cdef void add_block(
        self, const Tile* block, Size first, const Lanes* pivot, Lanes* sums
    ) noexcept nogil:
        cdef real weights[MOMENT_VECTORS + CHAINS + WIDTH]
        cdef Lanes totals[2 * CHAINS]
        cdef Size group, row, i, at, width = block.width
        cdef const Lanes* x
        cdef Lanes offset, gap, weighted
        cdef int c, k
        for row in range(block.units):
            weights[row] = 1
        if self.is_weighted:
            gather(moved(self.weights, 0, first), planes_at(weights, 0, 0), 1, block.units, NULL)
        for c in range(block.dim):
            for i in range(width):
                x, offset = block.data + c * block.units * width + i, pivot[c * width + i]
                fill(totals, 2 * CHAINS, 0)
                for group in range(ceil_div(block.units, CHAINS)):
                    row = group * CHAINS
                    for k in range(CHAINS):
                        if row + k < block.units:
                            gap = x[(row + k) * width] - offset
                            weighted = gap * weights[row + k]
                            totals[k] = totals[k] + weighted
                            totals[CHAINS + k] = fma(weighted, gap, totals[CHAINS + k])
                for k in range(2 * CHAINS):
                    at = (2 * c + k // CHAINS) * width + i
                    sums[at] = sums[at] + totals[k]


def moments(cnp.ndarray x, cnp.ndarray weights, Size pivot, cnp.ndarray sums):
    """Sums of x - x[pivot] and of its squares, over the samples, given (samples, 1) weights.

    `sums` is (2 runs, columns, dim), and takes the two for each equal run of rows in turn.
    """
    cdef MomentJob job = MomentJob.__new__(MomentJob)
    cdef Size runs = cnp.PyArray_DIM(sums, 0) // 2
    cdef Size columns = cnp.PyArray_DIM(sums, 1), dim = cnp.PyArray_DIM(sums, 2)
    read_stack(&job.x, x, columns, dim)
    job.sums, job.pivot, job.task_rows = matrix_view(sums), pivot, ceil_div(job.x.count, runs)
    job.is_weighted = weights is not None
    if job.is_weighted:
        job.weights = matrix_view(weights)
    cdef Size tasks = runs * job.x.line_count * ceil_div(job.x.length, MOMENT_COLUMNS)
    cdef Size size = dim * ceil_div(min(job.x.length, <Size>MOMENT_COLUMNS), WIDTH)
    cdef double cycles = <double>job.x.count * columns * dim / SPINNING_COST
    job.prepare(tasks, cycles, (3 + CHAINS) * size + MOMENT_VECTORS)
    job.run(tasks)
