# Lengths and directions of vectors whose components are a plane apart, at any scale.
#
# Uses:
#   base/lanes: LARGEST leading_power unit_scale

cdef inline Lanes largest_part(const Lanes* z, int parts, Size plane) noexcept nogil:
    cdef Lanes size = fabs(z[0])
    cdef int c
    for c in range(1, parts):
        size = at_least(size, fabs(z[c * plane]))
    return size


cdef inline Lanes scaled_length(const Lanes* z, int parts, Size plane, Lanes scale) noexcept nogil:
    cdef Lanes total = 0, x
    cdef int c
    for c in range(parts):
        x = z[c * plane] * scale
        total = fma(x, x, total)
    return sqrt(total)


cdef inline Lanes length_of(const Lanes* z, int parts, Size plane) noexcept nogil:
    cdef Lanes size = at_most(largest_part(z, parts, plane), LARGEST)
    return scaled_length(z, parts, plane, unit_scale(size)) * 0.5 * leading_power(size)


cdef inline Lanes to_axis(Lanes* z, int parts, Size plane) noexcept nogil:
    """Replace a vector by its direction, or 0, and return its length."""
    cdef Lanes size = largest_part(z, parts, plane), scale = unit_scale(size)
    cdef Lanes length = scaled_length(z, parts, plane, scale)
    cdef Lanes inverse = select(length == 0, 0, 1 / length)
    cdef int c
    if parts == 1:
        z[0] = select(size > 0, copysign(1, z[0]), z[0])
        return size
    for c in range(parts):
        z[c * plane] = z[c * plane] * scale * inverse
    return length * 0.5 * leading_power(size)
