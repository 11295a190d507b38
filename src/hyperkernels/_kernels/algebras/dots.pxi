# One long dot product. Both operands are read in place, and threads share its length.
#
# Uses:
#   algebras/matmul: MatmulJob Operands
#   algebras/schemes: Term term_count

cdef enum:
    MOST_DOT_DIM = 4  # so that a sum for each pair of components stays in registers
    DOT_PIECES = 8
    DOT_RUN = 1024  # vectors that one register sums, which bounds its rounding


cdef inline void add_pairs(
    const real* a, const real* b, Size vectors, int dim, double* totals
) noexcept nogil:
    """For each pair of components, the sum of their products."""
    cdef Lanes sums[MOST_DOT_DIM * MOST_DOT_DIM]
    cdef Lanes x[MOST_DOT_DIM]
    cdef Lanes y[MOST_DOT_DIM]
    cdef Size vector
    cdef int i, j
    fill(sums, dim * dim, 0)
    for vector in range(vectors):
        for i in range(dim):
            x[i] = load(a + (vector * dim + i) * WIDTH)
            y[i] = load(b + (vector * dim + i) * WIDTH)
        if dim > BLOCK:
            deinterleave(x, dim)
            deinterleave(y, dim)
        else:  # any order of the numbers will do, so they stay in their blocks
            shuffle_rounds(x, dim, dim, False, False)
            shuffle_rounds(y, dim, dim, False, False)
        for i in range(dim):
            for j in range(dim):
                sums[i * dim + j] = fma(x[i], y[j], sums[i * dim + j])
    for i in range(dim * dim):
        totals[i] += lane_sum(sums[i])


cdef class DotProduct(MatmulJob):
    cdef Size piece  # numbers
    cdef double* totals  # of each piece

    cdef int plan(self) except -1:
        cdef Operands o = self.operands(0)
        cdef Size index, dim = self.direct.dim
        cdef double sums[MOST_DOT_DIM]
        cdef int k
        cdef Term t
        self.piece, self.repeats = round_up(ceil_div(self.k, DOT_PIECES), WIDTH), True
        self.totals = <double*>self.zeroed(DOT_PIECES * dim * dim, sizeof(double))
        self.prepare(DOT_PIECES, 4.0 * dim * self.k / WIDTH, 0)
        self.run(DOT_PIECES)
        memset(sums, 0, sizeof(sums))
        for k in range(term_count(self.direct)):
            t = self.direct.terms[k]
            for index in range(DOT_PIECES):
                sums[t.part] += t.factor * self.totals[(index * dim + t.left) * dim + t.right]
        for k in range(dim):
            (<real*>(o.c.data + k * o.c.part_step))[0] = sums[k]
        self.finish_stored(o.c, 1, 1, self.bias)
        return 0

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef Operands o = self.operands(0)
        cdef int i, j, dim = self.direct.dim
        cdef Size vectors, at = index * self.piece, stop = min(at + self.piece, self.k)
        cdef const real* a = <const real*>o.a.data
        cdef const real* b = <const real*>o.b.data
        cdef double* totals = self.totals + index * dim * dim
        while at + WIDTH <= stop:
            vectors = min((stop - at) // WIDTH, <Size>DOT_RUN)
            if dim == 1:
                add_pairs(a + at, b + at, vectors, 1, totals)
            elif dim == 2:
                add_pairs(a + 2 * at, b + 2 * at, vectors, 2, totals)
            else:
                add_pairs(a + 4 * at, b + 4 * at, vectors, 4, totals)
            at += vectors * WIDTH
        for at in range(at, stop):
            for i in range(dim):
                for j in range(dim):
                    totals[i * dim + j] += <double>a[at * dim + i] * b[at * dim + j]
