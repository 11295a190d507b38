# The Euclidean length of each number, as a real. Its slope at 0 is 0.
#
# Uses:
#   activations/margins: SUM_MARGIN length_floor lesser_bound within_range
#   operations/enclosures: Enclosure STEP_ROUNDING radius_size reach_of
#   operations/operation: Operation PASS_CYCLES Span Visit in_planes multiply_span units_of
#     vectors_in

cdef class LengthOperation(Operation):
    cdef Parcel axes  # of the notes: each number over its length

    def __init__(self, node):
        self.read_elementwise(node, 1)
        if self.form.dim != 1:
            raise ValueError(f"a length has one component, got {self.form.dim}")
        self.axes = carve(&self.notes_size, self.given[0].dim * units_of(self.form))
        self.forgets_sources = True
        self.cycles = (PASS_CYCLES + 5 + 2 * self.given[0].dim) * units_of(self.form)
        self.bound_cycles = 4 * self.cycles

    cdef inline void measure(self, const Visit* v, int dim) noexcept nogil:
        cdef Span span = vectors_in(v.band, self.form, v.y.width)
        cdef Size i, n = plane_size(&v.y)
        cdef const Lanes* x = v.x[0].data
        cdef Lanes* y = v.y.data
        cdef Lanes* axes
        cdef Lanes z[MAX_DIM]
        cdef int c
        if not v.notes:
            for i in range(span.first, span.first + span.length):
                y[i] = fabs(x[i]) if dim == 1 else length_of(x + i, dim, n)
            return
        axes = in_planes(v, v.notes, self.axes)
        for i in range(span.first, span.first + span.length):
            for c in range(dim):
                z[c] = x[c * n + i]
            y[i] = to_axis(z, dim, 1)
            for c in range(dim):
                axes[c * n + i] = z[c]

    cdef void forward(self, const Visit* v) noexcept nogil:
        if v.x[0].dim == 2:
            self.measure(v, 2)
        else:
            self.measure(v, v.x[0].dim)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        cdef Span span = vectors_in(v.band, self.form, v.y.width)
        cdef const Lanes* axes = in_planes(v, v.notes, self.axes)
        cdef Size c, n = plane_size(&v.y)
        for c in range(v.x[0].dim):
            multiply_span(v.dy.data, 1, axes + c * n, v.dx[0].data + c * n, span, c > 0)

    cdef void backward(self, const Visit* v) noexcept nogil:
        cdef Span span = vectors_in(v.band, self.form, v.y.width)
        cdef const Lanes* axes = in_planes(v, v.notes, self.axes)
        cdef Size c, n = plane_size(&v.y)
        if v.dx[0].data:
            for c in range(v.x[0].dim):
                multiply_span(v.dx[0].data + c * n, 1, axes + c * n, v.dy.data, span, v.adding[0])

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        """|c + Δ| lies above its tangent by |Δ|² / 2|c| at most, and by 2|Δ| at most. A real's does
        only past 0. The length, the axis and its product with a direction each take dim + 2 steps.
        """
        cdef int dim = v.x[0].dim
        cdef real rounding = 3 * (dim + 2) * STEP_ROUNDING
        cdef Lanes length, reach, stray
        cdef Size i
        self.carry(v, x, y)
        for i in range(radius_size(y)):
            length, reach = v.y.data[i], reach_of(x, i)
            if dim == 1:
                stray = 2 * at_least(reach - length, 0)
            else:
                stray = reach * lesser_bound(0.5 * reach / length, 2)
            stray = fma(rounding, within_range(length + reach), stray + x.radius[i])
            y.radius[i] = fma(SUM_MARGIN, stray, length_floor())
