# Winograd's F(2, 3) and F(2, 5): two outputs of a filter from one product more than it has taps,
#
#     y = A ((G w) ∘ (B x)).
#
# Each product is at a "point". Along both axes, a cell of 2 × 2 outputs takes 16 products in place
# of 36, or 36 in place of 100. As with any bilinear scheme, the transposes give both gradients.
# Each output reads only inputs in its own window, which larger cells would give up.
#
# Uses:
#   nothing beyond base/

cdef enum:
    CELL_SIDE = 2
    MOST_POINTS = 36


cdef enum Transform:
    INPUTS_TO_POINTS  # B
    POINTS_TO_INPUTS  # Bᵀ
    POINTS_TO_OUTPUTS  # A
    OUTPUTS_TO_POINTS  # Aᵀ
    FILTER_TO_POINTS  # G
    POINTS_TO_FILTER  # Gᵀ


cdef inline void transform_four(Transform t, Lanes* z, int step) noexcept nogil:
    """In place, on four values of which the shorter side uses the first."""
    cdef Lanes a = z[0], b = z[step], c = z[2 * step], d = z[3 * step], half
    if t == INPUTS_TO_POINTS:
        z[0] = a - c
        z[step] = b + c
        z[2 * step] = c - b
        z[3 * step] = d - b
    elif t == POINTS_TO_INPUTS:
        z[step] = (b - c) - d
        z[2 * step] = (b + c) - a
    elif t == POINTS_TO_OUTPUTS:
        z[0] = (a + b) + c
        z[step] = (b - c) + d
    elif t == OUTPUTS_TO_POINTS:
        z[step] = a + b
        z[2 * step] = a - b
        z[3 * step] = b
    elif t == FILTER_TO_POINTS:
        half = 0.5 * a + 0.5 * c
        z[step] = fma(0.5, b, half)
        z[2 * step] = fnma(0.5, b, half)
        z[3 * step] = c
    else:
        half = 0.5 * (b + c)
        z[0] = a + half
        z[step] = 0.5 * (b - c)
        z[2 * step] = half + d


cdef inline void transform_six(Transform t, Lanes* z, int step) noexcept nogil:
    """At 0, ±a, ±b and ∞. A row of B is x (x² - a²)(x² - b²) without the point's own factor, and a
    row of G is the point's powers over that polynomial's value there.
    """
    cdef real a = 0.75, b = 1.5  # exact in binary, and near enough to 1 that no power is large
    cdef real aa = a * a, bb = b * b, over_0 = 1 / (aa * bb)
    cdef real over_a = 1 / (2 * aa * (aa - bb)), over_b = 1 / (2 * bb * (bb - aa))
    cdef Lanes z0 = z[0], z1 = z[step], z2 = z[2 * step]
    cdef Lanes z3 = z[3 * step], z4 = z[4 * step], z5 = z[5 * step]
    cdef Lanes even_a = z1 + z2, odd_a = a * (z1 - z2), even_b = z3 + z4, odd_b = b * (z3 - z4)
    if t == INPUTS_TO_POINTS:
        z[0] = fma(aa * bb, z0, fnma(aa + bb, z2, z4))
        to_pair(z + step, step, a, fnma(bb, z2, z4), fnma(bb, z1, z3))
        to_pair(z + 3 * step, step, b, fnma(aa, z2, z4), fnma(aa, z1, z3))
        z[5 * step] = fma(aa * bb, z1, fnma(aa + bb, z3, z5))
    elif t == POINTS_TO_INPUTS:
        z[0] = aa * bb * z0
        z[step] = fnma(aa, odd_b, fnma(bb, odd_a, aa * bb * z5))
        z[2 * step] = fnma(aa, even_b, fnma(bb, even_a, -(aa + bb) * z0))
        z[3 * step] = fnma(aa + bb, z5, odd_a + odd_b)
        z[4 * step] = z0 + (even_a + even_b)
    elif t == POINTS_TO_OUTPUTS:
        z[0] = z0 + (even_a + even_b)
        z[step] = z5 + (odd_a + odd_b)
    elif t == OUTPUTS_TO_POINTS:
        to_pair(z + step, step, a, z0, z1)
        to_pair(z + 3 * step, step, b, z0, z1)
        z[5 * step] = z1
    elif t == FILTER_TO_POINTS:
        z[0] = over_0 * z0
        to_pair(z + step, step, a * over_a, over_a * fma(aa, fma(aa, z4, z2), z0), fma(aa, z3, z1))
        even_b = over_b * fma(bb, fma(bb, z4, z2), z0)
        to_pair(z + 3 * step, step, b * over_b, even_b, fma(bb, z3, z1))
        z[5 * step] = z4
    else:
        z[0] = fma(over_a, even_a, fma(over_b, even_b, over_0 * z0))
        z[step] = fma(over_a, odd_a, over_b * odd_b)
        z[2 * step] = fma(aa * over_a, even_a, bb * over_b * even_b)
        z[3 * step] = fma(aa * over_a, odd_a, bb * over_b * odd_b)
        z[4 * step] = fma(aa * aa * over_a, even_a, fma(bb * bb * over_b, even_b, z5))


cdef inline void to_pair(Lanes* z, int step, real factor, Lanes even, Lanes odd) noexcept nogil:
    z[0] = fma(factor, odd, even)
    z[step] = fnma(factor, odd, even)


cdef inline int side_of(int points) noexcept nogil:
    """The points along one axis: a cell has a line of them, or a square."""
    return 4 if points == 16 else 6 if points == 36 else points


cdef inline void transform_line(Transform t, Lanes* z, int step, int side) noexcept nogil:
    if side == 4:
        transform_four(t, z, step)
    elif side == 6:
        transform_six(t, z, step)


cdef inline void transform_cell(Transform t, Lanes* z, int points) noexcept nogil:
    """One line, or a square by rows. What goes unused is dropped once this is inlined."""
    cdef int k, side = side_of(points)
    for k in range(points // side):
        transform_line(t, z + k * side, 1, side)
    if points > side:
        for k in range(side):
            transform_line(t, z + k, side, side)


cdef inline int count_of(int along, int points) noexcept nogil:
    """The outputs or taps of a cell, given their number along one axis."""
    return 1 if points == 1 else along if points == side_of(points) else along * along


cdef inline int taps_of(int points) noexcept nogil:
    return count_of(side_of(points) - 1, points)


cdef inline int output_at(int k, int points) noexcept nogil:
    """Where the k-th output stands in a cell's array."""
    return k // CELL_SIDE * side_of(points) + k % CELL_SIDE


cdef inline int tap_at(int k, int points) noexcept nogil:
    return k + k // (side_of(points) - 1)
