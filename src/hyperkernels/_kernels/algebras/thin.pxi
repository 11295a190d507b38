# Products with one small operand. The large one is read in place, as a real matrix, since packing
# it would cost more than the products that a fast scheme saves.
#
# Uses:
#   algebras/matmul: MatmulJob Operands
#   algebras/microkernel: Block block_of multiply_real
#   algebras/schemes: Term term_count

cdef enum:
    DOT_ROWS = 4
    STREAMS = 4  # rows of b that are read at once, few enough for the CPU to prefetch each


cdef inline void dot_registers(
    const real* a, Size a_row_step, const real* b, Size b_row_step, Size length,
    real* c, Size c_row_step, int rows, int columns
) noexcept nogil:
    """c[r][j] += a[r] · b[j], with the lanes along the dot products, of at least a vector."""
    cdef Lanes sums[DOT_ROWS][2]
    cdef Lanes y[2]
    cdef Lanes x
    cdef Size i, last = length - WIDTH
    cdef Mask is_new = lane_numbers() >= <real>(WIDTH - length % WIDTH)
    cdef int r, j
    for r in range(rows):
        for j in range(columns):
            sums[r][j] = 0
    for i in range(length // WIDTH):
        for j in range(columns):
            y[j] = load(b + j * b_row_step + i * WIDTH)
        for r in range(rows):
            x = load(a + r * a_row_step + i * WIDTH)
            for j in range(columns):
                sums[r][j] = fma(x, y[j], sums[r][j])
    for r in range(rows):
        for j in range(columns):
            x = sums[r][j]  # the last vector overlaps the one before
            y[0] = fma(load(a + r * a_row_step + last), load(b + j * b_row_step + last), x)
            c[r * c_row_step + j] += lane_sum(select(is_new, y[0], x))


cdef inline void dot_rows(
    const real* a, Size a_row_step, const real* b, Size b_row_step, Size length,
    real* c, Size c_row_step, int rows, Size columns
) noexcept nogil:
    cdef Size j = 0
    while j + 2 <= columns:
        dot_registers(
            a, a_row_step, b + j * b_row_step, b_row_step, length, c + j, c_row_step, rows, 2
        )
        j += 2
    if j < columns:
        dot_registers(
            a, a_row_step, b + j * b_row_step, b_row_step, length, c + j, c_row_step, rows, 1
        )


cdef inline void add_streams(const Block* k, const real* a, const real* b, int rows) noexcept nogil:
    """The micro-kernel turned inside out: a stays in registers while rows of b stream past."""
    cdef Lanes w[2][STREAMS]
    cdef Lanes x[STREAMS]
    cdef Lanes total
    cdef Size i, b_step = k.b_depth_step, c_step = k.c.row_step
    cdef real* c = k.c.data
    cdef int r, d
    for r in range(rows):
        for d in range(STREAMS):
            w[r][d] = a[r * k.a_row_step + d]
    for i in range(k.vectors):
        for d in range(STREAMS):
            x[d] = load(b + d * b_step + i * WIDTH)
        for r in range(rows):
            total = load(c + r * c_step + i * WIDTH)
            for d in range(STREAMS):
                total = fma(w[r][d], x[d], total)
            store(c + r * c_step + i * WIDTH, total)


cdef void add_strip(const Block* k, const real* a, const real* b) noexcept nogil:
    cdef Size group, done
    if k.rows > 2 or k.depth % STREAMS or not k.adding:
        multiply_real(k, a, b)
        return
    for group in range(k.depth // STREAMS):
        done = group * STREAMS
        if k.rows == 1:
            add_streams(k, a + done, b + done * k.b_depth_step, 1)
        else:
            add_streams(k, a + done, b + done * k.b_depth_step, 2)


cdef inline View numbers_at(real* data, int dim) noexcept nogil:
    """One row of them, side by side."""
    return View(<char*>data, 0, dim * sizeof(real), sizeof(real), dim, sizeof(real))


cdef void store_numbers(
    View c, const real* sums, Size row_step, Size rows, Size columns
) noexcept nogil:
    """Copy rows of whole numbers to the result."""
    cdef Size row, j
    cdef int part
    if has_packed_rows(c):
        columns *= c.dim
        c.dim = 1
        c.column_step = sizeof(real)
        store_block(c, planes_at(<void*>sums, row_step, 0), rows, columns)
        return
    for row in range(rows):
        for j in range(columns):
            for part in range(c.dim):
                (<real*>(moved(c, row, j).data + part * c.part_step))[0] = (
                    sums[row * row_step + j * c.dim + part]
                )


cdef class NarrowProduct(MatmulJob):
    """For few columns: b becomes the real matrix that multiplies rows of a as they are stored."""

    cdef bint by_dots  # the lanes run along k, for results under a vector wide
    cdef Size row_step
    cdef Parcel source  # the address and depth of the block of b that is expanded, to reuse it
    cdef Parcel expanded
    cdef Parcel staging
    cdef Parcel sums

    cdef int plan(self) except -1:
        cdef Operands o = self.operands(0)
        self.row_step = round_up(self.n * o.c.dim, 1 if self.by_dots else WIDTH)
        self.block_columns = self.n
        self.block_depth = even_step(
            self.k, max(4 * WIDTH, 131072 // sizeof(real) // (self.row_step * o.a.dim)), WIDTH
        )
        cdef Size rows = 256 if self.k > self.block_depth else max(48, 4096 // self.row_step)
        if self.cycles() >= 2 * CYCLES_PER_THREAD:
            rows = min(rows, ceil_div(self.m, 2))
        self.block_rows = even_step(self.m, rows, DOT_ROWS if self.by_dots else 2)
        cdef Size size = 0
        self.source = carve(&size, 1)
        self.expanded = carve(&size, ceil_div(self.block_depth * o.a.dim * self.row_step, WIDTH))
        cdef Size plane = ceil_div(min(self.block_depth, self.k) * self.n, WIDTH)
        self.staging = carve(&size, 0 if self.by_dots else (o.b.dim + 2 * o.c.dim) * plane + 1)
        self.sums = carve(&size, ceil_div(self.block_rows * self.row_step, WIDTH))
        return self.start(size)

    cdef double cycles(self) noexcept nogil:
        cdef double terms = <double>self.k * self.n * term_count(self.direct)
        return 200 + terms * (4 + <double>self.m) / WIDTH

    cdef int prepare(self, Size tasks, double cycles, Size scratch_size) except -1:
        cdef int thread
        MatmulJob.prepare(self, tasks, cycles, scratch_size)
        for thread in range(self.threads):
            carved(self.scratch + thread * self.scratch_size, self.source)[0] = 0
        return 0

    cdef void expand(self, View b, Size depth, int a_dim, Lanes* scratch) noexcept nogil:
        cdef Lanes* source = carved(scratch, self.source)
        cdef Lanes* expanded = carved(scratch, self.expanded)
        if (<char**>source)[0] == b.data and depth == (<Size*>source)[1]:
            return
        (<char**>source)[0] = b.data
        (<Size*>source)[1] = depth
        if self.by_dots:
            self.expand_columns(b, depth, a_dim, <real*>expanded)
        else:
            self.expand_rows(b, depth, a_dim, <real*>expanded, carved(scratch, self.staging))

    cdef void expand_rows(
        self, View b, Size depth, int a_dim, real* expanded, Lanes* room
    ) noexcept nogil:
        """The block is taken as one long row, so that a narrow one fills its vectors too."""
        cdef int left, dim = self.direct.dim
        cdef Size row, i, count = depth * self.n, length = self.n * dim
        cdef Tile given = row_tile(room, b.dim, count)
        cdef Tile images = row_tile(room + tile_size(&given), dim, count)
        cdef real* numbers = <real*>(images.data + tile_size(&images))
        cdef View flat = numbers_at(numbers, dim)
        cdef real* target
        if b.row_step == self.n * b.column_step:
            load_block(b, planes_of(&given), 1, count, NULL)
        else:
            fill(given.data, tile_size(&given), 0)
            gather(b, planes_at(given.data, self.n, given.width * WIDTH), depth, self.n, NULL)
        store(numbers + images.width * WIDTH * dim, 0)
        for left in range(a_dim):
            self.combine(&given, &images, left, -1)
            store_block(flat, planes_of(&images), 1, images.width * WIDTH)
            for row in range(depth):
                target = expanded + (row * a_dim + left) * self.row_step
                for i in range(self.row_step // WIDTH):  # what spills into the padding is not used
                    store(target + i * WIDTH, load(numbers + row * length + i * WIDTH))

    cdef void expand_columns(self, View b, Size depth, int a_dim, real* expanded) noexcept nogil:
        cdef Lanes room[2][8 * MAX_DIM]
        cdef int part, dim = self.direct.dim
        cdef Size j, chunk, start, count, most = 8 * MAX_DIM // dim * WIDTH
        cdef Tile given, factors
        cdef View target = numbers_at(NULL, a_dim)
        for chunk in range(ceil_div(depth, most)):
            start = chunk * most
            count = min(most, depth - start)
            given = row_tile(room[0], b.dim, count)
            factors = row_tile(room[1], a_dim, count)
            for j in range(self.n):
                load_block(transposed(moved(b, start, j)), planes_of(&given), 1, count, NULL)
                for part in range(dim):
                    self.combine(&given, &factors, -1, part)
                    target.data = <char*>(
                        expanded + ((j * dim + part) * self.block_depth + start) * a_dim
                    )
                    store_block(target, planes_of(&factors), 1, count)

    cdef void combine(self, const Tile* b, Tile* out, int left, int part) noexcept nogil:
        """What takes each component of a to each of a b. One of the two is given; the other is -1,
        and runs through the planes of `out`.
        """
        cdef Size i, n = b.width
        cdef int index
        cdef Term t
        cdef Lanes* z
        fill(out.data, out.dim * n, 0)
        for index in range(term_count(self.direct)):
            t = self.term(index)
            if t.left == left or t.part == part:
                z = out.data + (t.part if part < 0 else t.left) * n
                for i in range(n):
                    z[i] = fma(t.factor, b.data[t.right * n + i], z[i])

    cdef void block(
        self, Operands o, Size rows, Size columns, View bias, Lanes* scratch
    ) noexcept nogil:
        cdef real* expanded = <real*>carved(scratch, self.expanded)
        cdef real* sums = <real*>carved(scratch, self.sums)
        cdef Size done = 0, depth, row, length, a_step = o.a.row_step // <Size>sizeof(real)
        cdef Size b_step = self.block_depth * o.a.dim, c_step = self.row_step
        cdef const real* a
        cdef Block k
        cdef bint in_place = (
            has_packed_rows(o.c) and c_step == columns * o.c.dim and not self.by_dots
        )
        cdef Planes c = planes_at(sums, c_step, 0)
        if in_place:
            c = planes_at(o.c.data, o.c.row_step // <Size>sizeof(real), 0)
        if self.by_dots:
            memset(sums, 0, rows * c_step * sizeof(real))
        while done < self.k and not (done and self.should_stop(scratch, 1)):
            depth = min(self.block_depth, self.k - done)
            if self.by_dots and 0 < self.k - done - depth < WIDTH:  # leave the last a whole vector
                depth -= WIDTH
            length = depth * o.a.dim
            a = <const real*>moved(o.a, 0, done).data
            self.expand(moved(o.b, done, 0), depth, o.a.dim, scratch)
            if self.by_dots:
                for row in range(0, rows - DOT_ROWS + 1, 4):
                    dot_rows(
                        a + row * a_step, a_step, expanded, b_step, length,
                        sums + row * c_step, c_step, DOT_ROWS, c_step
                    )
                for row in range(rows // DOT_ROWS * DOT_ROWS, rows):
                    dot_rows(
                        a + row * a_step, a_step, expanded, b_step, length,
                        sums + row * c_step, c_step, 1, c_step
                    )
            else:
                k = block_of(rows, c_step // WIDTH, length, a_step, c_step, c)
                k.adding = done > 0
                multiply_real(&k, a, expanded)
            done += depth
        if not in_place:
            store_numbers(o.c, sums, c_step, rows, columns)
        self.finish_stored(o.c, rows, columns, bias)


cdef class ShortProduct(MatmulJob):
    """For few rows: every component of a times rows of b as they are stored, then the table."""

    cdef Size row_step
    cdef Parcel a_planes
    cdef Parcel raw  # the real products
    cdef Parcel tail  # the last, partial vector of each row in a strip of b
    cdef Parcel parts
    cdef Parcel sums

    cdef int plan(self) except -1:
        cdef Operands o = self.operands(0)
        cdef Size columns = max(WIDTH, 65536 // sizeof(real) // (self.m * o.a.dim * o.b.dim))
        if self.cycles() >= 2 * CYCLES_PER_THREAD:
            columns = min(columns, ceil_div(self.n, 2))
        self.block_rows = self.m
        self.block_columns = even_step(self.n, columns, WIDTH)
        self.block_depth = even_step(self.k, 256, 16)
        self.row_step = self.block_columns * o.b.dim + WIDTH
        cdef Size size = 0
        self.a_planes = carve(&size, o.a.dim * self.m * self.block_depth // WIDTH)
        self.raw = carve(&size, o.a.dim * self.m * self.row_step // WIDTH)
        self.tail = carve(&size, 16)
        self.parts = carve(&size, o.b.dim * self.block_columns // WIDTH)
        self.sums = carve(&size, o.c.dim * self.block_columns // WIDTH)
        return self.start(size)

    cdef double cycles(self) noexcept nogil:
        return 200 + <double>self.m * self.n * (self.k + 8) * term_count(self.direct) / WIDTH

    cdef void block(
        self, Operands o, Size rows, Size columns, View bias, Lanes* scratch
    ) noexcept nogil:
        cdef Planes a = planes_at(
            carved(scratch, self.a_planes), self.block_depth, rows * self.block_depth
        )
        cdef real* raw = <real*>carved(scratch, self.raw)
        cdef Lanes* tail = carved(scratch, self.tail)
        cdef Size done = 0, strip, depth, length = columns * o.b.dim, whole = length // WIDTH
        cdef View b = o.b
        cdef Block k
        b.dim = 1
        b.column_step = sizeof(real)
        while done < self.k and not (done and self.should_stop(scratch, 1)):
            depth = min(self.block_depth, self.k - done)
            gather(moved(o.a, 0, done), a, rows, depth, NULL)
            for strip in range(0, depth, 16):
                k = block_of(
                    o.a.dim * rows, whole, min(16, depth - strip), a.row_step,
                    b.row_step // <Size>sizeof(real), planes_at(raw, self.row_step, 0)
                )
                k.adding = done + strip > 0
                add_strip(&k, a.data + strip, <real*>moved(b, done + strip, 0).data)
                if length % WIDTH:
                    load_block(
                        moved(b, done + strip, whole * WIDTH), planes_at(tail, WIDTH, 0),
                        k.depth, length % WIDTH, NULL
                    )
                    k.vectors = 1
                    k.b_depth_step = WIDTH
                    k.c.data += whole * WIDTH
                    multiply_real(&k, a.data + strip, <real*>tail)
            done += depth
        self.apply_table(o, raw, rows, columns, scratch)
        self.finish_stored(o.c, rows, columns, bias)

    cdef void apply_table(
        self, Operands o, real* raw, Size rows, Size columns, Lanes* scratch
    ) noexcept nogil:
        cdef Tile parts = row_tile(carved(scratch, self.parts), o.b.dim, columns)
        cdef Size row, i, n = parts.width
        cdef Tile sums = row_tile(carved(scratch, self.sums), o.c.dim, columns)
        cdef View numbers = o.b
        cdef int left, index
        cdef Term t
        for row in range(rows):
            fill(sums.data, sums.dim * n, 0)
            for left in range(o.a.dim):
                numbers.data = <char*>(raw + (left * rows + row) * self.row_step)
                load_block(numbers, planes_of(&parts), 1, columns, NULL)
                for index in range(term_count(self.direct)):
                    t = self.term(index)
                    if t.left != left:
                        continue
                    for i in range(n):
                        sums.data[t.part * n + i] = fma(
                            t.factor, parts.data[t.right * n + i], sums.data[t.part * n + i]
                        )
            store_block(moved(o.c, row, 0), planes_of(&sums), 1, columns)
