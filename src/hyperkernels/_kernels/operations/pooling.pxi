# The mean of each window of positions, and the longest number in it.
#
# Uses:
#   activations/margins: SUM_MARGIN length_floor
#   operations/enclosures: Enclosure STEP_ROUNDING centre_length reach_of
#   operations/gains: enclose_affine
#   operations/operation: CHANNELWISE Operation Span Visit clear_span in_planes share_of units_of
#     vectors_in
#   operations/windows: Axis PADDING Windows list_windows read_axes

cdef struct Pool:
    # One channel of one vector of samples, in a value and in the pooled one.
    Size given
    Size pooled


cdef class PoolingOperation(Operation):
    cdef Windows windows

    cdef int read_windows(self, node, windows) except -1:
        cdef Axis axes[2]
        cdef Size k
        self.read(node, 1)
        read_axes(axes, node, windows)
        self.windows = list_windows(axes[0], axes[1], self)
        fits = (self.given[0].dim, self.given[0].channels) == (self.form.dim, self.form.channels)
        for k in range(self.windows.count * self.windows.taps):
            fits = fits and self.windows.positions[k] != PADDING
        if not fits:
            raise ValueError(f"pooling cannot take {node.sources[0].shape} to {node.result.shape}")
        self.division, self.spans_positions, self.forgets_sources = CHANNELWISE, True, True
        self.tells_added = True
        self.cycles = self.form.dim * units_of(self.form) * self.windows.taps
        self.bound_cycles = 12 * self.cycles
        return 0

    cdef inline Pool pool_of(self, Size channel, Size vector, Size width) noexcept nogil:
        return Pool(
            channel * self.given[0].positions * width + vector,
            channel * self.form.positions * width + vector
        )


cdef class AverageOperation(PoolingOperation):
    cdef bint overlaps

    def __init__(self, node, *, windows):
        self.read_windows(node, windows)
        tiles_exactly = self.windows.count * self.windows.taps == self.given[0].positions
        self.overlaps = not tiles_exactly or any([w.stride != w.kernel for w in windows])
        self.keeps_components = True
        self.bound_room_size = self.form.dim * units_of(self.given[0])

    cdef void average(self, const Visit* v, const Tile* x, const Tile* y) noexcept nogil:
        cdef Span channels = share_of(v.band, self.form.channels)
        cdef Size channel, i, cell, tap, width = y.width, taps = self.windows.taps
        cdef const int* positions
        cdef const Lanes* source
        cdef Lanes* target
        cdef Lanes total, share = 1.0 / taps
        cdef Pool pool
        cdef int c
        for c in range(y.dim):
            for channel in range(channels.first, channels.first + channels.length):
                for i in range(width):
                    pool, positions = self.pool_of(channel, i, width), self.windows.positions
                    source = x.data + c * plane_size(x) + pool.given
                    target = y.data + c * plane_size(y) + pool.pooled
                    for cell in range(self.windows.count):
                        total = 0
                        for tap in range(taps):
                            total = fma(share, source[positions[tap] * width], total)
                        target[cell * width] = total
                        positions += taps

    cdef void forward(self, const Visit* v) noexcept nogil:
        self.average(v, &v.x[0], &v.y)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        self.average(v, &v.dx[0], &v.dy)

    cdef void backward(self, const Visit* v) noexcept nogil:
        cdef Span channels = share_of(v.band, self.form.channels)
        cdef Size channel, i, cell, tap, at, width = v.y.width, taps = self.windows.taps
        cdef const int* positions
        cdef const Lanes* source
        cdef Lanes* target
        cdef Lanes each, share = 1.0 / taps
        cdef bint overlaps = self.overlaps
        cdef Pool pool
        cdef int c
        if not v.dx[0].data:
            return
        if overlaps:
            clear_span(&v.dx[0], vectors_in(v.band, self.given[0], width))
        for c in range(v.y.dim):
            for channel in range(channels.first, channels.first + channels.length):
                for i in range(width):
                    pool, positions = self.pool_of(channel, i, width), self.windows.positions
                    source = v.dy.data + c * plane_size(&v.dy) + pool.pooled
                    target = v.dx[0].data + c * plane_size(&v.dx[0]) + pool.given
                    for cell in range(self.windows.count):
                        each = share * source[cell * width]
                        for tap in range(taps):
                            at = positions[tap] * width
                            target[at] = target[at] + each if overlaps else each
                        positions += taps

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        """A number is rounded as it is scaled, and in each later sum."""
        enclose_affine(self, v, x, y, STEP_ROUNDING * (self.windows.taps + 2))

    cdef void spread(self, const Visit* v, const Tile* given, const Tile* radii) noexcept nogil:
        cdef real margin = SUM_MARGIN * math.exp((self.windows.taps + 2) * EPSILON)
        cdef Size i
        self.average(v, given, radii)
        for i in range(tile_size(radii)):
            radii.data[i] = fma(margin, radii.data[i], length_floor())


cdef class MaximumOperation(PoolingOperation):
    cdef Parcel winners  # of the notes: each window's tap

    def __init__(self, node, *, windows):
        self.read_windows(node, windows)
        if self.windows.taps > 2**24:
            raise ValueError(f"a window of {self.windows.taps} positions is too large to pool")
        self.winners = carve(&self.notes_size, units_of(self.form))
        self.cycles *= 4

    cdef inline Lanes winner_of(
        self, const Tile* x, Size start, const int* positions
    ) noexcept nogil:
        """The first of the greatest, or the first NaN. Lengths share a scale, so none overflows."""
        cdef Size tap, n = plane_size(x)
        cdef Lanes scale = 0, best = -INFINITE, winner = 0, size, part
        cdef const Lanes* z
        cdef Mask wins
        cdef int c
        if x.dim > 1:
            for tap in range(self.windows.taps):
                size = largest_part(x.data + start + positions[tap] * x.width, x.dim, n)
                scale = at_least(scale, at_most(size, LARGEST))
            scale = unit_scale(scale)
        for tap in range(self.windows.taps):
            z = x.data + start + positions[tap] * x.width
            size = z[0]
            if x.dim > 1:
                size = 0
                for c in range(x.dim):
                    part = z[c * n] * scale
                    size = fma(part, part, size)
            wins = ~(size <= best) & ~is_nan(best)
            winner = select(wins, <real>tap, winner)
            best = select(wins, size, best)
        return winner

    cdef void move(
        self, const Visit* v, const Tile* x, const Tile* y, bint choosing, bint back
    ) noexcept nogil:
        """Each window's winner from x to y, or `back` to add to x."""
        cdef Span channels = share_of(v.band, self.form.channels)
        cdef Size channel, i, cell, tap, at, width = y.width, taps = self.windows.taps
        cdef Lanes* winners = in_planes(v, v.notes, self.winners) if v.notes else NULL
        cdef const int* positions
        cdef Lanes* given
        cdef Lanes winner, value
        cdef Pool pool
        cdef int c
        for channel in range(channels.first, channels.first + channels.length):
            for i in range(width):
                pool = self.pool_of(channel, i, width)
                for cell in range(self.windows.count):
                    positions, at = self.windows.positions + cell * taps, pool.pooled + cell * width
                    winner = self.winner_of(x, pool.given, positions) if choosing else winners[at]
                    if choosing and winners:
                        winners[at] = winner
                    for c in range(y.dim):
                        value = y.data[c * plane_size(y) + at] if back else splat(0)
                        for tap in range(taps):
                            given = x.data + c * plane_size(x) + pool.given + positions[tap] * width
                            if back:
                                given[0] = given[0] + select(winner == <real>tap, value, 0)
                            else:
                                value = select(winner == <real>tap, given[0], value)
                        if not back:
                            y.data[c * plane_size(y) + at] = value

    cdef void forward(self, const Visit* v) noexcept nogil:
        self.move(v, &v.x[0], &v.y, True, False)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        self.move(v, &v.dx[0], &v.dy, False, False)

    cdef void backward(self, const Visit* v) noexcept nogil:
        if v.dx[0].data:
            clear_span(&v.dx[0], vectors_in(v.band, self.given[0], v.y.width))
            self.move(v, &v.dx[0], &v.dy, False, True)

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        """The centre's winner, plus the farthest from it that a rival which may win can be."""
        cdef Tile radii = Tile(x.radius, 1, v.x[0].units, v.y.width)
        cdef Tile chosen = Tile(y.radius, 1, v.y.units, v.y.width)
        cdef Size channel, i, cell, tap, at, width = v.y.width, taps = self.windows.taps
        cdef const Lanes* winners = in_planes(v, v.notes, self.winners)
        cdef Lanes reach, jump, farthest
        cdef Pool pool
        self.carry(v, x, y)
        self.move(v, &radii, &chosen, False, False)
        for channel in range(self.form.channels):
            for i in range(width):
                pool = self.pool_of(channel, i, width)
                for cell in range(self.windows.count):
                    at = pool.pooled + cell * width
                    reach = reach_of(y, at)
                    farthest = 0
                    for tap in range(taps):
                        jump = rivals_jump(
                            x, pool.given + self.windows.positions[cell * taps + tap] * width,
                            y, at, reach
                        )
                        farthest = at_least(select(winners[at] == <real>tap, 0, jump), farthest)
                    y.radius[at] = SUM_MARGIN * (y.radius[at] + farthest)
                    if y.added:  # a gradient is summed over the windows that overlap
                        y.added[at] = fma(taps * EPSILON, reach, SUM_MARGIN * farthest)


cdef inline Lanes rivals_jump(
    const Enclosure* x, Size rival, const Enclosure* y, Size winner, Lanes reach
) noexcept nogil:
    """How far the result is from the centre's winner wherever this rival beats it.

    A greater real is greater by the overlap of their ranges at most. A longer number may point any
    way, and lengths that are compared are each within (dim + 2) ε of their own.
    """
    cdef int c, dim = y.centre.dim
    cdef Lanes both = within_range(reach + reach_of(x, rival)), gap, squares = 0
    cdef Lanes own = within_range(centre_length(y, winner))
    cdef Lanes other = within_range(centre_length(x, rival))
    cdef Lanes blur = 2 * (dim + 2) * EPSILON * (own + other + both)
    if dim == 1:
        gap = x.centre.data[rival] - y.centre.data[winner] + (both + blur)
        return select(gap < INFINITE, at_least(gap, 0), INFINITE)
    for c in range(dim):
        gap = x.centre.data[c * plane_size(&x.centre) + rival]
        gap = gap - y.centre.data[c * plane_size(&y.centre) + winner]
        squares = fma(gap, gap, squares)
    return select(own - other > both + blur, 0, within_range(sqrt(squares) + both))
