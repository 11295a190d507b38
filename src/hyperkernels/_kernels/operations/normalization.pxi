# Divides each sample by √(its mean squared length + 1e-6).
#
# Uses:
#   activations/margins: SUM_MARGIN lesser_bound times_above within_range
#   operations/enclosures: Enclosure centre_length direction reach_of widen_to
#   operations/operation: Operation Visit in_planes units_of

cdef extern from *:
    const double NORMALIZING_FLOOR "1e-6"
    # Normalising magnifies rounding by 1 / (1 - d), for a relative reach d. This holds it to 4.
    const real MOST_RELATIVE_REACH "real(0.75)"


cdef inline Lanes outward_reach(const Enclosure* e, Size i) noexcept nogil:
    """The most that the directions make of z · Δ, over the whole of one vector of samples."""
    cdef Size d, k, width = e.centre.width
    cdef Lanes total = 0, dot
    for d in range(e.directions):
        dot = 0
        for k in range(e.centre.dim * e.centre.units):
            dot = fma(e.centre.data[k * width + i], direction(e, d)[k * width + i], dot)
        total = total + fabs(dot)
    return total


cdef inline Lanes excess_of(Lanes stretch, Lanes relative) noexcept nogil:
    """Of (1 + u)^-½ over 1 + l, for u = δ² - 2l, where |l| <= stretch and δ <= relative.

    It is -δ² / 2, plus Taylor's 3u² / 8 (1 + ξ)^2.5 for some ξ >= -2l. Legendre's series gives
    another bound.
    """
    cdef Lanes square = relative * relative, u = fma(2, stretch, square), least = 1 - 2 * stretch
    cdef Lanes above = select(least > 0.5, 0.375 * u * u / (least * least * least), INFINITE)
    cdef Lanes excess = at_most(at_least(above, 0.5 * square), square / (1 - relative))
    return select(relative < MOST_RELATIVE_REACH, excess, INFINITE)


cdef class NormalizationOperation(Operation):
    cdef Parcel normalized  # of the notes
    cdef Parcel factors

    def __init__(self, node):
        self.read_alike(node, 1)
        cdef Size units = units_of(self.form)
        self.normalized = carve(&self.notes_size, self.form.dim * units)
        self.factors = carve(&self.notes_size, 1)
        self.in_place, self.bound_room_size = True, 2 * units + 1
        self.tells_added = True
        self.cycles = 4 * units
        self.bound_cycles = 10 * self.form.dim * units

    cdef void forward(self, const Visit* v) noexcept nogil:
        cdef Size i, k, width = v.y.width, count = v.y.dim * v.y.units
        cdef Lanes* z = v.y.data
        cdef Lanes scale, total, x
        for i in range(width):
            scale = unit_scale(at_least(largest_part(z + i, count, width), 1))
            total = 0
            for k in range(count):
                x = z[k * width + i] * scale
                total = fma(x, x, total)
            x = 1 / sqrt(fma(total, 1.0 / v.y.units, <real>NORMALIZING_FLOOR * scale * scale))
            for k in range(count):
                z[k * width + i] = z[k * width + i] * scale * x
            if v.notes:
                in_planes(v, v.notes, self.factors)[i] = scale * x
        if v.notes:
            copy(in_planes(v, v.notes, self.normalized), z, count * width)

    cdef void apply_slopes(self, const Visit* v, Lanes* change) noexcept nogil:
        """This Jacobian is symmetric, so it serves both directions."""
        cdef const Lanes* normalized = in_planes(v, v.notes, self.normalized)
        cdef const Lanes* factors = in_planes(v, v.notes, self.factors)
        cdef Size i, k, width = v.y.width, count = v.y.dim * v.y.units
        cdef Lanes along
        for i in range(width):
            along = 0
            for k in range(count):
                along = fma(normalized[k * width + i], change[k * width + i], along)
            along = along * (1.0 / v.y.units)
            for k in range(count):
                change[k * width + i] = factors[i] * fnma(
                    normalized[k * width + i], along, change[k * width + i]
                )

    cdef void tangent(self, const Visit* v) noexcept nogil:
        self.apply_slopes(v, v.dy.data)

    cdef void backward(self, const Visit* v) noexcept nogil:
        self.apply_slopes(v, v.dx[0].data)

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        """1 / |z| grows by a factor of 1 + `stretch` + `excess`, where the stretch is linear."""
        cdef Size i, unit, at, width = v.y.width, units = v.y.units, n = units * width
        cdef Lanes* reaches = self.bound_room(v)
        cdef Lanes* lengths = reaches + n
        cdef Lanes* outward = lengths + n
        cdef Lanes factor, relative, leaning, stretch, excess, stray
        # For a sum over the layer and 16 roundings more: in the centre, a point and the directions.
        cdef real rounding = (units * v.y.dim + 16) * 2 * EPSILON
        for i in range(n):
            reaches[i] = within_range(reach_of(x, i))
            lengths[i] = within_range(centre_length(x, i))
        for i in range(width):
            outward[i] = outward_reach(x, i)
        self.carry(v, x, y)
        for i in range(width):
            factor = in_planes(v, v.notes, self.factors)[i] * (SUM_MARGIN + rounding)
            leaning = 0
            for unit in range(units):
                at = unit * width + i
                leaning = fma(lengths[at] * factor, y.radius[at] * factor, leaning)
            leaning = leaning * (1.0 / units)
            relative = scaled_length(reaches + i, units, width, factor) * (1 / math.sqrt(units))
            stretch = fma(outward[i] * factor, factor * (1.0 / units), leaning)
            stretch = lesser_bound(fma(rounding, relative, stretch), relative)
            excess = excess_of(stretch, relative) + rounding / (1 - MOST_RELATIVE_REACH)
            for unit in range(units):
                at = unit * width + i
                stray = fma(lengths[at], excess, reaches[at] * (stretch + excess))
                widen_to(
                    y, at, factor * fma(lengths[at], leaning, y.radius[at]),
                    times_above(factor, stray)
                )
