# From a block's enclosure at the outputs to the class that provably wins all of it.
# A readout with no case here proves nothing. docs/proofs.md derives each bound.
#
# Uses:
#   activations/margins: SUM_MARGIN length_floor lesser_bound within_range
#   boundaries/bounds: Bounder run_enclosure
#   networks/distances: Codes FOR_ORDER
#   networks/model: Model output_form
#   networks/passes: load_samples store_samples
#   networks/readouts: MODULUS_READOUT NEAREST_READOUT QUADRANT_READOUT REAL_READOUT Readout Rule
#     SIGN_READOUT UNDEFINED codes_of name_owners reads_bits winner
#   operations/enclosures: Enclosure direction enclosure_tiles merge_radii radius_size reach_of
#     size_of

cdef inline Lanes dot_parts(const Lanes* a, const Lanes* b, int dim, Size plane) noexcept nogil:
    cdef Lanes total = 0
    cdef int c
    for c in range(dim):
        total = fma(a[c * plane], b[c * plane], total)
    return total


cdef void enclose_lengths(Enclosure* y, Enclosure* evidence) noexcept nogil:
    """A length leaves its tangent by reach min(reach / 2 length, 2) at most."""
    cdef int dim = y.centre.dim
    cdef real rounding = 4 * (dim + 4) * EPSILON  # two lengths, and the slopes along one
    cdef Size i, d, n = plane_size(&y.centre)
    cdef Lanes size, reach, length
    for i in range(n):
        size, reach = size_of(y, i), reach_of(y, i)
        length = to_axis(y.centre.data + i, dim, n)
        for d in range(y.directions):
            direction(evidence, d)[i] = dot_parts(y.centre.data + i, direction(y, d) + i, dim, n)
        evidence.radius[i] = fma(rounding, size, y.radius[i]) + reach * (
            lesser_bound(0.5 * reach / length, 2)
        )


cdef void enclose_components(const Enclosure* y, Enclosure* evidence) noexcept nogil:
    """The first planes of the outputs, as they stand."""
    cdef Size d, i, size = tile_size(&evidence.centre), radii = radius_size(y)
    for d in range(y.directions):
        copy(direction(evidence, d), direction(y, d), size)
    for i in range(size):
        evidence.radius[i] = y.radius[i if i < radii else i % radii]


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
    cdef Size j, k, d, at, width = y.centre.width
    cdef real rounding = 2 * (codes.size + 8) * EPSILON  # for the centre, a pixel and directions
    cdef Lanes own, part, gap, distance = 0
    cdef Lanes radius = scaled_length(y.radius + i, y.centre.units, width, 1) + length_floor()
    radius = radius * (1 + rounding)
    cdef Lanes reach = radius
    for d in range(y.directions):
        reach = reach + scaled_length(direction(y, d) + i, codes.size, width, 1)
    for j in range(enclosure_tiles(y.directions) * codes.classes):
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
            for d in range(y.directions):
                direction(evidence, d)[at] = fma(
                    2 * gap, direction(y, d)[k * width + i], direction(evidence, d)[at]
                )
            evidence.radius[at] = fma(gap, gap, evidence.radius[at])
    for j in range(codes.classes):
        gap = sqrt(evidence.radius[j * width + i]) * (1 + rounding) + length_floor()
        evidence.radius[j * width + i] = gap * fma(
            rounding, within_range(fma(2, sqrt(distance) + reach, gap)), 2 * radius
        )


cdef inline void read_own(
    const Readout* r, const Enclosure* e, Size i, Lanes number, Lanes* own
) noexcept nogil:
    """One class's centre, directions and radius, which are 0 for the lead of a bit."""
    cdef Size j, t, size = tile_size(&e.centre), tiles = enclosure_tiles(e.directions)
    cdef Mask wins
    fill(own, tiles, 0)
    if not reads_bits(r):
        for j in range(r.planes):
            wins = number == <real>j
            for t in range(tiles):
                own[t] = select(wins, e.centre.data[t * size + j * e.centre.width + i], own[t])


cdef inline Lanes least_lead(
    const Readout* r, const Enclosure* e, Size i, Lanes number, Lanes* own
) noexcept nogil:
    """By how much the winner at the centre leads at the block's worst point; NaN if unknown."""
    cdef Size j, t, at, size = tile_size(&e.centre), last = enclosure_tiles(e.directions) - 1
    cdef const Lanes* tiles = e.centre.data
    cdef Lanes least = INFINITE, lead, loss
    read_own(r, e, i, number, own)
    for j in range(r.planes):
        at = j * e.centre.width + i
        loss = own[last] + e.radius[at]
        for t in range(1, last):
            loss = loss + fabs(own[t] - tiles[t * size + at])
        lead = (fabs(tiles[at]) if reads_bits(r) else own[0] - tiles[at]) - SUM_MARGIN * loss
        if not reads_bits(r):
            lead = select(number == <real>j, INFINITE, lead)
        least = select(is_nan(lead), lead, at_most(least, lead))
    return least


cdef inline Size proof_planes(const Readout* r, Size directions) noexcept nogil:
    """The room that `prove` needs: the evidence's enclosure, the winner's, and the sizes."""
    return enclosure_tiles(directions) * (r.planes + 1) + 1


cdef Enclosure enclose_evidence(
    const Readout* r, Enclosure* y, Lanes* room, Lanes* numbers, Lanes* sizes
) noexcept nogil:
    """Where `numbers` is UNDEFINED, it gets the winner at the centre. Codes' leads are over it.

    `sizes` stays finite only if every output does, all over the block.
    """
    cdef Size i, unit, width = y.centre.width
    cdef Enclosure evidence = enclosure_at(Tile(room, 1, r.planes, width), y.directions, False)
    cdef bint reads_components = r.kind in (REAL_READOUT, SIGN_READOUT, QUADRANT_READOUT)
    cdef const Lanes* centre = read_evidence(r, &y.centre, room, FOR_ORDER)
    if centre != room:
        copy(room, centre, r.planes * width)
    if y.by_component and not reads_components:
        merge_radii(y, y.radius)
    cdef Enclosure outputs = by_radius(y)
    for i in range(width):
        numbers[i] = select(numbers[i] < 0, winner(r, room + i, width), numbers[i])
        sizes[i] = 0
        for unit in range(outputs.centre.units):
            sizes[i] = sizes[i] + size_of(&outputs, unit * width + i)
    if reads_components:
        enclose_components(y, &evidence)
    elif r.kind == MODULUS_READOUT:
        enclose_lengths(y, &evidence)
    elif r.kind == NEAREST_READOUT:
        for i in range(width):
            enclose_leads(codes_of(r, &y.centre), y, i, numbers[i], &evidence)
    else:
        fill(sizes, width, INFINITE)
    return evidence


cdef Enclosure prove(const Readout* r, Enclosure* y, Lanes* room, Lanes* labels) noexcept nogil:
    """Each block's class, or UNDEFINED where none is proved. Returns the evidence's enclosure."""
    cdef Size i, j, width = y.centre.width
    cdef Lanes* sizes = room + (proof_planes(r, y.directions) - 1) * width
    fill(labels, width, <real>UNDEFINED)
    cdef Enclosure evidence = enclose_evidence(r, y, room, labels, sizes)
    cdef Lanes* own = evidence.radius + r.planes * width
    for i in range(width):
        for j in range(r.planes):
            evidence.radius[j * width + i] = select(
                sizes[i] < INFINITE, evidence.radius[j * width + i], INFINITE
            )
        labels[i] = select(
            (sizes[i] < INFINITE) & (least_lead(r, &evidence, i, labels[i], own) > 0),
            labels[i], <real>UNDEFINED
        )
    name_owners(r, labels, width)
    return evidence


def enclose(
    Model model, Rule rule, cnp.ndarray given, cnp.ndarray out, cnp.ndarray labels,
    Size directions, bint by_component
):
    """Carry (blocks, units, planes) enclosures of the input to the output, for tests.

    The planes are the components of the centre and of each direction, then the radius or radii.
    With a rule, (blocks, 1, 1) `labels` receives the class that is proved for each block, or -1.
    """
    cdef Arena arena = Arena()
    cdef Size count = cnp.PyArray_DIM(given, 0), width = ceil_div(count, WIDTH)
    cdef const Bounder* b = make_bounder(model.pack(arena), directions, by_component, arena)
    cdef Blocks blocks = Blocks(b, arena.vectors(b.size * width), width, count, 0, directions, 0)
    cdef Enclosure e = enclosure_in(&blocks, 0)
    cdef Tile planes = e.centre, proved = row_tile(arena.vectors(width), 1, count)
    cdef Readout r
    planes.dim = (e.radius + radius_size(&e) - planes.data) // plane_size(&planes)
    cdef Stack stack
    read_stack(&stack, given, planes.units, planes.dim)
    load_samples(&stack, 0, count, NULL, &planes)
    e = run_enclosure(&blocks)
    planes = Tile(e.centre.data, planes.dim, e.centre.units, width)
    read_stack(&stack, out, planes.units, planes.dim)
    store_samples(matrix_view(out), 0, count, &planes)
    if rule is not None:
        r = rule.for_outputs(output_form(&model.net))
        prove(&r, &e, arena.vectors(proof_planes(&r, directions) * width), proved.data)
        store_samples(matrix_view(labels), 0, count, &proved)
