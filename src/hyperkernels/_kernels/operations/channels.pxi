# Affine maps and sums of one channel's components, over all its positions.
#
# Uses:
#   nothing beyond base/

cdef inline void map_channel(
    const Lanes* x, Lanes* y, Size plane, Size n, int dim, const double* matrix, bint transpose,
    const double* before, const double* after, bint adding
) noexcept nogil:
    """y = matrix (x - before) + after, for n vectors of each component."""
    cdef Lanes entries[16]  # up to four components, they stay in registers
    cdef Lanes starts[MAX_DIM]
    cdef Lanes ends[MAX_DIM]
    cdef Lanes z[MAX_DIM]
    cdef Lanes total
    cdef Size i
    cdef int a, b, at
    for a in range(dim):
        starts[a] = splat(before[a] if before else 0)
        ends[a] = splat(after[a] if after else 0)
        if dim <= 4:
            for b in range(dim):
                entries[a * dim + b] = splat(matrix[b * dim + a if transpose else a * dim + b])
    for i in range(n):
        for b in range(dim):
            z[b] = x[b * plane + i] - starts[b]
        for a in range(dim):
            total = y[a * plane + i] + ends[a] if adding else ends[a]
            for b in range(dim):
                at = b * dim + a if transpose else a * dim + b
                total = fma(entries[a * dim + b] if dim <= 4 else splat(matrix[at]), z[b], total)
            y[a * plane + i] = total


cdef void map_any_channel(
    const Lanes* x, Lanes* y, Size plane, Size n, int dim, const double* matrix, bint transpose,
    const double* before, const double* after, bint adding
) noexcept nogil:
    if dim == 2:
        map_channel(x, y, plane, n, 2, matrix, transpose, before, after, adding)
    elif dim == 4:
        map_channel(x, y, plane, n, 4, matrix, transpose, before, after, adding)
    else:
        map_channel(x, y, plane, n, dim, matrix, transpose, before, after, adding)


cdef double sum_products(
    const Lanes* a, real a_centre, const Lanes* b, real b_centre, Size positions, Size width,
    const Lanes* counted
) noexcept nogil:
    """Of (a - its centre)(b - its centre), or of the first alone, over the lanes that count."""
    cdef Lanes totals[CHAINS]
    cdef Size i, group, at, k, stop
    cdef double total = 0
    cdef Lanes term
    for i in range(width):
        fill(totals, CHAINS, 0)
        for group in range(ceil_div(positions, CHAINS)):
            stop = positions - group * CHAINS
            for k in range(CHAINS):
                if k < stop:
                    at = (group * CHAINS + k) * width + i
                    term = a[at] - a_centre
                    totals[k] = fma(term, b[at] - b_centre, totals[k]) if b else totals[k] + term
        for k in range(1, CHAINS):
            totals[0] = totals[0] + totals[k]
        total += lane_sum(select(counted[i] == 0, 0, totals[0]) if counted else totals[0])
    return total
