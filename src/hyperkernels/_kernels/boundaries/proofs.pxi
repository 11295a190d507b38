# From a block's enclosure at the outputs to the class that provably wins all of it.
# A readout with no case here proves nothing. docs/proofs.md derives each bound.

cdef inline Lanes dot_parts(const Lanes* a, const Lanes* b, int dim, Size plane) noexcept nogil:
    cdef Lanes total = 0
    cdef int c
    for c in range(dim):
        total = fma(a[c * plane], b[c * plane], total)
    return total


cdef void enclose_lengths(Enclosure* y, Enclosure* evidence) noexcept nogil:
    """A length leaves its tangent by reach min(reach / 2 length, 2) at most."""
    cdef real rounding = 4 * (y.centre.dim + 4) * EPSILON  # two lengths, and two slopes along one
    cdef Size i, n = plane_size(&y.centre)
    cdef Spread z
    cdef Lanes size, length
    for i in range(n):
        z = spread_at(y, y.centre.data, i)
        size = size_of(&z)
        length = to_axis(y.centre.data + i, z.dim, n)
        evidence.across.data[i] = dot_parts(z.centre, z.across, z.dim, n)
        evidence.down.data[i] = dot_parts(z.centre, z.down, z.dim, n)
        evidence.radius[i] = fma(rounding, size, z.radius) + z.reach * (
            lesser_bound(0.5 * z.reach / length, 2)
        )


cdef inline Lanes part_of_codes(Codes codes, Lanes numbers, Size k) noexcept nogil:
    cdef real parts[WIDTH]
    cdef int lane
    for lane in range(WIDTH):
        parts[lane] = codes.parts[<Size>(<real*>&numbers)[lane] * codes.size + k]
    return load(parts)


cdef void enclose_leads(
    Codes codes, const Enclosure* y, Size i, Lanes number, Enclosure* evidence
) noexcept nogil:
    """Each code c's lead over the winner m is (c - m)·((y - c) + (y - m)), which is affine in y."""
    cdef Size j, k, at, width = y.centre.width
    cdef real rounding = 2 * (codes.size + 8) * EPSILON  # for the centre, a pixel and directions
    cdef Lanes own, part, gap, distance = 0
    cdef Lanes radius = scaled_length(y.radius + i, y.centre.units, width, 1) + length_floor()
    radius = radius * (1 + rounding)
    cdef Lanes reach = radius + scaled_length(y.across.data + i, codes.size, width, 1)
    reach = reach + scaled_length(y.down.data + i, codes.size, width, 1)
    for j in range(4 * codes.classes):  # all four parts of the enclosure
        evidence.centre.data[j * width + i] = 0
    for k in range(codes.size):
        own = part_of_codes(codes, number, k)
        part = y.centre.data[k * width + i]
        distance = fma(part - own, part - own, distance)
        for j in range(codes.classes):
            at = j * width + i
            gap = codes.parts[j * codes.size + k] - own
            evidence.centre.data[at] = fma(
                gap, (part - codes.parts[j * codes.size + k]) + (part - own),
                evidence.centre.data[at]
            )
            evidence.across.data[at] = fma(
                2 * gap, y.across.data[k * width + i], evidence.across.data[at]
            )
            evidence.down.data[at] = fma(
                2 * gap, y.down.data[k * width + i], evidence.down.data[at]
            )
            evidence.radius[at] = fma(gap, gap, evidence.radius[at])
    for j in range(codes.classes):
        gap = sqrt(evidence.radius[j * width + i]) * (1 + rounding) + length_floor()
        evidence.radius[j * width + i] = gap * fma(
            rounding, within_range(fma(2, sqrt(distance) + reach, gap)), 2 * radius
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
        lead = fabs(e.centre.data[at]) if reads_bits(r) else centre - e.centre.data[at]
        lead = lead - SUM_MARGIN * (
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
    evidence.centre.data = <Lanes*>read_evidence(r, &y.centre, room, FOR_ORDER)
    if r.kind == MODULUS_READOUT:
        enclose_lengths(y, &evidence)
    elif r.kind in (REAL_READOUT, SIGN_READOUT, QUADRANT_READOUT):
        evidence.across.data = y.across.data
        evidence.down.data = y.down.data
        for i in range(r.planes * width):
            evidence.radius[i] = y.radius[i % plane_size(&y.centre)]
    elif r.kind != NEAREST_READOUT:
        fill(labels, width, <real>UNDEFINED)
        return
    cdef Lanes number
    for i in range(width):
        number = winner(r, evidence.centre.data + i, width)
        if r.kind == NEAREST_READOUT:
            enclose_leads(codes_of(r, &y.centre), y, i, number, &evidence)
        labels[i] = select(
            (labels[i] < INFINITE) & (least_lead(r, &evidence, i, number) > 0),
            number, <real>UNDEFINED
        )
    name_owners(r, labels, width)


def enclose(Model model, cnp.ndarray given, cnp.ndarray out, cnp.ndarray labels=None):
    """Carry (blocks, 3 dim + 1, units) models of the first input to the outputs, for tests.

    The middle axis holds the components of the centre, `across` and `down`, then the radius.
    `labels`, (blocks, 1, 1) reals, receives the class that is proved for each block, or -1.
    """
    cdef Arena arena = Arena()
    cdef const Net* net = &model.net
    cdef Size count = cnp.PyArray_DIM(given, 0), width = ceil_div(count, WIDTH)
    cdef Lanes* scratch = arena.vectors(enclosing_size(net, width))
    cdef Enclosure e = enclosure_at(input_tile(net, NULL, count), scratch)
    cdef Tile proved = row_tile(arena.vectors(width), 1, count)
    e.centre.dim = 3 * net.dim + 1
    load_samples(matrix_view(given.swapaxes(1, 2)), 0, count, NULL, &e.centre)
    e.centre.dim = net.dim
    e = enclose_layers(net, gains_of(net, arena), e, scratch)
    e.centre.dim = 3 * net.dim + 1
    store_samples(matrix_view(out.swapaxes(1, 2)), 0, count, &e.centre)
    e.centre.dim = net.dim
    if labels is not None:
        prove(&net.readout, &e, scratch + 2 * enclosure_size(net, width), proved.data)
        store_samples(matrix_view(labels), 0, count, &proved)
