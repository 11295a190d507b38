# The channels of two values, one after the other.
#
# Uses:
#   operations/enclosures: Enclosure add_nothing
#   operations/operation: Operation Visit units_of

cdef class ConcatenationOperation(Operation):
    def __init__(self, node):
        self.read(node, 2)
        first, second = node.sources
        joined = (first.shape[0] + second.shape[0], *first.shape[1:])
        if (node.result.shape, first.shape[1:]) != (joined, second.shape[1:]) or not (
            first.dim == second.dim == node.result.dim
        ):
            raise ValueError(f"cannot join {first.shape} and {second.shape}")
        self.keeps_components = self.tells_added = True
        self.cycles = self.bound_cycles = self.form.dim * units_of(self.form)

    cdef void move(
        self, Lanes* first, Lanes* second, Lanes* whole, Size planes, Size width, bint joining
    ) noexcept nogil:
        cdef Lanes* parts[2]
        cdef Size n, plane
        cdef int k
        parts[0], parts[1] = first, second
        for plane in range(planes):
            for k in range(2):
                n = units_of(self.given[k]) * width
                if joining:
                    copy(whole, parts[k] + plane * n, n)
                elif parts[k]:
                    copy(parts[k] + plane * n, whole, n)
                whole += n

    cdef void forward(self, const Visit* v) noexcept nogil:
        self.move(v.x[0].data, v.x[1].data, v.y.data, v.y.dim, v.y.width, True)

    cdef void tangent(self, const Visit* v) noexcept nogil:
        self.move(v.dx[0].data, v.dx[1].data, v.dy.data, v.y.dim, v.y.width, True)

    cdef void backward(self, const Visit* v) noexcept nogil:
        self.move(v.dx[0].data, v.dx[1].data, v.dy.data, v.y.dim, v.y.width, False)

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        cdef Size planes = v.y.dim if y.by_component else 1
        self.carry(v, x, y)
        self.move(x[0].radius, x[1].radius, y.radius, planes, v.y.width, True)
        add_nothing(y)
