# A convolution's filters at Winograd's points, and their gradient from those.
#
# Uses:
#   operations/cells: Operand
#   operations/winograd: FILTER_TO_POINTS MOST_POINTS POINTS_TO_FILTER tap_at transform_cell

cdef void filters_to_points(
    const real* filters, Size plane, int dim, Size channels, int points, Lanes* out
) noexcept nogil:
    """A vector of channels of one output, as [component][point]."""
    cdef int c, k, lane, taps = taps_of(points)
    fill(out, dim * points, 0)
    for c in range(dim):
        for lane in range(channels):
            for k in range(taps):
                (<real*>(out + tap_at(k, points)))[lane] = filters[lane * taps + k]
        transform_cell(FILTER_TO_POINTS, out, points)
        out += points
        filters += plane


cdef void points_to_filters(
    Operand sums, Operand filters, int dim, Size channels, int points
) noexcept nogil:
    cdef Lanes z[MOST_POINTS]
    cdef Size channel, i, at
    cdef int c, k, taps = taps_of(points)
    for c in range(dim):
        for channel in range(channels):
            for i in range(sums.length):
                at = c * sums.plane + channel * sums.length + i
                for k in range(points):
                    z[k] = sums.data[k * sums.point_step + at]
                transform_cell(POINTS_TO_FILTER, z, points)
                for k in range(taps):
                    at = c * filters.plane + (channel * taps + k) * sums.length + i
                    filters.data[at] = z[tap_at(k, points)]
