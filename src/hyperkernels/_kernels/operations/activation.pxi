# An activation of each number. Under a radial lift each channel may have its own shift.
#
# Uses:
#   activations/arrays: Activator activation_cycles
#   activations/curves: STEP
#   activations/lifts: AXIS_PLANE Activation HYPERBOLIC_LIFT Lift RADIAL_LIFT SPLIT_LIFT Stretch
#     activate_stretch slope_planes suits
#   activations/margins: REMAINDER_MARGIN ROOT_TWO_ABOVE SLOPE_ROUNDINGS SUM_MARGIN length_floor
#     within_range
#   activations/partition_bounds: largest_anchor rounding_factor
#   activations/remainders: Surroundings activation_gain activation_remainder
#   activations/slopes: apply_slopes shift_gradient
#   operations/chords: Chord chord_of has_chord saving_by_tangent
#   operations/enclosures: Enclosure PLANE_DIRECTIONS by_radius centre_length direction is_like
#     known_as part_reach reach_of widen_to
#   operations/operation: CHANNELWISE Element Operation Span Strip Visit in_planes multiply_span
#     share_of sum_rows units_of vectors_in

cdef extern from *:
    # In units of VALUE_ROUNDING: applying a Jacobian to the directions, in up to 32 dimensions.
    const real APPLYING_ROUNDINGS "real(2)"


cdef inline void surround(
    const Enclosure* e, Size i, Lift lift, Lanes reach, Lanes widening, Surroundings* around
) noexcept nogil:
    cdef Lanes radius = e.radius[i] + widening, x, y
    cdef Size d, n = plane_size(&e.centre)
    cdef int c
    around.plane, around.dim, around.reach = n, e.centre.dim, reach + widening
    for c in range(e.centre.dim):
        around.part_reaches[c] = part_reach(e, c * n + i) + radius
    if lift == HYPERBOLIC_LIFT:
        fill(around.diagonal_reaches, 2, ROOT_TWO_ABOVE * radius)
        for d in range(e.directions):
            x, y = direction(e, d)[i], direction(e, d)[n + i]
            around.diagonal_reaches[0] = around.diagonal_reaches[0] + fabs(x + y)
            around.diagonal_reaches[1] = around.diagonal_reaches[1] + fabs(x - y)


cdef class ActivationOperation(Operation):
    cdef const Activation* f
    cdef bint has_shifts
    cdef bint is_soft_step  # for training, the step passes a gradient on with the slope of atan
    cdef Parcel slopes  # of the notes
    cdef Parcel shift_gradients

    def __init__(self, node, *, Activator function not None, soft=False):
        self.read_alike(node, 1)
        cdef int dim = self.form.dim
        cdef Size units = units_of(self.form)
        self.f, self.has_shifts = &function.f, len(node.parameters)
        if not suits(self.f, dim) or (self.has_shifts and self.f.lift != RADIAL_LIFT):
            raise ValueError(f"this activation cannot act on {dim} components")
        self.is_soft_step = soft and self.f.curve.function == STEP
        self.slopes = carve(&self.notes_size, slope_planes(self.f, dim) * units)
        if self.has_shifts:
            self.declare(1, 1, self.form.channels, True)
            self.shift_gradients = carve(&self.notes_size, units if self.trainable else 0)
        self.in_place, self.division = True, CHANNELWISE
        self.keeps_components = self.f.lift == SPLIT_LIFT
        self.tells_added = True
        self.line_planes = 3 * dim * units if has_chord(self.f) else 0
        self.bound_room_size = dim * units
        self.cycles = units * activation_cycles(self.f, dim)
        self.bound_cycles = (0 if has_chord(self.f) else 6 * self.cycles) + 15 * dim * units

    cdef inline Stretch stretch_of(self, const Visit* v, const Tile* tile) noexcept nogil:
        cdef Span span = vectors_in(v.band, self.form, tile.width)
        return Stretch(tile.data + span.first, tile.dim, span.length, plane_size(tile))

    cdef inline Lanes* slopes_of(self, const Visit* v) noexcept nogil:
        return in_planes(v, v.notes, self.slopes) + vectors_in(v.band, self.form, v.y.width).first

    cdef void forward(self, const Visit* v) noexcept nogil:
        cdef Stretch z = self.stretch_of(v, &v.y)
        cdef Lanes* slopes = self.slopes_of(v) if v.notes else NULL
        cdef const real* shifts = NULL
        cdef Size i
        cdef int c
        if self.has_shifts:
            shifts = self.packed_row(v, 0, 0) + share_of(v.band, self.form.channels).first
        if slopes and self.is_soft_step:
            for c in range(z.dim):
                for i in range(c * z.plane, c * z.plane + z.length):
                    slopes[i] = 1 / fma(z.data[i], z.data[i], 1)
            slopes = NULL
        activate_stretch(self.f, z, slopes, shifts, self.form.positions * v.y.width)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        apply_slopes(self.f, self.slopes_of(v), self.stretch_of(v, &v.dy), False)

    cdef void backward(self, const Visit* v) noexcept nogil:
        cdef Stretch g = self.stretch_of(v, &v.dx[0])
        cdef const Lanes* slopes = self.slopes_of(v)
        cdef Lanes* out
        cdef Size i
        apply_slopes(self.f, slopes, g, True)
        if self.has_shifts and self.trainable:
            out = in_planes(v, v.notes, self.shift_gradients) + (g.data - v.dx[0].data)
            for i in range(g.length):
                out[i] = shift_gradient(slopes + i, g.data + i, g.dim, g.plane)

    cdef void gradient(self, const Visit* v, const Strip* sums, bint adding) noexcept nogil:
        sum_rows(
            in_planes(v, v.notes, self.shift_gradients), self.form.channels,
            self.form.positions * v.y.width, sums.data, adding
        )

    cdef Size vary(self, const Visit* v, Element e, Lanes* out, Lanes* room) noexcept nogil:
        """A shift moves the result along its axis, at the slope of the function of the length."""
        cdef Size c, n = self.form.positions * v.y.width, plane = plane_size(&v.y)
        cdef const Lanes* slopes = self.slopes_of(v) + e.column * n
        for c in range(v.y.dim):
            multiply_span(
                out + c * n, 1, slopes + (AXIS_PLANE + c) * plane, slopes + 3 * plane, Span(0, n),
                False
            )
        return e.column

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        cdef Enclosure e = by_radius(y)
        if has_chord(self.f):
            self.follow_chords(v, e)
            self.carry_directions(v, x, y)
            return
        copy(self.bound_room(v), v.y.data, tile_size(&v.y))
        self.forward(v)
        if is_like(&e, 1, PLANE_DIRECTIONS):
            self.widen(v, known_as(&e, 1, PLANE_DIRECTIONS))
        elif is_like(&e, 2, PLANE_DIRECTIONS):
            self.widen(v, known_as(&e, 2, PLANE_DIRECTIONS))
        else:
            self.widen(v, e)
        self.carry_directions(v, x, y)

    cdef void follow_chords(self, const Visit* v, Enclosure e) noexcept nogil:
        """The new centres, radii and slopes, from the old directions."""
        cdef Size i, at, n = plane_size(&e.centre)
        cdef Lanes* slopes = self.slopes_of(v)
        cdef Lanes gain, squares, reach, stray
        cdef Chord chord
        cdef int c
        for i in range(n):
            gain = 0
            squares = 0
            for c in range(e.centre.dim):
                at = c * n + i
                reach = SUM_MARGIN * (part_reach(&e, at) + e.radius[i])
                chord = chord_of(self.f.curve, e.centre.data[at], reach)
                if e.added and e.by_component:
                    e.added[n + i] = e.centre.data[at]
                    e.added[2 * n + i] = chord.half
                    e.added[3 * n + i] = chord.slope
                e.centre.data[at] = chord.value
                slopes[at] = chord.slope
                gain = at_least(gain, fabs(chord.slope))
                squares = fma(chord.stray, chord.stray, squares)
            stray = fabs(chord.stray) if e.centre.dim == 1 else sqrt(squares)
            widen_to(&e, i, SUM_MARGIN * gain * e.radius[i], fma(SUM_MARGIN, stray, length_floor()))

    cdef void choose_lines(self, const Visit* v, const Lanes* lines, Lanes* savings) noexcept nogil:
        """`lines` has each component's old centre, and its chord's half gap and slope."""
        cdef Size k, i, at, width = v.y.width, n = tile_size(&v.y)
        cdef Lanes* slopes = self.slopes_of(v)
        if not self.line_planes:
            return
        copy(slopes, lines + 2 * n, n)
        for k in range(v.y.dim * v.y.units):
            for i in range(width):
                at = k * width + i
                savings[i] = savings[i] + saving_by_tangent(
                    self.f.curve, lines[at], lines[n + at], v.dy.data[at], slopes + at
                )

    cdef inline void widen(self, const Visit* v, Enclosure e) noexcept nogil:
        """The new radii, from the new centres and the old directions.

        Rounding enters as the accuracy promise states it: on the input, and on the value.
        """
        cdef const Activation* f = self.f
        cdef Size unit, i, width = v.y.width, n = plane_size(&e.centre)
        cdef Lanes* before = self.bound_room(v)
        cdef const Lanes* slopes = self.slopes_of(v)
        cdef real rounding = rounding_factor(&f.partition), anchor = largest_anchor(&f.partition)
        cdef real shift = f.shift, margin = REMAINDER_MARGIN + rounding
        cdef Lanes reach, drift, gain, stray, size
        cdef Surroundings around
        for unit in range(e.centre.units):
            if self.has_shifts:
                shift = self.packed_row(v, 0, 0)[unit // self.form.positions]
            for i in range(unit * width, (unit + 1) * width):
                reach = reach_of(&e, i)
                size = scaled_length(before + i, e.centre.dim, n, 1) + reach
                drift = rounding * within_range(size + anchor)
                # Errors that grow with the curvature are what a wider block adds to the remainder.
                surround(&e, i, f.lift, reach, SLOPE_ROUNDINGS * drift, &around)
                around.centre = before + i
                stray = activation_remainder(f, &around, e.centre.data + i, slopes + i, shift)
                gain = activation_gain(f, slopes + i, e.centre.dim, n)
                size = fma(
                    (SLOPE_ROUNDINGS + APPLYING_ROUNDINGS) * gain, reach, centre_length(&e, i)
                )
                widen_to(
                    &e, i, margin * gain * e.radius[i],
                    fma(margin, fma(gain, drift, stray), fma(rounding, size, length_floor()))
                )
