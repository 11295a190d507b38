# The sum of two values.
#
# Uses:
#   activations/margins: SUM_MARGIN
#   operations/enclosures: Enclosure STEP_ROUNDING by_radius radius_size size_of widen_to
#   operations/operation: CHANNELWISE Operation Span Visit add_span copy_span units_of vectors_in

cdef class SumOperation(Operation):
    def __init__(self, node):
        self.read_alike(node, 2)
        self.in_place, self.division, self.keeps_components = True, CHANNELWISE, True
        self.tells_added = True
        self.cycles = self.form.dim * units_of(self.form)
        self.bound_cycles = 16 * self.cycles

    cdef inline Span span_of(self, const Visit* v) noexcept nogil:
        return vectors_in(v.band, self.form, v.y.width)

    cdef void forward(self, const Visit* v) noexcept nogil:
        add_span(&v.y, &v.x[1], self.span_of(v))

    cdef void tangent(self, const Visit* v) noexcept nogil:
        add_span(&v.dy, &v.dx[1], self.span_of(v))

    cdef void backward(self, const Visit* v) noexcept nogil:
        if v.dx[1].data:
            copy_span(&v.dx[1], &v.dx[0], self.span_of(v))

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        """The radii add, and the sum is rounded once."""
        cdef Enclosure a = by_radius(&x[0]), b = by_radius(&x[1])
        cdef Size i
        cdef Lanes rounded
        for i in range(radius_size(y)):
            rounded = SUM_MARGIN * STEP_ROUNDING * (size_of(&a, i) + size_of(&b, i))
            widen_to(y, i, SUM_MARGIN * (a.radius[i] + b.radius[i]), rounded)
        self.carry(v, x, y)
