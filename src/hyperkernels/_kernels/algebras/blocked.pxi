# The general matrix product: pack blocks into component planes, then use the fewest real products.
#
# Uses:
#   algebras/matmul: MatmulJob Operands
#   algebras/microkernel: BLOCK_VECTORS Block Factor PANEL block_of factor_at factor_row
#     multiply_block multiply_real
#   algebras/schemes: Scheme Term term_count

cdef inline Mask is_lopsided(Lanes least, Lanes most) noexcept nogil:
    """From sums of squares: an RMS under 1/16 of the largest, or sums too extreme to judge."""
    return ~((256 * least > most) & (least > SMALLEST))


cdef bint has_lopsided_row(Planes a, int dim, Size rows, Size vectors) noexcept nogil:
    cdef Size row, i
    cdef int c
    cdef Lanes total, least, most, x
    for row in range(rows):
        least = INFINITE
        most = 0
        for c in range(dim):
            total = 0
            for i in range(vectors):
                x = load(a.data + c * a.plane_step + row * a.row_step + i * WIDTH)
                total = fma(x, x, total)
            total = lane_sum(total)
            least = at_most(least, total)
            most = at_least(most, total)
        if any_lane(is_lopsided(least, most)):
            return True
    return False


cdef bint has_lopsided_column(Planes panel, int dim, Size depth, Size columns) noexcept nogil:
    cdef Lanes totals[BLOCK_VECTORS]
    cdef Lanes least[BLOCK_VECTORS]
    cdef Lanes most[BLOCK_VECTORS]
    cdef const Lanes* x
    cdef Size step
    cdef int c, v
    fill(least, BLOCK_VECTORS, INFINITE)
    fill(most, BLOCK_VECTORS, 0)
    for c in range(dim):
        fill(totals, BLOCK_VECTORS, 0)
        x = <const Lanes*>(panel.data + c * panel.plane_step)
        for step in range(depth):
            for v in range(BLOCK_VECTORS):
                totals[v] = totals[v] + x[step * BLOCK_VECTORS + v] * x[step * BLOCK_VECTORS + v]
        for v in range(BLOCK_VECTORS):
            least[v] = at_most(least[v], totals[v])
            most[v] = at_least(most[v], totals[v])
    for v in range(BLOCK_VECTORS):
        totals[v] = select(is_lopsided(least[v], most[v]), 1, 0)
    for v in range(columns):
        if (<real*>totals)[v]:
            return True
    return False


cdef void multiply_apart(const Scheme* s, Factor a, Factor b, const Block* k) noexcept nogil:
    """Each of the scheme's real products to its own plane."""
    cdef const Term* term
    cdef Block own = k[0]
    cdef int p
    for p in range(s.products):
        term = s.terms + s.starts[p]
        multiply_real(&own, factor_row(&s.left, term.left, a), factor_row(&s.right, term.right, b))
        own.c.data += own.c.plane_step


cdef void send_products(
    const Scheme* s, const Tile* products, const Tile* sums, bint adding
) noexcept nogil:
    """A row at a time, which stays in cache for all its terms."""
    cdef Size row, i, width = sums.width, n = plane_size(sums)
    cdef const Lanes* x
    cdef Lanes* z
    cdef Term t
    cdef int p, k
    for row in range(sums.units):
        for p in range(s.products):
            x = products.data + p * n + row * width
            for k in range(s.starts[p], s.starts[p + 1]):
                t = s.terms[k]
                z = sums.data + t.part * n + row * width
                for i in range(width):
                    z[i] = t.factor * x[i] if t.opens and not adding else fma(t.factor, x[i], z[i])


cdef class BlockedProduct(MatmulJob):
    cdef Size a_size  # vectors in one plane of each block
    cdef Size b_size
    cdef Parcel a_planes
    cdef Parcel a_room  # for a mix of the planes
    cdef Parcel b_planes
    cdef Parcel b_room
    cdef Parcel c_planes
    # A real product may go to several components. Over many blocks of depth, it costs less to sum
    # it in a plane of its own, and to send it once.
    cdef bint sums_products
    cdef Parcel product_planes

    cdef int plan(self) except -1:
        # One plane of b stays in the second-level cache while rows of a pass through the first.
        cdef int dim = self.fast.dim
        cdef Size side = 256 if dim <= 8 else 64
        self.block_depth = even_step(self.k, 512 * BLOCK_VECTORS // sizeof(real), WIDTH)
        self.block_columns = even_step(self.n, side, PANEL)
        self.block_rows = even_step(self.m, side if self.k > 64 else side // 2, 2)
        if self.stack.count == 1 and self.cycles() >= 2 * CYCLES_PER_THREAD:
            self.share_evenly()
        self.a_size = self.block_rows * self.a_row_step(self.block_depth) // WIDTH
        self.b_size = self.block_depth * self.block_columns // WIDTH + BLOCK_VECTORS
        cdef Size size = 0
        self.a_planes = carve(&size, dim * self.a_size)
        self.a_room = carve(&size, self.a_size)
        self.b_planes = carve(&size, dim * self.b_size)
        self.b_room = carve(&size, self.b_size)
        self.c_planes = carve(&size, dim * self.block_rows * self.block_columns // WIDTH)
        self.sums_products = self.k > self.block_depth and (
            term_count(self.fast) >= 2 * self.fast.products
        )
        if self.sums_products:
            self.product_planes = carve(
                &size, self.fast.products * self.block_rows * self.block_columns // WIDTH
            )
        return self.start(size)

    cdef void share_evenly(self) noexcept:
        """Make the number of blocks even, by cutting the longer side once more."""
        if self.blocks_per_matrix() % 2 == 0:
            return
        if self.block_rows >= self.block_columns:
            self.block_rows = round_up(ceil_div(self.m, ceil_div(self.m, self.block_rows) + 1), 2)
        else:
            self.block_columns = round_up(
                ceil_div(self.n, ceil_div(self.n, self.block_columns) + 1), PANEL
            )

    cdef inline Size a_row_step(self, Size depth) noexcept nogil:
        return round_up(depth, WIDTH)

    cdef bint pack_panels(self, View b, Lanes* planes, Size depth, Size columns) noexcept nogil:
        """Pack a block of b, and say whether any of its columns is lopsided."""
        cdef Size column, row = 0, rows, panel
        cdef Size strip = 16 if labs(b.column_step) < labs(b.row_step) else depth
        cdef int c
        cdef bint lopsided = False
        if columns % PANEL:
            for c in range(b.dim):
                fill(
                    planes + c * self.b_size + columns // PANEL * depth * BLOCK_VECTORS,
                    depth * BLOCK_VECTORS, 0
                )
        while row < depth:  # a few rows at a time, so that each is read as a stream
            rows = min(strip, depth - row)
            for panel in range(ceil_div(columns, PANEL)):
                column = panel * PANEL
                gather(
                    moved(b, row, column),
                    planes_at(
                        <real*>planes + column * depth + row * PANEL, PANEL, self.b_size * WIDTH
                    ),
                    rows, min(<Size>PANEL, columns - column), NULL
                )
            row += rows
        if self.fast == self.direct:
            return False
        for panel in range(ceil_div(columns, PANEL)):
            column = panel * PANEL
            lopsided = lopsided or has_lopsided_column(
                planes_at(<real*>planes + column * depth, PANEL, self.b_size * WIDTH),
                b.dim, depth, min(<Size>PANEL, columns - column)
            )
        return lopsided

    cdef void accumulate(
        self, const Scheme* scheme, Operands o, Tile* sums, Size columns, Lanes* scratch
    ) noexcept nogil:
        cdef Lanes* a_planes = carved(scratch, self.a_planes)
        cdef Lanes* b_planes = carved(scratch, self.b_planes)
        cdef Size done = 0, depth, rows = sums.units
        cdef Planes a
        cdef Block k
        cdef Factor left, right
        cdef Tile products = Tile(NULL, scheme.products, rows, sums.width)
        cdef bint lopsided, has_sums = False, has_products = False
        if self.sums_products:
            products.data = carved(scratch, self.product_planes)
        while done < self.k and not (done and self.should_stop(scratch, 1)):
            depth = min(self.block_depth, self.k - done)
            a = planes_at(a_planes, self.a_row_step(depth), self.a_size * WIDTH)
            load_block(moved(o.a, 0, done), a, rows, depth, NULL)
            lopsided = self.pack_panels(moved(o.b, done, 0), b_planes, depth, columns)
            # A fast scheme would bury a component that is small in both a row and a column.
            lopsided = lopsided and has_lopsided_row(a, o.a.dim, rows, ceil_div(depth, WIDTH))
            k = block_of(rows, sums.width, depth, a.row_step, PANEL, planes_of(sums))
            k.b_panel_step = PANEL * depth
            left = factor_at(
                a_planes, self.a_size, rows * a.row_step // WIDTH, carved(scratch, self.a_room)
            )
            right = factor_at(
                b_planes, self.b_size, round_up(sums.width, BLOCK_VECTORS) * depth,
                carved(scratch, self.b_room)
            )
            if self.sums_products and scheme == self.fast and not lopsided:
                k.c, k.adding, has_products = planes_of(&products), has_products, True
                multiply_apart(scheme, left, right, &k)
            else:
                k.adding, has_sums = has_sums, True
                multiply_block(self.direct if lopsided else scheme, left, right, &k)
            done += depth
        if has_products:
            send_products(scheme, &products, sums, has_sums)

    cdef void block(
        self, Operands o, Size rows, Size columns, View bias, Lanes* scratch
    ) noexcept nogil:
        cdef Tile sums = row_tile(carved(scratch, self.c_planes), o.c.dim, columns)
        sums.units = rows
        self.accumulate(self.fast, o, &sums, columns, scratch)
        if self.fast != self.direct and not all_finite(sums.data, sums.dim * plane_size(&sums)):
            self.accumulate(self.direct, o, &sums, columns, scratch)
        self.finish(&sums, bias, columns, carved(scratch, self.b_planes))
        store_block(o.c, planes_of(&sums), rows, columns)
