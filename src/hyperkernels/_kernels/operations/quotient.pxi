# Each number over a real. 0 / 0 is 0, with slope 0.
#
# It divides each time, since the reciprocal of a divisor may overflow where no result does.
#
# Uses:
#   activations/margins: SUM_MARGIN length_floor within_range
#   operations/enclosures: Enclosure STEP_ROUNDING centre_length radius_size reach_of
#   operations/operation: Operation PASS_CYCLES Span Visit in_planes units_of vectors_in

cdef inline Lanes over(Lanes top, Lanes divisor, Lanes quotient) noexcept nogil:
    """`quotient` is the operation's result, or its numerator."""
    return select((divisor == 0) & (quotient == 0), 0, top / divisor)


cdef class QuotientOperation(Operation):
    cdef Parcel results  # of the notes

    def __init__(self, node):
        self.read_elementwise(node, 2)
        if (self.given[0].dim, self.given[1].dim) != (self.form.dim, 1):
            raise ValueError("a quotient has its numerator's components, and a real divisor")
        self.results = carve(&self.notes_size, self.form.dim * units_of(self.form))
        self.cycles = (PASS_CYCLES + 4 * self.form.dim) * units_of(self.form)
        self.bound_cycles = 2 * self.cycles + 40 * units_of(self.form)

    cdef void forward(self, const Visit* v) noexcept nogil:
        cdef Span span = vectors_in(v.band, self.form, v.y.width)
        cdef Size i, c, n = plane_size(&v.y)
        cdef const Lanes* a = v.x[0].data
        cdef const Lanes* b = v.x[1].data
        cdef Lanes* y = v.y.data
        cdef Lanes* noted = in_planes(v, v.notes, self.results) if v.notes else y
        cdef Lanes result
        for c in range(v.y.dim):
            for i in range(span.first, span.first + span.length):
                result = over(a[c * n + i], b[i], a[c * n + i])
                y[c * n + i] = result
                noted[c * n + i] = result

    cdef void tangent(self, const Visit* v) noexcept nogil:
        cdef Span span = vectors_in(v.band, self.form, v.y.width)
        cdef const Lanes* y = in_planes(v, v.notes, self.results)
        cdef Size i, c, at, n = plane_size(&v.y)
        for c in range(v.y.dim):
            for i in range(span.first, span.first + span.length):
                at = c * n + i
                v.dy.data[at] = over(
                    fnma(y[at], v.dx[1].data[i], v.dx[0].data[at]), v.x[1].data[i], y[at]
                )

    cdef void backward(self, const Visit* v) noexcept nogil:
        cdef Span span = vectors_in(v.band, self.form, v.y.width)
        cdef const Lanes* y = in_planes(v, v.notes, self.results)
        cdef const Lanes* g = v.dy.data
        cdef const Lanes* b = v.x[1].data
        cdef Lanes* at_top = v.dx[0].data
        cdef Lanes* at_divisor = v.dx[1].data
        cdef Size i, c, n = plane_size(&v.y)
        cdef bint adds_top = v.adding[0], adds_divisor = v.adding[1]
        cdef Lanes part, total
        for c in range(v.y.dim):
            for i in range(span.first, span.first + span.length):
                part = over(g[c * n + i], b[i], y[c * n + i])
                if at_top:
                    at_top[c * n + i] = at_top[c * n + i] + part if adds_top else part
                if at_divisor:
                    total = at_divisor[i] if c or adds_divisor else splat(0)
                    at_divisor[i] = fnma(part, y[c * n + i], total)

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        """About y = a / b, the change is (Δa - y Δb) / (b + Δb). That leaves the tangent by its own
        size times |Δb / b|. A direction takes three steps, and y's rounding is a fourth.
        """
        cdef Lanes size, divisor, divisor_reach, least, change, stray
        cdef Size i
        self.carry(v, x, y)
        for i in range(radius_size(y)):
            size = within_range(centre_length(y, i)) + length_floor()
            divisor, divisor_reach = within_range(fabs(v.x[1].data[i])), reach_of(&x[1], i)
            least = divisor - divisor_reach
            change = fma(size, divisor_reach, reach_of(&x[0], i)) / least
            stray = fma(change, divisor_reach, fma(size, x[1].radius[i], x[0].radius[i])) / divisor
            stray = fma(4 * STEP_ROUNDING, within_range(size + change), stray)
            y.radius[i] = select(
                (least > 0) & (least < INFINITE), fma(SUM_MARGIN, stray, length_floor()), INFINITE
            )
