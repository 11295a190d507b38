# The product of two values, number by number, straight from the multiplication table.
#
# Uses:
#   activations/margins: SUM_MARGIN length_floor times_above within_range
#   algebras/schemes: Scheme Term term_count
#   operations/enclosures: Enclosure STEP_ROUNDING centre_length radius_size reach_of
#   operations/gains: most_terms
#   operations/operation: CHANNELWISE Operation Span Visit clear_span units_of vectors_in
#   operations/weighted: read_schemes

cdef enum Unknown:
    # Which of a, b and a b a pass over the table's terms is to find, from the other two.
    LEFT_FACTOR
    RIGHT_FACTOR
    WHOLE_PRODUCT


cdef class MultiplicationOperation(Operation):
    cdef const Scheme* table
    cdef real gain  # |a b| <= gain |a| |b|
    cdef real rounding  # per unit of |a| |b|

    def __init__(self, node, *, table, real gain):
        self.read_alike(node, 2)
        self.table, self.gain = read_schemes(table).forward, gain
        if self.table.dim != self.form.dim:
            raise ValueError(f"a product's table must have {self.form.dim} components")
        cdef double squares = 0
        cdef int k
        for k in range(term_count(self.table)):
            squares += <double>self.table.terms[k].factor * self.table.terms[k].factor
        # If no terms cancelled, the product would be √squares |a| |b| at most. A direction has two
        # products, and each of their terms is scaled, multiplied and added to its component.
        self.rounding = STEP_ROUNDING * (2 * most_terms(self.table) + 2) * math.sqrt(squares)
        self.division = CHANNELWISE
        self.cycles = 1.5 * term_count(self.table) * units_of(self.form)
        self.bound_cycles = 2 * self.cycles + 20 * self.form.dim * units_of(self.form)

    cdef inline void add_terms(
        self, const Visit* v, Lanes* a, Lanes* b, Lanes* product, Unknown unknown
    ) noexcept nogil:
        """For a factor this is the transpose, which takes a gradient at the product to it."""
        cdef Span span = vectors_in(v.band, self.form, v.y.width)
        cdef Size i, n = plane_size(&v.y)
        cdef Lanes* first
        cdef Lanes* second
        cdef Lanes* out
        cdef Term t
        cdef int k
        for k in range(term_count(self.table)):
            t = self.table.terms[k]
            first, second, out = a + t.left * n, b + t.right * n, product + t.part * n
            if unknown == LEFT_FACTOR:
                first, out = out, first
            elif unknown == RIGHT_FACTOR:
                second, out = out, second
            for i in range(span.first, span.first + span.length):
                out[i] = fma(t.factor * first[i], second[i], out[i])

    cdef inline Lanes* cleared(self, const Visit* v, Tile tile) noexcept nogil:
        clear_span(&tile, vectors_in(v.band, self.form, tile.width))
        return tile.data

    cdef void forward(self, const Visit* v) noexcept nogil:
        self.add_terms(v, v.x[0].data, v.x[1].data, self.cleared(v, v.y), WHOLE_PRODUCT)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        self.add_terms(v, v.dx[0].data, v.x[1].data, self.cleared(v, v.dy), WHOLE_PRODUCT)
        self.add_terms(v, v.x[0].data, v.dx[1].data, v.dy.data, WHOLE_PRODUCT)

    cdef void backward(self, const Visit* v) noexcept nogil:
        if v.dx[0].data:
            self.add_terms(v, self.cleared(v, v.dx[0]), v.x[1].data, v.dy.data, LEFT_FACTOR)
        if v.dx[1].data:
            self.add_terms(v, v.x[0].data, self.cleared(v, v.dx[1]), v.dy.data, RIGHT_FACTOR)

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
