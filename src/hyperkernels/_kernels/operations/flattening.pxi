# Positions become units, which in a tile they already are.
#
# Uses:
#   operations/enclosures: Enclosure add_nothing
#   operations/operation: Operation Visit units_of

cdef class FlatteningOperation(Operation):
    def __init__(self, node):
        self.read(node, 1)
        if (self.given[0].dim, units_of(self.given[0])) != (self.form.dim, units_of(self.form)):
            raise ValueError(f"cannot flatten {node.sources[0].shape} to {node.result.shape}")
        self.in_place = self.keeps_components = self.tells_added = True

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        add_nothing(y)
