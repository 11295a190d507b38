# a b + c, number by number, straight from the multiplication table.
#
# Uses:
#   algebras/schemes: Bilinear Scheme Term term_count

cdef inline void multiply_xor_table(
    const real* signs, const real* a, const real* b, const real* c, real* out, Size vectors, int dim
) noexcept nogil:
    """Packed numbers whose table is e_i e_j = signs[i][j] e_(i xor j), kept in registers."""
    cdef Lanes x[4]
    cdef Lanes y[4]
    cdef Lanes z[4]
    cdef Size _vector, at = 0
    cdef int i, k
    for _vector in range(vectors):
        for i in range(dim):
            x[i] = load(a + at + i * WIDTH)
            y[i] = load(b + at + i * WIDTH)
        deinterleave(x, dim)
        deinterleave(y, dim)
        for k in range(dim):
            z[k] = x[0] * y[k]
            for i in range(1, dim):
                z[k] = fma(x[i] if i == k else x[i] * signs[i * dim + (i ^ k)], y[i ^ k], z[k])
        interleave(z, dim)
        for k in range(dim):
            store(out + at + k * WIDTH, z[k] + load(c + at + k * WIDTH) if c else z[k])
        at += dim * WIDTH


cdef inline void scale_reals(const real* x, real factor, real* out, Size vectors) noexcept nogil:
    cdef Size i
    for i in range(vectors):
        store(out + i * WIDTH, factor * load(x + i * WIDTH))


cdef class MultiplyJob(ElementwiseJob):
    cdef const Scheme* table
    cdef bint has_addend
    cdef bint in_registers
    cdef int scaled  # the operand that the other, one real number, multiplies; or 0
    cdef const real* signs
    cdef Parcel left  # and later the addend
    cdef Parcel right
    cdef Parcel result

    cdef bint is_packed(self, int operand) noexcept:
        cdef View v = self.walk.views[operand]
        v.column_step = self.walk.steps[0][operand]
        return has_packed_rows(v) and v.dim == self.table.dim and v.itemsize == sizeof(real)

    cdef bint is_one_real(self, int operand) noexcept:
        cdef View v = self.walk.views[operand]
        cdef bint stays = self.walk.is_flat[operand] and self.walk.steps[0][operand] == 0
        return stays and v.dim == 1 < self.table.dim and v.itemsize == sizeof(real)

    cdef void choose_way(self, bint is_xor_table) noexcept:
        if not self.is_packed(0) or (self.has_addend and not self.is_packed(3)):
            return
        if self.is_packed(1) and self.is_packed(2):
            self.in_registers = is_xor_table
        elif not self.has_addend:
            if self.is_packed(1) and self.is_one_real(2):
                self.scaled = 1
            elif self.is_packed(2) and self.is_one_real(1):
                self.scaled = 2
            self.in_registers = self.scaled != 0

    cdef inline real* at(self, int operand, Size index) noexcept nogil:
        return <real*>view_at(&self.walk, operand, index).data

    cdef void tile(self, Size start, Size count, Lanes* scratch) noexcept nogil:
        cdef Size whole = run_length(&self.walk, start, count) // WIDTH if self.in_registers else 0
        cdef const real* c = self.at(3, start) if self.has_addend else NULL
        if self.scaled:
            scale_reals(
                self.at(self.scaled, start), self.at(3 - self.scaled, 0)[0], self.at(0, start),
                whole * self.table.dim
            )
        elif self.table.dim == 2:
            multiply_xor_table(
                self.signs, self.at(1, start), self.at(2, start), c, self.at(0, start), whole, 2
            )
        else:
            multiply_xor_table(
                self.signs, self.at(1, start), self.at(2, start), c, self.at(0, start), whole, 4
            )
        if whole * WIDTH < count:
            self.by_terms(start + whole * WIDTH, count - whole * WIDTH, scratch)

    cdef void by_terms(self, Size start, Size count, Lanes* scratch) noexcept nogil:
        cdef Tile a = row_tile(carved(scratch, self.left), self.table.left.dim, count)
        cdef Size i, n = a.width
        cdef Tile b = row_tile(carved(scratch, self.right), self.table.right.dim, count)
        cdef Tile out = row_tile(carved(scratch, self.result), self.table.dim, count)
        cdef int k
        cdef Term t
        cdef Lanes x
        cdef Lanes* z
        move_run(&self.walk, 1, start, count, &a, False)
        move_run(&self.walk, 2, start, count, &b, False)
        for k in range(term_count(self.table)):
            t = self.table.terms[k]
            z = out.data + t.part * n
            for i in range(n):
                x = t.factor * a.data[t.left * n + i]
                z[i] = x * b.data[t.right * n + i] if t.opens else fma(
                    x, b.data[t.right * n + i], z[i]
                )
        if self.has_addend:
            a.dim = out.dim
            move_run(&self.walk, 3, start, count, &a, False)
            for i in range(out.dim * n):
                out.data[i] = out.data[i] + a.data[i]
        move_run(&self.walk, 0, start, count, &out, True)


def multiply_add(Bilinear table, a, b, c, out):
    """`table` is a direct scheme, and c is optional."""
    cdef MultiplyJob job = MultiplyJob.__new__(MultiplyJob)
    job.table = &table.scheme
    job.has_addend = c is not None
    plan_walk(&job.walk, (out, a, b) if c is None else (out, a, b, c), 1)
    job.signs = table.signs
    job.choose_way(table.is_xor_table)
    job.left = job.carve_planes(job.table.dim)
    job.right = job.carve_planes(job.table.right.dim)
    job.result = job.carve_planes(job.table.dim)
    job.cover(0, 8 * job.table.dim + term_count(job.table))
