# Applies the Jacobians that activate() leaves behind, in any of their three forms.
#
# Uses:
#   activations/lifts: AXIS_PLANE Activation RADIAL_LIFT RATIO_PLANE SLICE_LIFT Stretch is_diagonal
#     is_planar whole_tile

cdef inline void apply_axial(
    const Lanes* slopes, Stretch change, int dim, bint sliced, Size upper, Size lower
) noexcept nogil:
    cdef Lanes* v = change.data
    cdef Size i, n = change.plane
    cdef int c
    cdef Lanes along, across, image, axis, ratio
    for i in range(change.length):
        along = 0
        for c in range(sliced, dim):
            along = fma(slopes[(AXIS_PLANE + c) * n + i], v[c * n + i], along)
        image = slopes[3 * n + i] * along
        if sliced:
            image = fma(slopes[lower + i], v[i], image)
            v[i] = fma(slopes[i], v[i], slopes[upper + i] * along)
        ratio = slopes[RATIO_PLANE * n + i]
        for c in range(sliced, dim):
            axis = slopes[(AXIS_PLANE + c) * n + i]
            across = fnma(axis, along, v[c * n + i])
            v[c * n + i] = fma(axis, image, select(across == 0, 0, ratio * across))


cdef void apply_slopes(
    const Activation* f, const Lanes* slopes, Stretch change, bint transpose
) noexcept nogil:
    """Replace each number v by J v, or by Jᵀ v."""
    cdef Size i, n = change.plane
    cdef Size upper = 2 * n if transpose else n, lower = n if transpose else 2 * n
    cdef Lanes* v = change.data
    cdef Lanes x, y
    cdef int c
    if is_diagonal(f):
        for c in range(change.dim):
            for i in range(c * n, c * n + change.length):
                v[i] = v[i] * slopes[i]
    elif is_planar(f):
        for i in range(change.length):
            x = v[i]
            y = v[n + i]
            v[i] = fma(slopes[i], x, slopes[upper + i] * y)
            v[n + i] = fma(slopes[lower + i], x, slopes[3 * n + i] * y)
    elif f.lift == RADIAL_LIFT and change.dim == 2:
        apply_axial(slopes, change, 2, False, upper, lower)
    elif f.lift == SLICE_LIFT and change.dim == 4:
        apply_axial(slopes, change, 4, True, upper, lower)
    else:
        apply_axial(slopes, change, change.dim, f.lift == SLICE_LIFT, upper, lower)


cdef inline Lanes shift_gradient(
    const Lanes* slopes, const Lanes* gradient, int dim, Size plane
) noexcept nogil:
    """Under RADIAL_LIFT, the gradient of the shift, from the gradient at the net input."""
    cdef Lanes along = 0
    cdef int c
    for c in range(dim):
        along = fma(slopes[(AXIS_PLANE + c) * plane], gradient[c * plane], along)
    return along


cdef void jacobian_column(
    const Activation* f, const Lanes* slopes, Tile* column, int index
) noexcept nogil:
    """Entries that are stored are copied, so that an infinite one leaves the others alone."""
    cdef Size n = plane_size(column)
    fill(column.data, column.dim * n, 0)
    if is_diagonal(f):
        copy(column.data + index * n, slopes + index * n, n)
    elif is_planar(f):
        copy(column.data, slopes + index * n, n)
        copy(column.data + n, slopes + (2 + index) * n, n)
    else:
        fill(column.data + index * n, n, 1)
        apply_slopes(f, slopes, whole_tile(column), False)
