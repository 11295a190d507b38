# Radii that are carried forward add up the sizes of all paths, and so grow severalfold in each
# layer. But a lead's error is just the sum of the errors that each operation adds, each times the
# lead's gradient there. One backward pass finds those gradients, in which the paths cancel.
#
# Uses:
#   activations/margins: SUM_MARGIN length_floor
#   boundaries/bounds: Blocks Bounder adds_by_component piece_of
#   networks/passes: Pass change_in pull_through
#   networks/plan: Graph
#   operations/operation: Operation Visit

cdef inline void add_weighed(
    const Tile* gradient, int dim, const Lanes* errors, Lanes* totals
) noexcept nogil:
    """For errors of `dim` components each. The floor covers a gradient that has underflowed."""
    cdef Size i, at, width = gradient.width, n = tile_size(gradient) // dim
    cdef Lanes total, size
    for i in range(width):
        total, at = totals[i], i
        while at < n:
            size = fabs(gradient.data[at]) if dim == 1 else scaled_length(
                gradient.data + at, dim, n, 1
            )
            total = fma(size + length_floor(), errors[at], total)
            at += width
        totals[i] = total


cdef Tile output_gradient(const Blocks* blocks) noexcept nogil:
    cdef Pass tape = tape_of(blocks)
    return change_in(&tape, tape.model.net.graph.count)


cdef inline void choose_lines(
    const Pass* tape, Size value, const Lanes* errors, Lanes* savings
) noexcept nogil:
    cdef Visit v
    cdef void* op = see_values(tape, value - 1, &v)
    v.dy = change_in(tape, value)
    (<Operation>op).choose_lines(&v, errors + tile_size(&v.dy), savings)


cdef Tile weigh_errors(const Blocks* blocks, Lanes* totals, Lanes* savings) noexcept nogil:
    """After the enclosures, adds a bound on `output_gradient` times the outputs' errors.

    With room for `savings`, it bounds that only from above, and each kink takes the line that suits
    its gradient's sign. The notes then keep those lines. Returns the gradient at the input.
    """
    cdef const Bounder* b = blocks.bounder
    cdef const Graph* g = &b.model.net.graph
    cdef Pass tape = tape_of(blocks)
    cdef Size i, value, terms = 0, width = ceil_div(blocks.count, WIDTH)
    cdef const Lanes* errors
    cdef Tile gradient
    if savings:
        fill(savings, width, 0)
    for value in range(g.count, -1, -1):
        gradient, errors = change_in(&tape, value), piece_of(blocks, b.added[value])
        terms += gradient.dim * gradient.units
        if adds_by_component(b, value) or gradient.dim == 1:
            add_weighed(&gradient, 1, errors, totals)
        elif gradient.dim == 2:
            add_weighed(&gradient, 2, errors, totals)
        else:
            add_weighed(&gradient, gradient.dim, errors, totals)
        if value and savings:
            choose_lines(&tape, value, errors, savings)
        if value:
            pull_through(&tape, value - 1)
    cdef real margin = SUM_MARGIN * math.exp(terms * EPSILON)
    for i in range(width):
        totals[i] = fma(margin, totals[i], length_floor())
        if savings:
            totals[i] = fnma(1 / margin, savings[i], totals[i])
    return gradient
