# origin + x u + y v, from a plane's two coordinates: all that is affine on it, computed once.
#
# Uses:
#   activations/margins: SUM_MARGIN
#   operations/enclosures: Enclosure part_reach radius_size
#   operations/operation: Operation Visit units_of

cdef extern from *:
    # Of the sizes of origin + x u + y v: three roundings at a pixel, three at the centre, and two
    # in the directions, each of ε / 2.
    const real FRAME_ROUNDING "(4 * Limits::epsilon())"


cdef inline void span_frame(
    const real* frame, const Lanes* x, const Lanes* y, const Tile* z, bint from_origin
) noexcept nogil:
    """`frame` has (origin, u, v) for each component of each unit."""
    cdef Size k, i, width = z.width
    cdef Lanes origin, u, v
    cdef Lanes* out = z.data
    for k in range(z.dim * z.units):
        origin = frame[3 * k] if from_origin else <real>0
        u = frame[3 * k + 1]
        v = frame[3 * k + 2]
        for i in range(width):
            out[i] = fma(u, x[i], fma(v, y[i], origin))
        out += width


cdef class FrameOperation(Operation):
    cdef cnp.ndarray array
    cdef const real* frames
    cdef Size size  # of one picture's frame

    def __init__(self, node, *, cnp.ndarray frames not None):
        """`frames` is (pictures, dim, units, 3)."""
        self.read(node, 1)
        self.size = self.form.dim * units_of(self.form)
        fits = (<object>frames).shape[1:] == (self.form.dim, units_of(self.form), 3)
        is_clean = cnp.PyArray_ISCARRAY_RO(frames) and cnp.PyArray_ITEMSIZE(frames) == sizeof(real)
        if not (fits and is_clean and (self.given[0].dim, units_of(self.given[0])) == (1, 2)):
            raise ValueError("a frame needs two real coordinates, and three reals a component")
        self.array = frames
        self.frames = <const real*>cnp.PyArray_DATA(frames)
        self.keeps_components, self.bound_room_size = True, 2
        self.tells_added = True
        self.cycles = self.size
        self.bound_cycles = 4 * self.size

    cdef inline const real* frame(self, const Visit* v) noexcept nogil:
        return self.frames + 3 * self.size * v.picture

    cdef void forward(self, const Visit* v) noexcept nogil:
        span_frame(self.frame(v), v.x[0].data, v.x[0].data + v.y.width, &v.y, True)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        span_frame(self.frame(v), v.dx[0].data, v.dx[0].data + v.y.width, &v.dy, False)

    cdef void backward(self, const Visit* v) noexcept nogil:
        cdef const real* frame = self.frame(v)
        cdef Size i, k, axis, width = v.y.width
        cdef Lanes total
        if not v.dx[0].data:
            return
        for axis in range(2):
            for i in range(width):
                total = 0
                for k in range(self.size):
                    total = fma(frame[3 * k + 1 + axis], v.dy.data[k * width + i], total)
                v.dx[0].data[axis * width + i] = total

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        cdef const real* frame = self.frame(v)
        cdef Size i, k, at, width = v.y.width, count = radius_size(y)
        cdef Lanes* errors = self.bound_room(v)  # of each coordinate, with its share of rounding
        cdef Lanes at_origin, u, w
        self.carry(v, x, y)
        for i in range(2 * width):
            errors[i] = SUM_MARGIN * fma(
                FRAME_ROUNDING, fabs(v.x[0].data[i]) + part_reach(x, i) + x.radius[i], x.radius[i]
            )
        fill(y.radius, count, SMALLEST)
        at = 0
        for k in range(self.size):
            at_origin = SUM_MARGIN * FRAME_ROUNDING * fabs(frame[3 * k])
            u = fabs(frame[3 * k + 1])
            w = fabs(frame[3 * k + 2])
            for i in range(width):
                y.radius[at + i] = fma(
                    u, errors[i], fma(w, errors[width + i], y.radius[at + i] + at_origin)
                )
            at = at + width if at + width < count else 0
        if y.added:
            copy(y.added, y.radius, count)
