# Winograd's F(2, 3): two outputs of a three-tap filter from four products, at four "points":
#
#     y = A ((G w) ∘ (B x)).
#
# Along both axes, a cell of 2 × 2 outputs takes 16 products in place of 36. As with any bilinear
# scheme, the transposes give both gradients. Each output reads only inputs in its own window.

cdef enum:
    CELL_SIDE = 2
    FILTER_SIDE = 3
    POINT_SIDE = 4
    MOST_POINTS = POINT_SIDE * POINT_SIDE


cdef enum Transform:
    INPUTS_TO_POINTS  # B
    POINTS_TO_INPUTS  # Bᵀ
    POINTS_TO_OUTPUTS  # A
    OUTPUTS_TO_POINTS  # Aᵀ
    FILTER_TO_POINTS  # G
    POINTS_TO_FILTER  # Gᵀ


cdef inline void transform_line(Transform t, Lanes* z, int step) noexcept nogil:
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


cdef inline void transform_cell(Transform t, Lanes* z, int points) noexcept nogil:
    """One line, or a square by rows. What goes unused is dropped once this is inlined."""
    cdef int k
    if points == POINT_SIDE:
        transform_line(t, z, 1)
    elif points == MOST_POINTS:
        for k in range(POINT_SIDE):
            transform_line(t, z + k * POINT_SIDE, 1)
        for k in range(POINT_SIDE):
            transform_line(t, z + k, POINT_SIDE)


cdef inline int count_of(int side, int points) noexcept nogil:
    """The outputs or taps of a cell, given their number along one axis."""
    return 1 if points == 1 else side if points == POINT_SIDE else side * side


cdef inline int among_points(int k, int side) noexcept nogil:
    """Where the k-th output or tap stands in a cell's array."""
    return k // side * POINT_SIDE + k % side
