# How much a matrix of weights stretches a radius, and the rounding that its product adds.
#
# Uses:
#   activations/margins: SUM_MARGIN length_floor within_range
#   algebras/schemes: Scheme Term term_count
#   operations/enclosures: Enclosure PLANE_DIRECTIONS STEP_ROUNDING is_like known_as part_reach
#     size_of
#   operations/operation: Operation Visit

cdef extern from *:
    # A gain is at least its weight's magnitude over this, so L's own rounding is small beside it.
    const real MOST_CANCELLATION "real(16)"

cdef enum:
    GAIN_CYCLES = 10000000  # between two checks for Ctrl-C


cdef struct Weights:
    # A scheme's left rows as [row][unit][row_size], and a bias as [component][bias_step] or NULL.
    const Scheme* scheme
    const Lanes* rows
    Size units
    Size inputs
    Size row_size
    Size returns  # roundings of a gradient on its way back to one input
    const real* bias
    Size bias_step


cdef struct Gains:
    # A real matrix as [from component][to component][unit][row_size], where one "component" is
    # the whole number unless each has a radius.
    Lanes* weights
    real* bias_rounding
    real rounding  # per unit of an input's size
    real both_ways  # the same, if it must pay for the backward pass too


cdef inline Lanes weight_gain(
    const Scheme* s, const Lanes* rows, Size plane, Lanes* matrix, Lanes* magnitude
) noexcept nogil:
    """A bound on the norm of each weight's real matrix L, by the row sums of |LᵀL|.

    `magnitude` is what the norm would be if no terms cancelled, which sets a product's rounding.
    """
    cdef int dim = s.dim, k, e, i, j
    cdef const Term* t
    cdef Lanes w, most = 0, total, dot
    cdef real length
    cdef Lanes* sizes = matrix + dim * dim
    fill(matrix, dim * dim + dim, 0)
    for k in range(term_count(s)):
        t = &s.terms[k]
        w = t.factor * rows[t.left * plane]
        length = 0
        for e in range(s.right.starts[t.right], s.right.starts[t.right + 1]):
            j = t.part * dim + s.right.parts[e]
            matrix[j] = fma(w, s.right.factors[e], matrix[j])
            length += s.right.factors[e] * s.right.factors[e]
        sizes[t.part] = fma(fabs(w), math.sqrt(length), sizes[t.part])
    for i in range(dim):
        total = 0
        for j in range(dim):
            dot = 0
            for k in range(dim):
                dot = fma(matrix[k * dim + i], matrix[k * dim + j], dot)
            total = total + fabs(dot)
        most = at_least(total, most)
    magnitude[0] = scaled_length(sizes, dim, 1, 1)
    return at_least(sqrt(most), magnitude[0] * (1 / MOST_CANCELLATION)) + length_floor()


cdef int most_terms(const Scheme* s) noexcept nogil:
    """In any one component. A user's table may send nearly all of them to the same."""
    cdef int counts[MAX_DIM]
    cdef int k, most = 0
    memset(counts, 0, sizeof(counts))
    for k in range(term_count(s)):
        counts[s.terms[k].part] += 1
        most = max(most, counts[s.terms[k].part])
    return most


cdef inline Lanes entry_gains(
    const Lanes* matrix, int dim, Lanes magnitude, real margin, real blur, Lanes* out, Size plane
) noexcept nogil:
    """The size of each entry of L, plus its rounding. Returns the least sum of a row.

    A row is topped up to its share of the magnitude, since it carries the product's rounding too.
    """
    cdef Lanes least = INFINITE, total, lacking, gain
    cdef int to, source
    for to in range(dim):
        total = 0
        for source in range(dim):
            total = total + fabs(matrix[to * dim + source])
        lacking = at_least(magnitude * (1 / MOST_CANCELLATION) - total, 0)
        for source in range(dim):
            gain = fabs(matrix[to * dim + source]) + fma(blur, magnitude, length_floor())
            out[(source * dim + to) * plane] = (gain + lacking if source == to else gain) * margin
        least = at_most(total + lacking + length_floor(), least)
    return least


cdef Gains* measure_gains(Weights w, bint by_component, Arena arena) except NULL:
    cdef const Scheme* s = w.scheme
    cdef Gains* gains = <Gains*>arena.allocate(1, sizeof(Gains))
    cdef Size i, start, plane = w.units * w.row_size, terms = most_terms(s)
    cdef Size step = 1 + GAIN_CYCLES // (s.dim * s.dim * s.dim + 8 * term_count(s) + 40)
    cdef Lanes* matrix = arena.vectors(s.dim * (s.dim + 1))
    cdef Lanes magnitude, gain, worst = 1
    # An input is rounded as it is mixed, multiplied, summed, scaled and added to its component.
    cdef real roundings = s.dim + w.inputs + 2 + terms, most = 0
    # This covers their compounding, the sum of the radii, and the rounding of L.
    cdef real margin = SUM_MARGIN * math.exp((roundings + MOST_CANCELLATION * terms) * EPSILON)
    cdef int c
    gains.weights = arena.vectors(plane * s.dim * s.dim if by_component else plane)
    gains.bias_rounding = <real*>arena.allocate(w.units, sizeof(real))
    for start in range(0, plane, step):
        with nogil:
            for i in range(start, min(start + step, plane)):
                gain = weight_gain(s, w.rows + i, plane, matrix, &magnitude)
                gains.weights[i] = gain * margin
                if by_component:
                    gain = entry_gains(
                        matrix, s.dim, magnitude, margin, terms * EPSILON, gains.weights + i, plane
                    )
                worst = at_least(worst, magnitude / gain)
        PyErr_CheckSignals()
    for i in range(WIDTH):
        most = max(most, (<real*>&worst)[i])
    gains.rounding = STEP_ROUNDING * roundings * most
    gains.both_ways = gains.rounding * max(1.0, w.returns / (1.5 * roundings))
    for i in range(w.units):
        gains.bias_rounding[i] = SMALLEST * w.inputs * term_count(s)  # for underflow
    if w.bias:
        for c in range(s.dim):
            for i in range(w.units):
                gains.bias_rounding[i] += (
                    margin * terms * EPSILON * math.fabs(w.bias[c * w.bias_step + i])
                )
    return gains


cdef inline void write_rounding(Enclosure given, real rounding, Lanes* errors) noexcept nogil:
    cdef const Enclosure* x = &given
    cdef Size i, n = plane_size(&x.centre)
    cdef Lanes size
    cdef int c
    if not x.by_component:
        for i in range(n):
            errors[i] = rounding * size_of(x, i)
        return
    for i in range(n):
        size = 0
        for c in range(x.centre.dim):
            size = size + fabs(x.centre.data[c * n + i]) + part_reach(x, c * n + i)
            size = size + x.radius[c * n + i]
        size = rounding * within_range(SUM_MARGIN * size)
        for c in range(x.centre.dim):
            errors[c * n + i] = size


cdef void enclose_affine(
    Operation op, Visit* v, const Enclosure* x, Enclosure* y, real rounding
) noexcept nogil:
    """Centre and directions map exactly. Rounding counts as an error in x, by its size.

    A pixel takes 0.4 of `rounding`. Wherever a gradient stands in for the directions, the rest pays
    for a `backward` with up to 1.5 times as many roundings.
    """
    cdef int parts = v.y.dim if x.by_component else 1
    cdef Tile errors = Tile(op.bound_room(v), parts, v.x[0].units, v.y.width)
    cdef Tile radii = Tile(y.added, parts, v.y.units, v.y.width)
    cdef Size i
    op.carry(v, x, y)
    if is_like(x, 2, PLANE_DIRECTIONS):
        write_rounding(known_as(x, 2, PLANE_DIRECTIONS), rounding, errors.data)
    else:
        write_rounding(x[0], rounding, errors.data)
    if y.added:
        op.spread(v, &errors, &radii)
    for i in range(tile_size(&errors)):
        errors.data[i] = errors.data[i] + x.radius[i]
    radii.data = y.radius
    op.spread(v, &errors, &radii)
