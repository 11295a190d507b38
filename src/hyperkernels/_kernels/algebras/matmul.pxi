# What every route to a matrix product shares: the operands, their blocks, bias and activation.
#
# Shapes alone decide the route and the blocks, and each block of the result has one owner, so the
# thread count cannot change a bit.
#
# Uses:
#   algebras/schemes: Scheme Term

cdef struct Operands:
    View a
    View b
    View c


cdef class MatmulJob(Job):
    cdef const Scheme* fast
    cdef const Scheme* direct
    cdef Walk stack
    cdef Size m
    cdef Size n
    cdef Size k
    cdef bint flipped  # computing cᵀ from bᵀ and aᵀ, to suit their layout
    cdef Size block_rows
    cdef Size block_columns
    cdef Size block_depth
    cdef Size blocks_per_task
    cdef TileMap activation  # optional
    cdef bint has_bias
    cdef View bias  # one number per column

    cdef int plan(self) except -1:
        """Set the block sizes and start()."""
        raise NotImplementedError

    cdef void block(
        self, Operands o, Size rows, Size columns, View bias, Lanes* scratch
    ) noexcept nogil:
        pass

    cdef Size blocks_per_matrix(self) noexcept nogil:
        return ceil_div(self.m, self.block_rows) * ceil_div(self.n, self.block_columns)

    cdef double cycles(self) noexcept nogil:
        """A rough cost for one matrix."""
        cdef double products = <double>self.m * round_up(self.n, WIDTH) * self.k
        cdef double numbers = <double>self.m * self.k + <double>self.k * self.n + self.m * self.n
        return 200 + (0.5 * products * self.fast.products + 2 * numbers * self.fast.dim) / WIDTH

    cdef int start(self, Size scratch_size) except -1:
        cdef Size blocks = self.stack.count * self.blocks_per_matrix()
        cdef double cycles = self.stack.count * self.cycles()
        self.blocks_per_task = 1 + <Size>(CYCLES_PER_THREAD * blocks / cycles)
        cdef Size tasks = ceil_div(blocks, self.blocks_per_task)
        self.prepare(tasks, cycles, scratch_size)
        return self.run(tasks)

    cdef inline Operands operands(self, Size item) noexcept nogil:
        cdef Operands o
        o.c = view_at(&self.stack, 0, item)
        o.a = view_at(&self.stack, 1, item)
        o.b = view_at(&self.stack, 2, item)
        if self.flipped:
            o.a, o.b, o.c = transposed(o.b), transposed(o.a), transposed(o.c)
        return o

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef Size each = self.blocks_per_matrix(), across = ceil_div(self.n, self.block_columns)
        cdef Size block, row, column, first = index * self.blocks_per_task
        cdef Operands o
        for block in range(first, min(first + self.blocks_per_task, each * self.stack.count)):
            row = block % each // across * self.block_rows
            column = block % across * self.block_columns
            o = self.operands(block // each)
            o.a = moved(o.a, row, 0)
            o.b = moved(o.b, 0, column)
            o.c = moved(o.c, row, column)
            self.block(
                o, min(self.block_rows, self.m - row), min(self.block_columns, self.n - column),
                moved(self.bias, 0, row if self.flipped else column), scratch
            )

    cdef inline Term term(self, int index) noexcept nogil:
        """A term of the table, for the operands as this job sees them."""
        cdef Term t = self.direct.terms[index]
        if self.flipped:
            t.left, t.right = t.right, t.left
        return t

    cdef void finish(self, Tile* sums, View bias, Size columns, Lanes* room) noexcept nogil:
        """Bias and activation, for a tile with a row of the result in each unit."""
        cdef Size row, i, width = sums.width
        cdef int c
        cdef Lanes* z = sums.data
        if self.has_bias:
            fill(room, sums.dim * width, 0)
            gather(bias, planes_at(room, 0, width * WIDTH), 1, columns, NULL)
            for c in range(sums.dim):
                for row in range(sums.units):
                    for i in range(width):
                        z[i] = z[i] + room[c * width + i]
                    z += width
        if self.activation is not None:
            self.activation.map(sums)

    cdef void finish_stored(self, View c, Size rows, Size columns, View bias) noexcept nogil:
        """The same for a block that is already in the result, while it is still in cache."""
        cdef Lanes numbers[8 * MAX_DIM]
        cdef Lanes room[8 * MAX_DIM]
        cdef Size row = 0, column = 0, count
        cdef Tile tile
        if not (self.has_bias or self.activation is not None):
            return
        if self.flipped:
            c = transposed(c)
            rows, columns = columns, rows
        while column < columns:
            count = min(columns - column, 8 * MAX_DIM // c.dim * WIDTH)
            tile = row_tile(numbers, c.dim, count)
            row = 0
            while row < rows:
                tile.units = min(rows - row, 8 * MAX_DIM // (c.dim * tile.width))
                load_block(moved(c, row, column), planes_of(&tile), tile.units, count, NULL)
                self.finish(&tile, moved(bias, 0, column), count, room)
                store_block(moved(c, row, column), planes_of(&tile), tile.units, count)
                row += tile.units
            column += count
