# The greater of two reals: the first on ties, and NaN if either is.
#
# Uses:
#   activations/margins: SUM_MARGIN within_range
#   operations/enclosures: Enclosure radius_size reach_of
#   operations/operation: CHANNELWISE Operation PASS_CYCLES Span Visit units_of vectors_in

cdef inline Mask first_wins(const Visit* v, Size i) noexcept nogil:
    return (v.x[0].data[i] >= v.x[1].data[i]) | is_nan(v.x[0].data[i])


cdef class GreaterOperation(Operation):
    def __init__(self, node):
        self.read_alike(node, 2)
        if self.form.dim != 1:
            raise ValueError(f"only reals have an order, got {self.form.dim} components")
        self.division = CHANNELWISE
        self.cycles = (PASS_CYCLES + 2) * units_of(self.form)
        self.bound_cycles = 5 * self.cycles

    cdef inline void choose(self, const Visit* v, const Tile* x, const Tile* y) noexcept nogil:
        cdef Span span = vectors_in(v.band, self.form, v.y.width)
        cdef Size i
        for i in range(span.first, span.first + span.length):
            y.data[i] = select(first_wins(v, i), x[0].data[i], x[1].data[i])

    cdef void forward(self, const Visit* v) noexcept nogil:
        self.choose(v, v.x, &v.y)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        self.choose(v, v.dx, &v.dy)

    cdef void backward(self, const Visit* v) noexcept nogil:
        cdef Span span = vectors_in(v.band, self.form, v.y.width)
        cdef Size i
        for i in range(span.first, span.first + span.length):
            if v.dx[0].data:
                v.dx[0].data[i] = select(first_wins(v, i), v.dy.data[i], 0)
            if v.dx[1].data:
                v.dx[1].data[i] = select(first_wins(v, i), 0, v.dy.data[i])

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        """The centre's winner, which the other can pass by the overlap of their ranges at most."""
        cdef Lanes gap, overlap, radius
        cdef Size i
        self.carry(v, x, y)
        for i in range(radius_size(y)):
            gap = fabs(v.x[0].data[i] - v.x[1].data[i]) * (1 - 2 * EPSILON)
            overlap = within_range(reach_of(&x[0], i) + reach_of(&x[1], i)) - gap
            radius = select(first_wins(v, i), x[0].radius[i], x[1].radius[i])
            y.radius[i] = SUM_MARGIN * (radius + select(overlap < 0, 0, overlap))
