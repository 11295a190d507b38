# From a block's enclosure at the outputs to that of the evidence that its readout compares.
# A readout with no case here proves nothing. docs/proofs.md derives each bound.
#
# Uses:
#   activations/margins: SUM_MARGIN length_floor lesser_bound within_range
#   networks/distances: Codes FOR_ORDER
#   networks/readouts: MODULUS_READOUT NEAREST_READOUT QUADRANT_READOUT REAL_READOUT Readout
#     SIGN_READOUT UNDEFINED codes_of reads_bits winner
#   operations/enclosures: Enclosure direction enclosure_tiles merge_radii radius_size reach_of
#     size_of widen_to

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
        widen_to(
            evidence, i, SUM_MARGIN * y.radius[i],
            fma(rounding, size, reach * lesser_bound(0.5 * reach / length, 2))
        )


cdef void enclose_components(const Enclosure* y, Enclosure* evidence) noexcept nogil:
    """The first planes of the outputs, as they stand."""
    cdef Size d, i, size = tile_size(&evidence.centre), radii = radius_size(y)
    for d in range(y.directions):
        copy(direction(evidence, d), direction(y, d), size)
    for i in range(size):
        widen_to(evidence, i, y.radius[i if i < radii else i % radii], 0)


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


cdef inline void read_plane(const Enclosure* e, Size i, Lanes plane, Lanes* out) noexcept nogil:
    """The centre, directions and radius in each lane's own plane, or 0 if that is UNDEFINED."""
    cdef Size j, t, size = tile_size(&e.centre), tiles = enclosure_tiles(e.directions)
    cdef Mask is_read
    fill(out, tiles, 0)
    for j in range(e.centre.units):
        is_read = plane == <real>j
        for t in range(tiles):
            out[t] = select(is_read, e.centre.data[t * size + j * e.centre.width + i], out[t])


cdef inline void read_own(
    const Readout* r, const Enclosure* e, Size i, Lanes number, Lanes* own
) noexcept nogil:
    """The winner's, which are 0 for the lead of a bit."""
    read_plane(e, i, splat(UNDEFINED) if reads_bits(r) else number, own)


cdef inline Lanes linear_lead(
    const Readout* r, const Enclosure* e, Size at, const Lanes* own
) noexcept nogil:
    """The winner's least lead over one rival on the block, if neither had a radius."""
    cdef Size d, size = tile_size(&e.centre)
    cdef Lanes loss = 0
    for d in range(1, 1 + e.directions):
        loss = loss + fabs(own[d] - e.centre.data[d * size + at])
    return fnma(
        SUM_MARGIN, loss, fabs(e.centre.data[at]) if reads_bits(r) else own[0] - e.centre.data[at]
    )


cdef struct ProofRoom:
    # It follows the evidence's enclosure. Each has a row of vectors, unless it says otherwise.
    Lanes* own  # the winner's enclosure and a rival's, for one vector
    Lanes* added  # for each plane
    Lanes* urgency  # for each plane
    Lanes* sizes
    Lanes* rivals
    Lanes* signs
    Lanes* totals
    Lanes* savings


cdef inline ProofRoom room_after(const Enclosure* evidence) noexcept nogil:
    cdef Size width = evidence.centre.width, size = tile_size(&evidence.centre)
    cdef ProofRoom room
    room.own = evidence.radius + size
    room.added = room.own + 2 * enclosure_tiles(evidence.directions) * width
    room.urgency = room.added + size
    room.sizes = room.urgency + size
    room.rivals = room.sizes + width
    room.signs = room.rivals + width
    room.totals = room.signs + width
    room.savings = room.totals + width
    return room


cdef inline Size proof_planes(const Readout* r, Size directions) noexcept nogil:
    return enclosure_tiles(directions) * (r.planes + 2) + 2 * r.planes + 5


cdef Enclosure enclose_evidence(
    const Readout* r, Enclosure* y, Lanes* room, Lanes* numbers
) noexcept nogil:
    """Where `numbers` is UNDEFINED, it gets the winner at the centre. Codes' leads are over it.

    The `sizes` in the room after it stay finite only if every output does, all over the block.
    """
    cdef Size i, unit, width = y.centre.width
    cdef Enclosure evidence = enclosure_at(Tile(room, 1, r.planes, width), y.directions, False)
    cdef bint reads_components = r.kind in (REAL_READOUT, SIGN_READOUT, QUADRANT_READOUT)
    cdef const Lanes* centre = read_evidence(r, &y.centre, room, FOR_ORDER)
    cdef Lanes* sizes = room_after(&evidence).sizes
    evidence.added = room_after(&evidence).added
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
