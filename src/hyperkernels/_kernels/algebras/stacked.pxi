# Long stacks of tiny matrices, with the lanes running across the stack.
#
# Uses:
#   algebras/matmul: MatmulJob
#   algebras/microkernel: BLOCK_VECTORS PANEL
#   algebras/schemes: Term term_count

cdef class StackedProduct(MatmulJob):
    cdef Parcel a_tile
    cdef Parcel b_tile
    cdef Parcel c_tile

    cdef int plan(self) except -1:
        cdef Size numbers = self.m * self.k + self.k * self.n + self.m * self.n
        cdef Size tasks = ceil_div(self.stack.count, 32 * PANEL)
        cdef double cycles = self.m * self.n * self.k * term_count(self.direct) + 8 * numbers
        cdef Size size = 0
        self.a_tile = carve(&size, self.m * self.k * self.direct.left.dim * BLOCK_VECTORS)
        self.b_tile = carve(&size, self.k * self.n * self.direct.right.dim * BLOCK_VECTORS)
        self.c_tile = carve(&size, self.m * self.n * self.direct.dim * BLOCK_VECTORS)
        self.prepare(tasks, cycles * self.stack.count / WIDTH, size)
        return self.run(tasks)

    cdef void move(
        self, int operand, Size item, Size count, Tile* tile, Size columns, bint storing
    ) noexcept nogil:
        """A unit of the tile is an entry of the matrices, row by row."""
        cdef View matrices = view_at(&self.stack, operand, item), entries = transposed(matrices)
        cdef Planes p = planes_of(tile)
        cdef Size row
        entries.column_step = self.stack.steps[0][operand]
        if matrices.row_step == columns * matrices.column_step:
            columns = tile.units
        for row in range(tile.units // columns):
            entries.data = moved(matrices, row, 0).data
            if storing:
                store_block(entries, p, columns, count)
            else:
                load_block(entries, p, columns, count, NULL)
            p.data += columns * p.row_step

    cdef void multiply(self, const Tile* a, const Tile* b, Tile* c) noexcept nogil:
        cdef Lanes sums[BLOCK_VECTORS]
        cdef Size i, j, step, m = self.m, n = self.n, k = self.k
        cdef int index, v
        cdef Term t
        cdef const Lanes* x
        cdef const Lanes* y
        cdef Lanes* z
        for index in range(term_count(self.direct)):
            t = self.direct.terms[index]
            z = c.data + t.part * plane_size(c)
            for i in range(m):
                x = a.data + t.left * plane_size(a) + i * k * BLOCK_VECTORS
                for j in range(n):
                    y = b.data + t.right * plane_size(b) + j * BLOCK_VECTORS
                    fill(sums, BLOCK_VECTORS, 0)
                    for step in range(k):
                        for v in range(BLOCK_VECTORS):
                            sums[v] = fma(x[step * BLOCK_VECTORS + v], y[v], sums[v])
                        y += n * BLOCK_VECTORS
                    for v in range(BLOCK_VECTORS):
                        z[v] = fma(t.factor, sums[v], splat(0) if t.opens else z[v])
                    z += BLOCK_VECTORS

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef Size item = index * 32 * PANEL, stop = min(item + 32 * PANEL, self.stack.count), count
        cdef Tile a = row_tile(carved(scratch, self.a_tile), self.direct.left.dim, PANEL)
        cdef Tile b = row_tile(carved(scratch, self.b_tile), self.direct.right.dim, PANEL)
        cdef Tile c = row_tile(carved(scratch, self.c_tile), self.direct.dim, PANEL)
        a.units = self.m * self.k
        b.units = self.k * self.n
        c.units = self.m * self.n
        fill(a.data, a.dim * plane_size(&a), 0)
        fill(b.data, b.dim * plane_size(&b), 0)
        while item < stop:
            count = run_length(&self.stack, item, min(<Size>PANEL, stop - item))
            self.move(1, item, count, &a, self.k, False)
            self.move(2, item, count, &b, self.n, False)
            self.multiply(&a, &b, &c)
            self.move(0, item, count, &c, self.n, True)
            item += count
