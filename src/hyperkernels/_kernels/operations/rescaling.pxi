# (x - before) scale + after, channel by channel: a change of units. Only training has it.
#
# Uses:
#   operations/operation: CHANNELWISE Operation Span Visit share_of units_of

cdef enum:
    BEFORE = 0  # the parameters
    SCALE = 1
    AFTER = 2


cdef class RescalingOperation(Operation):
    def __init__(self, node):
        self.read_alike(node, 1)
        for dim in (self.form.dim, 1, self.form.dim):
            self.declare(dim, 1, self.form.channels, True)
        self.in_place, self.division = True, CHANNELWISE
        self.cycles = self.form.dim * units_of(self.form)

    cdef inline void apply(self, const Visit* v, const Tile* tile, bint shifting) noexcept nogil:
        cdef Span channels = share_of(v.band, self.form.channels)
        cdef Size channel, i, n = self.form.positions * tile.width
        cdef const real* scales = self.packed_row(v, SCALE, 0)
        cdef const real* befores
        cdef const real* afters
        cdef Lanes scale, before, after
        cdef Lanes* z
        cdef int c
        for c in range(tile.dim):
            befores, afters = self.packed_row(v, BEFORE, c), self.packed_row(v, AFTER, c)
            z = tile.data + c * plane_size(tile)
            for channel in range(channels.first, channels.first + channels.length):
                scale, before, after = scales[channel], befores[channel], afters[channel]
                for i in range(channel * n, (channel + 1) * n):
                    z[i] = fma(z[i] - before, scale, after) if shifting else z[i] * scale

    cdef void forward(self, const Visit* v) noexcept nogil:
        self.apply(v, &v.y, True)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        self.apply(v, &v.dy, False)

    cdef void backward(self, const Visit* v) noexcept nogil:
        self.apply(v, &v.dx[0], False)
