# An array of samples with any axes and strides, such as a view of sliding windows, read in place.
#
# Uses:
#   base/views: View matrix_view
#   base/walks: MAX_AXES

cdef enum:
    MOST_SAMPLE_AXES = 3


cdef struct Stack:
    # Each sample is lines of numbers. Axes run from the fastest, and those that run on are merged.
    View line  # its row step is that of the fastest axis of samples
    Size length
    Size line_count
    Size line_shape[MOST_SAMPLE_AXES]
    Size line_steps[MOST_SAMPLE_AXES]
    Size count
    int axes
    Size shape[MAX_AXES]
    Size steps[MAX_AXES]


cdef int merge_axes(cnp.ndarray parts, int first, int stop, Size* shape, Size* steps) noexcept:
    cdef int axis, count = 1
    shape[0], steps[0] = 1, 0
    for axis in range(stop - 1, first - 1, -1):
        if cnp.PyArray_DIM(parts, axis) == 1:
            continue
        if shape[count - 1] == 1 and count == 1:
            steps[0] = cnp.PyArray_STRIDE(parts, axis)
        elif cnp.PyArray_STRIDE(parts, axis) != shape[count - 1] * steps[count - 1]:
            shape[count], steps[count] = 1, cnp.PyArray_STRIDE(parts, axis)
            count += 1
        shape[count - 1] *= cnp.PyArray_DIM(parts, axis)
    return count


cdef int read_stack(Stack* s, cnp.ndarray parts, Size units, int dim) except -1:
    """The last axes before the components hold a sample's units. The numbers may be real."""
    cdef int last = cnp.PyArray_NDIM(parts) - 1, first = last, axis, axes
    cdef Size found = 1
    while first > 0 and last - first < MOST_SAMPLE_AXES and (found < units or first == last):
        first -= 1
        found *= cnp.PyArray_DIM(parts, first)
    if found != units or last < 1 or cnp.PyArray_DIM(parts, last) not in (1, dim):
        raise ValueError(f"wanted samples of {units} numbers, got parts {(<object>parts).shape}")
    axes = merge_axes(parts, first, last, s.line_shape, s.line_steps)
    for axis in range(axes, MOST_SAMPLE_AXES):
        s.line_shape[axis], s.line_steps[axis] = 1, 0
    s.axes, s.count = merge_axes(parts, 0, first, s.shape, s.steps), 1
    for axis in range(s.axes):
        s.count *= s.shape[axis]
    s.length, s.line_count = s.line_shape[0], units // s.line_shape[0]
    s.line = matrix_view(parts)
    s.line.row_step, s.line.column_step = s.steps[0], s.line_steps[0]
    return 0


cdef inline Size sample_offset(const Stack* s, Size index) noexcept nogil:
    cdef Size offset = 0
    cdef int axis
    for axis in range(s.axes - 1):
        offset += index % s.shape[axis] * s.steps[axis]
        index //= s.shape[axis]
    return offset + index * s.steps[s.axes - 1]


cdef inline View line_of(const Stack* s, Size line) noexcept nogil:
    """Of the first sample, as a row."""
    cdef View v = s.line
    if line:
        v.data += line % s.line_shape[1] * s.line_steps[1]
        v.data += line // s.line_shape[1] * s.line_steps[2]
    return v
