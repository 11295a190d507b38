# The product of two values, number by number, straight from the multiplication table.
#
# Uses:
#   activations/margins: SUM_MARGIN length_floor times_above within_range
#   algebras/schemes: Scheme Term term_count
#   operations/enclosures: Enclosure STEP_ROUNDING centre_length radius_size reach_of
#   operations/gains: most_terms
#   operations/operation: Operation PASS_CYCLES Span Visit multiply_span units_of vectors_in
#   operations/weighted: read_schemes

cdef enum Unknown:
    # Which of a, b and a b a pass over the table's terms is to find, from the other two.
    LEFT_FACTOR
    RIGHT_FACTOR
    WHOLE_PRODUCT


cdef class MultiplicationOperation(Operation):
    cdef const Scheme* table
    cdef bint sums_squares  # so both factors have the same gradient, and the left gets both
    cdef real gain  # |a b| <= gain |a| |b|
    cdef real rounding  # per unit of |a| |b|

    def __init__(self, node, *, table, real gain):
        self.read_elementwise(node, 2)
        self.table, self.gain = read_schemes(table).forward, gain
        dims = self.given[0].dim, self.given[1].dim, self.form.dim
        if (self.table.left.dim, self.table.right.dim, self.table.dim) != dims:
            raise ValueError(f"a product's table must have {dims} components")
        cdef double squares = 0
        cdef int k
        self.sums_squares = self.sources[0] == self.sources[1]
        for k in range(term_count(self.table)):
            self.sums_squares &= self.table.terms[k].left == self.table.terms[k].right
            squares += <double>self.table.terms[k].factor * self.table.terms[k].factor
        # If no terms cancelled, the product would be √squares |a| |b| at most. A direction has two
        # products, and each of their terms is scaled, multiplied and added to its component.
        self.rounding = STEP_ROUNDING * (2 * most_terms(self.table) + 2) * math.sqrt(squares)
        self.cycles = (PASS_CYCLES + 1.5 * term_count(self.table)) * units_of(self.form)
        self.bound_cycles = 2 * self.cycles + 20 * self.form.dim * units_of(self.form)

    cdef inline void find(
        self, const Visit* v, Unknown unknown, const Tile* a, const Tile* b, const Tile* product,
        bint adding
    ) noexcept nogil:
        """For a factor this is the transpose, which takes a gradient at the product to it."""
        cdef Span span = vectors_in(v.band, self.form, v.y.width)
        cdef Size n = plane_size(&v.y)
        cdef const Tile* out = product
        cdef uint32_t written = <uint32_t>-1 if adding else 0  # a bit for each component
        cdef int k, first, second, part
        cdef Term t
        if unknown == LEFT_FACTOR:
            a, out = product, a
        elif unknown == RIGHT_FACTOR:
            b, out = product, b
        for k in range(term_count(self.table)):
            t = self.table.terms[k]
            first, second, part = t.left, t.right, t.part
            if unknown == LEFT_FACTOR:
                first, part = part, first
                t.factor *= 1 + self.sums_squares
            elif unknown == RIGHT_FACTOR:
                second, part = part, second
            multiply_span(
                out.data + part * n, t.factor, a.data + first * n, b.data + second * n, span,
                written >> part & 1
            )
            written |= <uint32_t>1 << part
        for part in range(out.dim):
            if not written >> part & 1:
                fill(out.data + part * n + span.first, span.length, 0)

    cdef void forward(self, const Visit* v) noexcept nogil:
        self.find(v, WHOLE_PRODUCT, &v.x[0], &v.x[1], &v.y, False)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        self.find(v, WHOLE_PRODUCT, &v.dx[0], &v.x[1], &v.dy, False)
        self.find(v, WHOLE_PRODUCT, &v.x[0], &v.dx[1], &v.dy, True)

    cdef void backward(self, const Visit* v) noexcept nogil:
        if v.dx[0].data:
            self.find(v, LEFT_FACTOR, &v.dx[0], &v.x[1], &v.dy, v.adding[0])
        if v.dx[1].data and not self.sums_squares:
            self.find(v, RIGHT_FACTOR, &v.x[0], &v.dx[1], &v.dy, v.adding[1])

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        """(a + Δa)(b + Δb) leaves its tangent by Δa Δb. Each centre carries the other radius."""
        cdef Lanes a, b, a_reach, b_reach, stray, sizes
        cdef Size i
        for i in range(radius_size(y)):
            a = centre_length(&x[0], i) + length_floor()
            b = centre_length(&x[1], i) + length_floor()
            a_reach, b_reach = reach_of(&x[0], i), reach_of(&x[1], i)
            stray = fma(a, x[1].radius[i], fma(b, x[0].radius[i], times_above(a_reach, b_reach)))
            sizes = times_above(within_range(a + a_reach), within_range(b + b_reach))
            y.radius[i] = SUM_MARGIN * fma(
                self.gain, stray, fma(self.rounding, sizes, length_floor())
            )
        self.carry(v, x, y)
