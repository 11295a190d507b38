# A constant affine map of each number's components: a part of it, its conjugate, a multiple of it.
#
# Uses:
#   activations/margins: SUM_MARGIN length_floor
#   operations/enclosures: Enclosure STEP_ROUNDING radius_size size_of
#   operations/operation: Operation PASS_CYCLES Span Visit units_of vectors_in

cdef class MixingOperation(Operation):
    cdef real* matrix  # by rows; a zero entry takes nothing, even from an infinite component
    cdef real* offsets
    cdef real gain  # the matrix's norm
    cdef real rounding  # per unit of the input's length
    cdef real offset_rounding

    def __init__(self, node, *, matrix, offsets, real gain):
        self.read_elementwise(node, 1)
        cdef int k, rows = self.form.dim, columns = self.given[0].dim
        if (matrix.shape, offsets.shape) != ((rows, columns), (rows,)):
            raise ValueError(f"a mixing needs {rows} offsets and rows of {columns}")
        self.matrix = <real*>self.allocate(rows * columns, sizeof(real))
        self.offsets = <real*>self.allocate(rows, sizeof(real))
        for k, entry in enumerate(matrix.ravel().tolist()):
            self.matrix[k] = entry
        for k, entry in enumerate(offsets.tolist()):
            self.offsets[k] = entry
        for k in range(rows * columns):
            if not math.isfinite(self.matrix[k]) or not math.isfinite(self.offsets[k // columns]):
                raise ValueError(f"a constant is beyond the range of float{8 * sizeof(real)}")
        # Each term is rounded once. If none cancelled, the gain would be √columns times as great.
        self.gain = gain + SMALLEST
        self.rounding = STEP_ROUNDING * columns * math.sqrt(columns) * self.gain
        self.offset_rounding = STEP_ROUNDING * columns * <double>abs(offsets).sum()
        self.forgets_sources = True
        self.cycles = (PASS_CYCLES + max(rows, (matrix != 0).sum())) * units_of(self.form)
        self.bound_cycles = 15 * columns * units_of(self.form)

    cdef inline void mix(
        self, const Visit* v, const Tile* x, const Tile* y, bint transpose, bint shifting
    ) noexcept nogil:
        cdef Span span = vectors_in(v.band, self.form, y.width)
        cdef Size i, to, source, n = plane_size(y)
        cdef const Lanes* given
        cdef Lanes* out
        cdef Lanes offset
        cdef real factor
        cdef bint is_open
        for to in range(y.dim):
            out, is_open = y.data + to * n + span.first, transpose and v.adding[0]
            offset = splat(self.offsets[to] if shifting else 0)
            for source in range(x.dim):
                factor = self.matrix[source * y.dim + to if transpose else to * x.dim + source]
                given = x.data + source * n + span.first
                if factor:
                    for i in range(span.length):
                        out[i] = fma(factor, given[i], out[i] if is_open else offset)
                    is_open = True
            if not is_open:
                fill(out, span.length, offset)

    cdef void forward(self, const Visit* v) noexcept nogil:
        self.mix(v, &v.x[0], &v.y, False, True)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        self.mix(v, &v.dx[0], &v.dy, False, False)

    cdef void backward(self, const Visit* v) noexcept nogil:
        if v.dx[0].data:
            self.mix(v, &v.dy, &v.dx[0], True, False)

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        cdef Lanes rounded
        cdef Size i
        self.carry(v, x, y)
        for i in range(radius_size(y)):
            rounded = fma(self.rounding, size_of(x, i), self.offset_rounding + length_floor())
            y.radius[i] = SUM_MARGIN * fma(self.gain, x.radius[i], rounded)
