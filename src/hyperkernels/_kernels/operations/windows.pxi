# Where the windows of a convolution or a pooling lie among their input's positions.
#
# Uses:
#   nothing beyond base/

cdef enum:
    PADDING = -1  # in place of a position


cdef struct Axis:
    Size size  # of the input
    Size outputs
    Size kernel
    Size stride
    Size dilation
    Size before  # padding


cdef struct Windows:
    # A grid of cells, each of which reads `taps` positions. A signal has one row.
    Size count
    Size taps
    int* positions  # [cell][tap]


cdef int read_axes(Axis* axes, node, given) except -1:
    """From each `Window` of _nodes.py, as rows and columns."""
    sizes, outputs = node.sources[0].shape[1:], node.result.shape[1:]
    if not len(given) == len(sizes) == len(outputs) in (1, 2) or prod(sizes) >= 2**31:
        raise ValueError(f"{node.kind} cannot take {node.sources[0].shape} to {node.result.shape}")
    axes[0] = Axis(1, 1, 1, 1, 1, 0)
    for k, window in enumerate(given):
        axes[2 - len(given) + k] = Axis(
            sizes[k], outputs[k], window.kernel, window.stride, window.dilation, window.before
        )
    return 0


cdef inline Size position_of(Axis axis, Size output, Size tap) noexcept nogil:
    cdef Size position = output * axis.stride + tap * axis.dilation - axis.before
    return position if 0 <= position < axis.size else <Size>PADDING


cdef Windows list_windows(Axis rows, Axis columns, Arena arena) except *:
    cdef Windows w
    cdef Size i, j, a, b, row, column
    w.count, w.taps = rows.outputs * columns.outputs, rows.kernel * columns.kernel
    cdef int* position = <int*>arena.allocate(w.count, w.taps * sizeof(int))
    w.positions = position
    for i in range(rows.outputs):
        for j in range(columns.outputs):
            for a in range(rows.kernel):
                row = position_of(rows, i, a)
                for b in range(columns.kernel):
                    column = position_of(columns, j, b)
                    position[0] = PADDING if min(row, column) < 0 else row * columns.size + column
                    position += 1
    return w
