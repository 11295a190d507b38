# From a block's enclosure at the outputs to the class that provably wins all of it.

cdef inline Lanes dot_parts(const Lanes* a, const Lanes* b, int dim, Size plane) noexcept nogil:
    cdef Lanes total = 0
    cdef int c
    for c in range(dim):
        total = fma(a[c * plane], b[c * plane], total)
    return total


cdef void enclose_lengths(Enclosure* y, Enclosure* evidence) noexcept nogil:
    cdef Size i, n = plane_size(&y.centre)
    cdef Spread z
    cdef Lanes size, length
    for i in range(n):
        z = spread_at(y, y.centre.data, i)
        size = size_of(&z)
        length = to_axis(y.centre.data + i, z.dim, n)
        evidence.across.data[i] = dot_parts(z.centre, z.across, z.dim, n)
        evidence.down.data[i] = dot_parts(z.centre, z.down, z.dim, n)
        evidence.radius[i] = fma(4 * (z.dim + 4) * EPSILON, size, z.radius) + z.reach * (
            lesser_bound(0.5 * z.reach / length, 2)
        )


cdef void enclose_distances(
    const Readout* r, const Enclosure* y, Enclosure* evidence
) noexcept nogil:
    """The squared length of the change is left out: it is the same for every code."""
    cdef Size i, j, k, at, width = y.centre.width, count = y.centre.dim * y.centre.units
    cdef Lanes gap, across, down, radius, reach, distance
    for i in range(width):
        radius = scaled_length(y.radius + i, y.centre.units, width, 1) + length_floor()
        reach = radius + scaled_length(y.across.data + i, count, width, 1)
        reach = reach + scaled_length(y.down.data + i, count, width, 1)
        for j in range(r.planes):
            across = 0
            down = 0
            for k in range(count):
                gap = r.constants[j * count + k] - y.centre.data[k * width + i]
                across = fma(gap, y.across.data[k * width + i], across)
                down = fma(gap, y.down.data[k * width + i], down)
            at = j * width + i
            distance = sqrt(-evidence.centre.data[at])
            evidence.across.data[at] = 2 * across
            evidence.down.data[at] = 2 * down
            evidence.radius[at] = 2 * distance * radius + SMALLEST + (
                2 * (count + 4) * EPSILON * (distance + reach) * (distance + reach)
            )


cdef inline Lanes least_lead(
    const Readout* r, const Enclosure* e, Size i, Lanes number
) noexcept nogil:
    """By how much the winner at the centre leads at the block's worst point; NaN if unknown."""
    cdef Size j, at, width = e.centre.width
    cdef Lanes centre = 0, across = 0, down = 0, radius = 0, least = INFINITE, lead
    cdef Mask wins
    for j in range(0 if reads_bits(r) else r.planes):
        at = j * width + i
        wins = number == <real>j
        centre = select(wins, e.centre.data[at], centre)
        across = select(wins, e.across.data[at], across)
        down = select(wins, e.down.data[at], down)
        radius = select(wins, e.radius[at], radius)
    for j in range(r.planes):
        at = j * width + i
        lead = fabs(centre - e.centre.data[at]) - 1.001 * (
            fabs(across - e.across.data[at]) + fabs(down - e.down.data[at]) + radius + e.radius[at]
        )
        if not reads_bits(r):
            lead = select(number == <real>j, INFINITE, lead)
        least = select(is_nan(lead), lead, at_most(least, lead))
    return least


cdef void prove(const Readout* r, Enclosure* y, Lanes* room, Lanes* labels) noexcept nogil:
    """Each block's class, or UNDEFINED where none is proved."""
    cdef Size i, unit, width = y.centre.width
    cdef Tile shape = y.centre
    cdef Spread z
    shape.dim = 1
    shape.units = r.planes
    cdef Enclosure evidence = enclosure_at(shape, room)
    for i in range(width):
        labels[i] = 0  # stays finite only if every output does, all over the block
        for unit in range(y.centre.units):
            z = spread_at(y, y.centre.data, unit * width + i)
            labels[i] = labels[i] + size_of(&z)
    evidence.centre.data = <Lanes*>read_evidence(r, &y.centre, room)
    if r.kind == MODULUS_READOUT:
        enclose_lengths(y, &evidence)
    elif r.kind == NEAREST_READOUT:
        enclose_distances(r, y, &evidence)
    else:
        evidence.across.data = y.across.data
        evidence.down.data = y.down.data
        for i in range(r.planes * width):
            evidence.radius[i] = y.radius[i % plane_size(&y.centre)]
    cdef Lanes number
    for i in range(width):
        number = winner(r, evidence.centre.data + i, width)
        labels[i] = select(
            (labels[i] < INFINITE) & (least_lead(r, &evidence, i, number) > 0),
            number, <real>UNDEFINED
        )
    name_owners(r, labels, width)
