# Training data, the order in which it is visited, and the two losses with their gradients.

from libc.stdint cimport uint64_t


cdef struct Data:
    # `count` samples: those that `chosen` lists, or those from `first` on in one fixed shuffle of
    # all (in order, with no key).
    Size first
    Size count
    Size total
    uint64_t key
    const int64_t* chosen
    View x
    View targets  # or, for classes, their numbers as unsigned integers
    bint has_classes
    const real* weights  # with mean 1, optional
    Size heaviest  # a sample whose weight is not 0
    const real* x_units  # optional: centres as [component][unit], then a factor for each unit
    const real* target_units


cdef class Samples:
    """x is (n, inputs, dim); y is (n, outputs, dim) targets or (n, 1, 1) class numbers.

    `part` is a range in the shuffle that `key` picks, or an array of indices.
    """

    cdef Data data
    cdef object sources

    def __init__(
        self, cnp.ndarray x, cnp.ndarray y, cnp.ndarray weights, part, uint64_t key,
        cnp.ndarray x_units=None, cnp.ndarray target_units=None
    ):
        self.sources = (x, y, weights, part, x_units, target_units)
        if isinstance(part, range):
            self.data.first = part.start
        else:
            self.data.chosen = <const int64_t*>data_or_null(part)
        self.data.count = len(part)
        self.data.total = cnp.PyArray_DIM(x, 0)
        self.data.key = key
        self.data.x = matrix_view(x)
        self.data.targets = matrix_view(y)
        self.data.has_classes = cnp.PyArray_ISUNSIGNED(y)
        self.data.weights = <const real*>data_or_null(weights)
        self.data.heaviest = 0 if weights is None else weights.argmax()
        self.data.x_units = <const real*>data_or_null(x_units)
        self.data.target_units = <const real*>data_or_null(target_units)


cdef void standardize(const real* units, Tile* z) noexcept nogil:
    cdef Size k, i, count = z.dim * z.units
    cdef Lanes centre, factor
    if not units:
        return
    for k in range(count):
        centre, factor = units[k], units[count + k % z.units]
        for i in range(k * z.width, (k + 1) * z.width):
            z.data[i] = (z.data[i] - centre) * factor


cdef void load_inputs(const Data* data, const int64_t* order, Size count, Tile* x) noexcept nogil:
    """A lane that does not count repeats a sample that does, so it cannot overflow alone."""
    cdef int64_t read[64]
    cdef Size i
    for i in range(x.width * WIDTH):
        read[i] = order[min(i, count - 1)]
        if data.weights and data.weights[read[i]] == 0:
            read[i] = data.heaviest
    load_samples(data.x, 0, x.width * WIDTH, read, x)
    standardize(data.x_units, x)


cdef inline uint64_t scrambled(uint64_t x) noexcept nogil:
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef void permute(int64_t* order, Size n, Size count, uint64_t key) noexcept nogil:
    """Apply a keyed permutation of range(count): a Feistel network, which needs no table."""
    cdef int bits = 2, low_bits, turn
    cdef uint64_t x, low, high, low_mask, high_mask
    cdef Size i
    while (<Size>1) << bits < count:
        bits += 1
    low_bits = bits // 2
    low_mask = (1ULL << low_bits) - 1
    high_mask = (1ULL << (bits - low_bits)) - 1
    for i in range(n if key else 0):
        x = order[i]
        while True:  # follow the cycle until it is back in range
            low = x & low_mask
            high = x >> low_bits
            for turn in range(2):
                high ^= scrambled(key + 4 * low + 2 * turn) & high_mask
                low ^= scrambled(key + 4 * high + 2 * turn + 1) & low_mask
            x = high << low_bits | low
            if x < <uint64_t>count:
                break
        order[i] = x


cdef inline void pick_samples(
    const Data* data, Size start, Size n, uint64_t key, int64_t* order
) noexcept nogil:
    cdef Size i
    for i in range(n):
        order[i] = start + i
    permute(order, n, data.count, key)
    for i in range(n):
        order[i] = data.chosen[order[i]] if data.chosen else order[i] + data.first
    permute(order, n, data.total, data.key)


cdef inline real class_at(View labels, Size index) noexcept nogil:
    cdef const char* label = moved(labels, index, 0).data
    if labels.itemsize == 1:
        return (<const uint8_t*>label)[0]
    return (<const uint16_t*>label)[0] if labels.itemsize == 2 else (<const uint32_t*>label)[0]


cdef Lanes squared_error(const Tile* y, const Lanes* weights, Tile* g) noexcept nogil:
    """g holds the targets, and receives the gradient."""
    cdef Size i, k, width = y.width
    cdef Lanes total = 0, weight, gap, error
    for i in range(width):
        weight = weights[i] * (1.0 / y.units)
        error = 0
        for k in range(y.dim * y.units):
            gap = select(weight == 0, 0, y.data[k * width + i] - g.data[k * width + i])
            error = fma(gap, gap, error)
            g.data[k * width + i] = (weight + weight) * gap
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
                for i in range(width if j >> bit & 1 else 0):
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
        load_samples(data.targets, 0, count, order, g)
        standardize(data.target_units, g)
        return lane_sum(squared_error(y, weights, g))
    for i in range(count):
        (<real*>classes)[i] = class_at(data.targets, order[i])
    return lane_sum(cross_entropy(r, y, classes, weights, g, room + 2 * y.width))
