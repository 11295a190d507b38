# Enclosures that give each large radius a direction of its own, after every operation that bends.
#
# A radius only ever grows, but directions of opposite sign cancel in later products. Each lane
# takes the next free direction for its own next radius, so lanes need not bend in the same units.
#
# Uses:
#   activations/margins: length_floor
#   boundaries/bounds: Blocks note_given_errors piece_of step_enclosure
#   networks/plan: Graph
#   operations/enclosures: Enclosure direction part_reach
#   operations/operation: Operation

cdef extern from *:
    # A radius stays one if it is below these shares of the value's largest radius or centre.
    const real LEAST_RADIUS_SHARE "real(1e-3)"
    const real LEAST_CENTRE_SHARE "real(1e-8)"
    # Where errors are weighed in the end, a radius only widens the reaches on the way. It then
    # stays one below these shares of its own unit's reach, or of the value's mean reach.
    const real LEAST_OWN_SHARE "real(0.01)"
    const real LEAST_MEAN_SHARE "real(1e-3)"


cdef void write_least_radii(const Enclosure* e, Size i, bint weighs, Lanes* least) noexcept nogil:
    """For each component of one vector of blocks, the least that is worth a direction."""
    cdef Size k, width = e.centre.width, count = e.centre.dim * e.centre.units
    cdef Lanes total = 0, floor = at_least(
        LEAST_RADIUS_SHARE * largest_part(e.radius + i, count, width),
        LEAST_CENTRE_SHARE * largest_part(e.centre.data + i, count, width)
    )
    for k in range(count):
        least[k] = part_reach(e, k * width + i) if weighs else splat(0)
        total = total + least[k]
    floor = at_least(floor, total * (LEAST_MEAN_SHARE / count))
    for k in range(count):
        least[k] = at_least(LEAST_OWN_SHARE * least[k], floor)


cdef void add_directions(Blocks* blocks, Size value, Lanes* least) noexcept nogil:
    """As many as its lanes need, or as there is room for."""
    cdef Enclosure e = enclosure_in(blocks, value)
    cdef Size i, k, at, width = e.centre.width, size = tile_size(&e.centre), count
    cdef real* radii = <real*>e.radius
    cdef Size most = blocks.bounder.directions
    cdef int lane
    for i in range(width):
        write_least_radii(&e, i, blocks.bounder.added != NULL, least)
        for lane in range(WIDTH):
            count = e.directions
            for k in range(size // width):
                at = (k * width + i) * WIDTH + lane
                if (<real*>(least + k))[lane] < radii[at] < INFINITE and count < most:
                    if count == blocks.directions:
                        fill(direction(&e, count), size, 0)
                        blocks.directions += 1
                    (<real*>direction(&e, count))[at] = radii[at]
                    radii[at] = 0
                    count += 1


cdef void add_blame(const Enclosure* e, Size inputs, Lanes* blame) noexcept nogil:
    """Each input direction's part in the radii, by its part in each unit's reach."""
    cdef Size i, k, d, at, width = e.centre.width
    cdef Lanes total, share
    for k in range(e.centre.dim * e.centre.units):
        for i in range(width):
            at = k * width + i
            total = e.radius[at] + part_reach(e, at) + length_floor()
            share = e.radius[at] / total
            for d in range(inputs):
                blame[d * width + i] = fma(share, fabs(direction(e, d)[at]), blame[d * width + i])


cdef Enclosure run_zonotope(Blocks* blocks, Size* counts, Lanes* blame) noexcept nogil:
    """By component. `counts` is room for each value's directions, and `blame` is optional."""
    cdef const Graph* g = &blocks.bounder.model.net.graph
    cdef Size k, source, inputs = blocks.directions
    cdef Enclosure e
    cdef int j
    counts[0] = inputs
    note_given_errors(blocks)
    for k in range(g.count):
        for j in range((<Operation>g.operations[k]).source_count):
            source = (<Operation>g.operations[k]).sources[j]
            e = enclosure_in(blocks, source)
            fill(
                direction(&e, counts[source]),
                (e.directions - counts[source]) * tile_size(&e.centre), 0
            )
            counts[source] = e.directions
        step_enclosure(blocks, k)
        if not (<Operation>g.operations[k]).is_affine:
            e = enclosure_in(blocks, k + 1)
            if blame:
                add_blame(&e, inputs, blame)
            add_directions(blocks, k + 1, piece_of(blocks, blocks.bounder.least_radii))
        counts[k + 1] = blocks.directions
    return enclosure_in(blocks, g.count)
