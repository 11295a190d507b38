# Zeroes whole numbers at random, and scales the rest to keep the mean. Only training has it.
#
# Uses:
#   operations/operation: CHANNELWISE Operation Span Visit in_planes units_of vectors_in

cdef enum:
    DROPOUT_LEVELS = 1 << 16  # each draw takes 16 bits of a hash


cdef class DropoutOperation(Operation):
    cdef int dropped  # of the levels
    cdef real kept_scale
    cdef Parcel factors  # of the notes

    def __init__(self, node, *, double rate):
        self.read_alike(node, 1)
        self.dropped = min(<int>math.round(rate * DROPOUT_LEVELS), DROPOUT_LEVELS - 1)
        self.kept_scale = <double>DROPOUT_LEVELS / (DROPOUT_LEVELS - self.dropped)
        self.factors = carve(&self.notes_size, units_of(self.form))
        self.in_place, self.division = True, CHANNELWISE
        self.cycles = (2 * WIDTH + self.form.dim) * units_of(self.form)

    cdef void draw(self, const Visit* v) noexcept nogil:
        """A lane's draw depends on the key and its place in the tile, and not on the band."""
        cdef Span span = vectors_in(v.band, self.form, v.y.width)
        cdef real* factors = <real*>in_planes(v, v.notes, self.factors)
        cdef uint64_t key = scrambled(v.key + self.sources[0] + 1), bits = 0
        cdef Size i
        cdef int lane
        for i in range(span.first, span.first + span.length):
            for lane in range(WIDTH):
                bits = bits >> 16 if lane % 4 else scrambled(key + i * WIDTH + lane)
                factors[i * WIDTH + lane] = <int>(bits & 0xFFFF) >= self.dropped

    cdef void apply(self, const Visit* v, const Tile* tile) noexcept nogil:
        cdef Span span = vectors_in(v.band, self.form, tile.width)
        cdef const Lanes* factors = in_planes(v, v.notes, self.factors)
        cdef Lanes* z
        cdef Size i
        cdef int c
        for c in range(tile.dim):
            z = tile.data + c * plane_size(tile)
            for i in range(span.first, span.first + span.length):
                z[i] = select(factors[i] == 0, 0, z[i] * self.kept_scale)

    cdef void forward(self, const Visit* v) noexcept nogil:
        if v.key:
            self.draw(v)
            self.apply(v, &v.y)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        if v.key:
            self.apply(v, &v.dy)

    cdef void backward(self, const Visit* v) noexcept nogil:
        if v.key:
            self.apply(v, &v.dx[0])
