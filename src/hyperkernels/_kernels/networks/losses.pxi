# The two losses of a tile, with their gradients.
#
# Uses:
#   networks/passes: load_samples
#   networks/readouts: Readout pull_evidence read_evidence reads_bits soften write_scores
#   networks/samples: Data class_at

cdef Lanes squared_error(const Tile* y, const Lanes* weights, real scale, Tile* g) noexcept nogil:
    """g holds the targets, and receives the gradient. A NaN target does not count."""
    cdef Size i, k, width = y.width
    cdef Lanes total = 0, weight, target, gap, error
    for i in range(width):
        weight = weights[i] * (1.0 / y.units)
        error = 0
        for k in range(y.dim * y.units):
            target = g.data[k * width + i]
            gap = select((weight == 0) | is_nan(target), 0, y.data[k * width + i] - target) * scale
            error = fma(gap, gap, error)
            g.data[k * width + i] = (weight + weight) * gap * scale
        total = fma(weight, error, total)
    return total


cdef Lanes cross_entropy(
    const Readout* r, const Tile* y, const Lanes* classes, const Lanes* weights,
    Tile* g, Lanes* room
) noexcept nogil:
    """`room` takes the evidence, the scores, and the scores of each sample's own class."""
    cdef Size i, j, bit, width = y.width, count = score_count(r)
    cdef Lanes* scores = room + r.planes * width
    cdef Lanes* own = scores + count * width
    cdef Lanes total = 0, loss, top, own_top
    cdef Mask is_own
    write_scores(r, read_evidence(r, y, room), width, scores)
    for i in range(width):
        own_top = 0
        for j in range(count):
            is_own = classes[i] == <real>(r.owners[j] if r.owners else j)
            own_top = select(is_own, scores[j * width + i], own_top)
            own[j] = select(is_own, 1, 0)
            if r.owners:
                own[j] = select(is_own, scores[j * width + i], -INFINITE)
        loss = soften(scores + i, count, width, &top)
        if r.owners:  # quadrants that share a class pool their probability
            loss = loss / soften(own, count, 1, &own_top)
        total = total + select(weights[i] == 0, 0, weights[i] * ((top - own_top) + log(loss)))
        for j in range(count):
            scores[j * width + i] = weights[i] * (scores[j * width + i] - own[j])
    if reads_bits(r):
        fill(room, r.planes * width, 0)
        for bit in range(r.planes):
            for j in range(count):
                if j >> bit & 1:
                    for i in range(width):
                        room[bit * width + i] = room[bit * width + i] + scores[j * width + i]
    pull_evidence(r, y, room if reads_bits(r) else scores, g.data)
    return total


cdef inline Size loss_size(const Readout* r, Size width) noexcept nogil:
    return (2 + r.planes + score_count(r)) * width + score_count(r)


cdef double tile_loss(
    const Readout* r, const Data* data, const int64_t* order, Size count, real share,
    const Tile* y, Tile* g, Lanes* room
) noexcept nogil:
    """The loss of the samples in `order`, each counting for `share`, and its gradient g."""
    cdef Lanes* weights = room
    cdef Lanes* classes = room + y.width
    cdef Size i
    fill(room, 2 * y.width, 0)
    for i in range(count):
        (<real*>weights)[i] = share * data.weights[order[i]] if data.weights else share
    if not data.has_classes:
        load_samples(&data.targets, 0, count, order, g)
        return lane_sum(squared_error(y, weights, data.per_target_unit, g))
    for i in range(count):
        (<real*>classes)[i] = class_at(data.classes, order[i])
    return lane_sum(cross_entropy(r, y, classes, weights, g, room + 2 * y.width))
