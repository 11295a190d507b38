# Training data, and the order in which it is visited.
#
# Uses:
#   networks/model: Model output_form
#   networks/passes: load_units read_values
#   operations/operation: Span

cdef enum:
    TILE_SAMPLES = 64  # at most, in training


cdef struct Data:
    # `count` samples: those that `chosen` lists, or those from `first` on in one fixed shuffle of
    # all (in order, with no key).
    Size first
    Size count
    Size total
    uint64_t key
    const int64_t* chosen
    Stack x
    Stack targets
    View classes  # in place of those: their numbers, as unsigned integers
    bint has_classes
    const real* weights  # with mean 1, optional
    Size heaviest  # a sample whose weight is not 0
    real per_target_unit  # errors are measured in the targets' spread


cdef class Samples:
    """x and y hold the samples and the targets of a model, or y is (n, 1, 1) class numbers.

    `part` is a range in the shuffle that `key` picks, or an array of indices.
    """

    cdef Data data
    cdef Model model
    cdef object sources

    def __init__(
        self, Model model not None, *, cnp.ndarray x, cnp.ndarray y, cnp.ndarray weights, part,
        uint64_t key, double target_unit
    ):
        self.model, self.sources = model, (x, y, weights, part)
        read_values(&self.data.x, x, model.net.graph.forms[0])
        if isinstance(part, range):
            self.data.first = part.start
        else:
            self.data.chosen = <const int64_t*>data_or_null(part)
        self.data.count = len(part)
        self.data.total = self.data.x.count
        self.data.key = key
        self.data.has_classes = cnp.PyArray_ISUNSIGNED(y)
        if self.data.has_classes:
            self.data.classes = matrix_view(y)
        else:
            read_values(&self.data.targets, y, output_form(&model.net))
        self.data.weights = <const real*>data_or_null(weights)
        self.data.heaviest = 0 if weights is None else weights.argmax()
        self.data.per_target_unit = 1 / target_unit

    @property
    def count(self):
        return self.data.count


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


cdef void load_inputs(
    const Data* data, const int64_t* order, Size count, const Tile* x, Span units
) noexcept nogil:
    """A lane that does not count repeats a sample that does, so it cannot overflow alone."""
    cdef int64_t read[TILE_SAMPLES]
    cdef Size i
    for i in range(x.width * WIDTH):
        read[i] = order[min(i, count - 1)]
        if data.weights and data.weights[read[i]] == 0:
            read[i] = data.heaviest
    load_units(&data.x, 0, x.width * WIDTH, read, x, units)


cdef void mark_counted(
    const Data* data, const int64_t* order, Size count, Lanes* out
) noexcept nogil:
    cdef Size i
    fill(out, ceil_div(count, WIDTH), 0)
    for i in range(count):
        (<real*>out)[i] = not data.weights or data.weights[order[i]] != 0
