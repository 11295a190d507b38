# How much a layer's weights stretch a radius, and the rounding that their product adds.

cdef extern from *:
    # A gain is at least its weight's magnitude over this, so L's own rounding is small beside it.
    const real MOST_CANCELLATION "real(16)"
    # Each rounding costs ε / 2 of the centre, of a pixel, and of two directions whose lengths add
    # up to √2 reaches: in all, (1 + √2) / 2 ε of the greatest length.
    const real PRODUCT_ROUNDING "(real(1.25) * Limits::epsilon())"

cdef enum:
    GAIN_CYCLES = 10000000  # between two checks for Ctrl-C


cdef struct Gains:
    Lanes* weights  # [unit][inputs]
    real* bias_rounding
    real rounding  # per unit of an input's size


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


cdef int measure_gains(Gains* gains, Arena arena, const Layer* layer) except -1:
    cdef const Scheme* s = layer.scheme
    cdef Size i, start, plane = layer.units * layer.row_size, terms = most_terms(s)
    cdef Size step = 1 + GAIN_CYCLES // (s.dim * s.dim * s.dim + 8 * term_count(s) + 40)
    cdef Lanes* matrix = arena.vectors(s.dim * (s.dim + 1))
    cdef Lanes magnitude, gain, worst = 1
    # An input is rounded as it is mixed, multiplied, summed, scaled and added to its component.
    cdef real roundings = s.dim + layer.inputs + 2 + terms, most = 0
    # This covers their compounding, the sum of the radii, and the rounding of L.
    cdef real margin = SUM_MARGIN * math.exp((roundings + MOST_CANCELLATION * terms) * EPSILON)
    cdef int c
    gains.weights = arena.vectors(plane)
    gains.bias_rounding = <real*>arena.allocate(layer.units, sizeof(real))
    for start in range(0, plane, step):
        with nogil:
            for i in range(start, min(start + step, plane)):
                gain = weight_gain(s, layer.weights + i, plane, matrix, &magnitude)
                worst = at_least(worst, magnitude / gain)
                gains.weights[i] = gain * margin
        PyErr_CheckSignals()
    for i in range(WIDTH):
        most = max(most, (<real*>&worst)[i])
    gains.rounding = PRODUCT_ROUNDING * roundings * most
    for i in range(layer.units):
        gains.bias_rounding[i] = SMALLEST * layer.inputs * term_count(s)  # for underflow
        for c in range(layer.dim):
            gains.bias_rounding[i] += margin * terms * EPSILON * math.fabs(
                layer.bias[c * layer.units + i]
            )
    return 0


cdef Gains* gains_of(const Net* net, Arena arena) except NULL:
    cdef Gains* gains = <Gains*>arena.zeroed(net.depth, sizeof(Gains))
    cdef int index
    for index in range(net.depth):
        if net.layers[index].inputs:
            measure_gains(&gains[index], arena, &net.layers[index])
    return gains
