# Which leads are worth a backward pass: in each block, those of the closest rivals in doubt.
#
# Uses:
#   activations/margins: SUM_MARGIN
#   boundaries/bounds: Blocks
#   boundaries/evidence: ProofRoom linear_lead read_own read_plane
#   boundaries/weighing: weigh_errors
#   networks/readouts: MODULUS_READOUT NEAREST_READOUT Readout UNDEFINED reads_bits
#   operations/enclosures: Enclosure

cdef enum:
    MOST_WEIGHINGS = 16
    BLOCKS_PER_DOUBT = 5  # a pass is made only if one block in this many gains by it


cdef inline bint can_weigh_leads(const Readout* r) noexcept nogil:
    return r.kind != NEAREST_READOUT


cdef void rank_rivals(const Readout* r, const Enclosure* e, const Lanes* numbers) noexcept nogil:
    """Radii become those of the winner's leads. A rival in doubt is as urgent as it is close."""
    cdef ProofRoom room = room_after(e)
    cdef Size i, j, at, width = e.centre.width
    cdef Lanes lead
    for i in range(width):
        read_own(r, e, i, numbers[i], room.own)
        for j in range(r.planes):
            at = j * width + i
            lead = linear_lead(r, e, at, room.own)
            e.radius[at] = SUM_MARGIN * (e.radius[at] + room.own[1 + e.directions])
            room.urgency[at] = select(lead > SUM_MARGIN * e.radius[at], -INFINITE, -lead)
            if not reads_bits(r):
                e.radius[at] = select(numbers[i] == <real>j, 0, e.radius[at])
                room.urgency[at] = select(numbers[i] == <real>j, -INFINITE, room.urgency[at])


cdef Size choose_rivals(const Enclosure* e) noexcept nogil:
    """Each block's most urgent one, or UNDEFINED. Returns how many blocks have one."""
    cdef ProofRoom room = room_after(e)
    cdef Size i, j, width = e.centre.width
    cdef Lanes most, count = 0
    for i in range(width):
        most = -INFINITE
        room.rivals[i] = <real>UNDEFINED
        for j in range(e.centre.units):
            room.rivals[i] = select(room.urgency[j * width + i] > most, <real>j, room.rivals[i])
            most = at_least(room.urgency[j * width + i], most)
        count = count + select(room.rivals[i] < 0, 0, 1)
    return <Size>lane_sum(count)


cdef inline Lanes widest_lead(
    const Readout* r, const Enclosure* e, Size i, Lanes number, Lanes rival
) noexcept nogil:
    """The winner's greatest lead over one rival on the block, if neither had a radius."""
    cdef Lanes* own = room_after(e).own
    cdef Lanes* other = own + enclosure_tiles(e.directions)
    cdef Lanes lead = 0
    cdef Size t
    read_own(r, e, i, number, own)
    read_plane(e, i, rival, other)
    for t in range(1 + e.directions):
        lead = lead + fabs(own[t] - other[t])
    return lead


cdef void seed_leads(
    const Blocks* blocks, const Readout* r, const Tile* axes, const Enclosure* e,
    const Lanes* numbers
) noexcept nogil:
    """The gradient of each block's sign times its rival's lead, and the readout's added errors.

    `axes` are those of lengths.
    """
    cdef ProofRoom room = room_after(e)
    cdef Tile seeds = output_gradient(blocks)
    cdef Size i, j, at, width = e.centre.width, n = plane_size(&seeds)
    cdef Lanes sign
    cdef int c
    fill(seeds.data, tile_size(&seeds), 0)
    fill(room.totals, width, 0)
    for j in range(r.planes):
        for i in range(width):
            at, sign = j * width + i, select(room.rivals[i] == <real>j, room.signs[i], 0)
            if not reads_bits(r):
                sign = sign - select(numbers[i] == <real>j, room.signs[i], 0)
            room.totals[i] = room.totals[i] + select(sign == 0, 0, e.added[at])
            seeds.data[at] = sign
            if r.kind == MODULUS_READOUT:
                for c in range(seeds.dim):
                    seeds.data[c * n + at] = sign * axes.data[c * n + at]


cdef void take_weighed_radii(
    const Readout* r, const Enclosure* e, const Lanes* numbers
) noexcept nogil:
    """Where the two still cannot be told apart anywhere, the other rivals no longer matter."""
    cdef ProofRoom room = room_after(e)
    cdef Size i, j, at, width = e.centre.width
    cdef Mask is_rival, is_hopeless
    for i in range(width):
        is_hopeless = room.totals[i] > widest_lead(r, e, i, numbers[i], room.rivals[i])
        for j in range(r.planes):
            at = j * width + i
            is_rival = room.rivals[i] == <real>j
            e.radius[at] = select(
                is_rival & (room.totals[i] < e.radius[at]), room.totals[i], e.radius[at]
            )
            room.urgency[at] = select(is_rival | is_hopeless, -INFINITE, room.urgency[at])


cdef void tighten_leads(
    const Blocks* blocks, const Readout* r, const Tile* axes, const Enclosure* e,
    const Lanes* numbers
) noexcept nogil:
    cdef int _
    rank_rivals(r, e, numbers)
    fill(room_after(e).signs, e.centre.width, 1)
    for _ in range(MOST_WEIGHINGS):
        if choose_rivals(e) * BLOCKS_PER_DOUBT <= blocks.count:
            return
        seed_leads(blocks, r, axes, e, numbers)
        weigh_errors(blocks, room_after(e).totals, NULL)
        take_weighed_radii(r, e, numbers)
