# The one real matrix product that every algebra, layer and gradient is built from.
#
# Uses:
#   algebras/schemes: Mix Scheme Term is_lone mixed

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*)

cdef enum:
    BLOCK_ROWS = 6
    BLOCK_VECTORS = REGISTERS // 8
    PANEL = BLOCK_VECTORS * WIDTH
    PREFETCH_DEPTH = 32  # steps that take long enough to hide the fetching of c


cdef struct Factor:
    # Component planes of an operand. With `room` they are mixed as needed; without, they are
    # the scheme's rows already. Sizes are in vectors.
    const Lanes* planes
    Size plane
    Size size
    Lanes* room
    bint is_mixed  # already, with each row that needs it in the room


cdef struct Block:
    # c[rows][vectors] from a[rows][depth] and b[depth][vectors]. Steps are in reals; the lanes
    # run along b and c, and b may be stored in panels of BLOCK_VECTORS vectors.
    Size rows
    Size vectors
    Size depth
    Size a_row_step
    Size a_depth_step
    Size b_depth_step
    Size b_panel_step
    Planes c
    bint adding  # to what c holds; otherwise to the bias, or to 0
    const real* bias  # optional
    Size bias_step  # from one component's rows to the next


cdef inline Factor factor_at(
    const Lanes* planes, Size plane, Size size, Lanes* room
) noexcept nogil:
    cdef Factor f
    f.planes = planes
    f.plane = plane
    f.size = size
    f.room = room
    f.is_mixed = False
    return f


cdef inline Block block_of(
    Size rows, Size vectors, Size depth, Size a_row_step, Size b_depth_step, Planes c
) noexcept nogil:
    """For row-major operands."""
    cdef Block k
    k.rows = rows
    k.vectors = vectors
    k.depth = depth
    k.a_row_step = a_row_step
    k.a_depth_step = 1
    k.b_depth_step = b_depth_step
    k.b_panel_step = PANEL
    k.c = c
    k.adding = False
    k.bias = NULL
    k.bias_step = 0
    return k


cdef inline void multiply_registers(
    const Block* k, const real* a, const real* b, Size row, Size vector,
    const Term* term, const Term* end, int rows, int vectors
) noexcept nogil:
    cdef Lanes sums[BLOCK_ROWS][BLOCK_VECTORS]
    cdef Lanes x[BLOCK_VECTORS]
    cdef Lanes w, start
    cdef Size _step, a_row = k.a_row_step, a_depth = k.a_depth_step, b_depth = k.b_depth_step
    cdef Size c_row = k.c.row_step
    cdef int r, v
    cdef real* c
    cdef const real* bias
    for r in range(rows):
        for v in range(vectors):
            sums[r][v] = 0
    if k.depth >= PREFETCH_DEPTH:
        c = k.c.data + term.part * k.c.plane_step + row * c_row + vector * WIDTH
        for r in range(rows):
            prefetch(c + r * c_row)
    for _step in range(k.depth):
        for v in range(vectors):
            x[v] = load(b + v * WIDTH)
        for r in range(rows):
            w = a[r * a_row]
            for v in range(vectors):
                sums[r][v] = fma(w, x[v], sums[r][v])
        a += a_depth
        b += b_depth
    while term < end:
        c = k.c.data + term.part * k.c.plane_step + row * c_row + vector * WIDTH
        w = term.factor
        if k.adding or not term.opens:
            for r in range(rows):
                for v in range(vectors):
                    store(c + v * WIDTH, fma(w, sums[r][v], load(c + v * WIDTH)))
                c += c_row
        else:
            bias = k.bias + term.part * k.bias_step + row if k.bias else NULL
            for r in range(rows):
                start = bias[r] if bias else <real>0
                for v in range(vectors):
                    store(c + v * WIDTH, fma(w, sums[r][v], start))
                c += c_row
        term += 1


cdef inline void multiply_rows(
    const Block* k, const real* a, const real* b, Size row,
    const Term* term, const Term* end, int rows
) noexcept nogil:
    cdef Size vector = 0
    a += row * k.a_row_step
    while vector + BLOCK_VECTORS <= k.vectors:
        multiply_registers(k, a, b, row, vector, term, end, rows, BLOCK_VECTORS)
        b += k.b_panel_step
        vector += BLOCK_VECTORS
    if BLOCK_VECTORS > 2 and vector + 2 <= k.vectors:
        multiply_registers(k, a, b, row, vector, term, end, rows, 2)
        b += 2 * WIDTH
        vector += 2
    if vector < k.vectors:
        multiply_registers(k, a, b, row, vector, term, end, rows, 1)


cdef void multiply_planes(
    const Block* k, const real* a, const real* b, const Term* term, const Term* end
) noexcept nogil:
    """One real product, sent to the components that the terms name."""
    cdef Size row = 0, left
    while row < k.rows:
        left = k.rows - row
        if left >= BLOCK_ROWS and left != 8:  # two rows alone cannot keep the FMA units busy
            multiply_rows(k, a, b, row, term, end, BLOCK_ROWS)
            row += BLOCK_ROWS
        elif left >= 4:
            multiply_rows(k, a, b, row, term, end, 4)
            row += 4
        elif left >= 2:
            multiply_rows(k, a, b, row, term, end, 2)
            row += 2
        else:
            multiply_rows(k, a, b, row, term, end, 1)
            row += 1


cdef inline void multiply_real(const Block* k, const real* a, const real* b) noexcept nogil:
    cdef Term term
    term.part = 0
    term.opens = True
    term.factor = 1
    multiply_planes(k, a, b, &term, &term + 1)


cdef inline const real* factor_row(const Mix* mix, int row, Factor f) noexcept nogil:
    if f.is_mixed and not is_lone(mix, row):
        return <const real*>(f.room + row * f.size)
    if f.room:
        return <const real*>mixed(mix, row, f.planes, f.plane, f.size, f.room)
    return <const real*>(f.planes + row * f.plane)


cdef inline void multiply_block(
    const Scheme* s, Factor a, Factor b, const Block* k
) noexcept nogil:
    """The product of two blocks in the scheme's algebra."""
    cdef int p
    cdef const Term* term
    for p in range(s.products):
        term = s.terms + s.starts[p]
        multiply_planes(
            k, factor_row(&s.left, term.left, a), factor_row(&s.right, term.right, b),
            term, s.terms + s.starts[p + 1]
        )
