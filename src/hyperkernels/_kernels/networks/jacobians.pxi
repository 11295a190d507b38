# The derivatives of one tile's outputs by every trained real, sample by sample.
#
# They go to a matrix with a row for each such real, and vectors of samples for each output real.
#
# Uses:
#   networks/parameters: Entry
#   networks/passes: Pass add_extra run_tangent step_backward
#   networks/plan: Graph is_empty
#   operations/operation: Element Operation Parameter Visit

cdef struct Derivatives:
    const Entry* entries
    Size entry_count
    Size count  # reals, in the order of the entries' (rows, columns, dim) arrays
    Lanes* variation  # room for one channel of any value
    Lanes* room  # as much again
    Size row_step  # of the matrix, in vectors


cdef inline Size reals_in(const Entry* entry) noexcept nogil:
    return entry.form.rows * entry.form.columns * entry.form.dim


cdef inline Element element_of(const Entry* entry, Size index) noexcept nogil:
    cdef const Parameter* p = entry.form
    cdef Size number = index // p.dim
    return Element(entry.index, number // p.columns, number % p.columns, index % p.dim)


cdef void derive_backwards(
    const Pass* p, const Derivatives* d, const bint* wanted, Lanes* out
) noexcept nogil:
    """For one combination of outputs, whose factors stand in their place for a gradient."""
    cdef const Graph* g = &p.model.net.graph
    cdef Size k, entry = d.entry_count, row = d.count
    cdef int j
    for k in range(g.count - 1, -1, -1):
        while entry and d.entries[entry - 1].operation == k:
            entry -= 1
            row -= reals_in(&d.entries[entry])
            meet_gradient(p, d, &d.entries[entry], out + row * d.row_step)
        if not entry:
            return
        if wanted[k + 1]:
            step_backward(p, k, wanted)
            for j in range((<Operation>g.operations[k]).source_count):
                if wanted[(<Operation>g.operations[k]).sources[j]]:
                    if not is_empty(p.plan.places[k + 1].extras[j]):
                        add_extra(p, k, j)


cdef void meet_gradient(
    const Pass* p, const Derivatives* d, const Entry* entry, Lanes* out
) noexcept nogil:
    """Each real's variation of its operation's result, times the gradient there."""
    cdef Visit v
    cdef void* op = begin_visit(p, entry.operation, &v)
    cdef Tile dy = change_in(p, entry.operation + 1)
    cdef Size index, channel, c, at, i, n = (<Operation>op).form.positions * dy.width
    cdef const Lanes* gradient
    cdef Lanes total
    for index in range(reals_in(entry)):
        channel = (<Operation>op).vary(&v, element_of(entry, index), d.variation, d.room)
        for i in range(dy.width):
            total = 0
            for c in range(dy.dim):
                gradient, at = dy.data + c * plane_size(&dy) + channel * n, i
                while at < n:
                    total = fma(gradient[at], d.variation[c * n + at], total)
                    at += dy.width
            out[index * d.row_step + i] = total


cdef Tile derive_forwards(
    const Pass* p, const Derivatives* d, const Entry* entry, Size index
) noexcept nogil:
    """Of all the outputs, by one real."""
    cdef const Graph* g = &p.model.net.graph
    cdef Size k, c, made = entry.operation + 1
    cdef Visit v
    cdef void* op = begin_visit(p, entry.operation, &v)
    cdef Size channel = (<Operation>op).vary(&v, element_of(entry, index), d.variation, d.room)
    cdef Size n = (<Operation>op).form.positions * v.y.width
    cdef Tile change
    for k in range(made + 1):
        if k == made or g.last_reader[k] >= made:
            change = change_in(p, k)
            fill(change.data, tile_size(&change), 0)
    for c in range(change.dim):
        copy(change.data + c * plane_size(&change) + channel * n, d.variation + c * n, n)
    return run_tangent(p, made)
