# A network's trainable parameters while it is fitted: flat arrays of one layout, cut into strips.
#
# Uses:
#   networks/model: Model Net Packed read_rows
#   networks/optimizers: Moving Step take_step
#   networks/plan: Graph
#   operations/operation: MAX_PARAMETERS Operation Parameter Span Strip

cpdef enum Slot:
    # An update writes PREVIOUS and then swaps it with CURRENT, so a step that fails or is
    # interrupted loses nothing.
    CURRENT
    PREVIOUS
    GRADIENT
    FIRST_MOMENT
    SECOND_MOMENT
    SLOTS


cdef enum:
    # Rows in a strip. Each row is summed and updated alone, so the cut changes no bit.
    LEAST_STRIP_ROWS = 36
    MOST_STRIP_ROWS = 128
    STRIPS_PER_THREAD = 2


cdef struct Entry:
    # One trainable parameter.
    Size operation
    int index
    const Parameter* form
    Size start  # in each slot


cdef struct Part:
    # One task's rows.
    const Entry* entry
    Span rows
    bint is_finite  # after the last update


cdef class Parameters(Arena):
    cdef Model model
    cdef Packed packed  # follows the last update
    cdef Entry* entries
    cdef Size entry_count
    cdef Part* parts
    cdef Size part_count
    cdef Lanes* slots[<int>SLOTS]
    cdef Size size

    def __init__(self, Model model not None):
        cdef const Graph* g = &model.net.graph
        cdef Operation op
        cdef const Parameter* p
        cdef Size k
        cdef int index
        self.model = model
        self.packed = model.pack(self)
        self.entries = <Entry*>self.allocate(g.count * MAX_PARAMETERS, sizeof(Entry))
        for k in range(g.count):
            op = <Operation>g.operations[k]
            for index in range(op.trained_count):
                p = &op.parameters[index]
                self.entries[self.entry_count] = Entry(k, index, p, self.size)
                self.entry_count += 1
                self.size += p.dim * p.rows * p.row_size
        for index in range(<int>SLOTS):
            self.slots[index] = <Lanes*>self.zeroed(self.size, sizeof(Lanes))
        self.cut_into_parts()
        cdef Strip strip
        for k in range(self.part_count):
            strip = self.strip(&self.parts[k], CURRENT)
            read_rows(self.parts[k].entry.form, &strip)
        copy(self.slots[<int>PREVIOUS], self.slots[<int>CURRENT], self.size)

    cdef int cut_into_parts(self) except -1:
        """Largest first, since threads take them in turn."""
        cdef const Parameter* p
        cdef Size k, first, rows, strips = STRIPS_PER_THREAD * max(2, <Size>thread_count())
        cuts = []
        for k in range(self.entry_count):
            p = self.entries[k].form
            rows = min(
                max(<Size>LEAST_STRIP_ROWS * 4 // strips, p.rows // strips), <Size>MOST_STRIP_ROWS
            )
            rows = even_step(p.rows, max(rows, 4), 4)
            for first in range(0, p.rows, rows):
                length = min(rows, p.rows - first)
                cuts.append((-length * p.row_size, k, first, length))
        self.parts = <Part*>self.allocate(len(cuts), sizeof(Part))
        for _, k, first, rows in sorted(cuts):
            self.parts[self.part_count] = Part(&self.entries[k], Span(first, rows), True)
            self.part_count += 1
        return 0

    cdef inline Size start_of(self, const Part* part) noexcept nogil:
        return part.entry.start + part.rows.first * part.entry.form.row_size

    cdef inline Strip strip(self, const Part* part, Slot slot) noexcept nogil:
        cdef const Parameter* p = part.entry.form
        return Strip(
            part.entry.index, part.rows, self.slots[<int>slot] + self.start_of(part),
            p.rows * p.row_size
        )

    cdef void pack(self, const Part* part, Slot slot) noexcept nogil:
        cdef const Net* net = self.packed.net
        cdef Size k = part.entry.operation
        cdef Strip strip = self.strip(part, slot)
        (<Operation>net.graph.operations[k]).pack(&strip, self.packed.data + net.packed[k].start)

    cdef void update(self, Part* part, Step step) noexcept nogil:
        cdef const Parameter* p = part.entry.form
        cdef Size start
        cdef int c
        part.is_finite = True
        for c in range(p.dim):
            start = self.start_of(part) + c * p.rows * p.row_size
            part.is_finite &= take_step(
                step, Moving(
                    self.slots[<int>GRADIENT] + start, self.slots[<int>CURRENT] + start,
                    self.slots[<int>PREVIOUS] + start, self.slots[<int>FIRST_MOMENT] + start,
                    self.slots[<int>SECOND_MOMENT] + start
                ), part.rows.length * p.row_size, p.decays
            )
        self.pack(part, PREVIOUS)

    cdef inline void swap(self) noexcept nogil:
        self.slots[<int>CURRENT], self.slots[<int>PREVIOUS] = (
            self.slots[<int>PREVIOUS], self.slots[<int>CURRENT]
        )

    cdef double gradient_norm(self) noexcept nogil:
        cdef const Lanes* g = self.slots[<int>GRADIENT]
        cdef Lanes scale = unit_scale(largest_part(g, self.size, 1))
        cdef Lanes lengths = scaled_length(g, self.size, 1, scale)
        cdef double norm = 0
        cdef int i
        for i in range(WIDTH):
            norm = math.hypot(norm, <double>(<real*>&lengths)[i] / (<real*>&scale)[i])
        return norm

    def exchange(self, Slot slot, list arrays, bint storing):
        """Copy a slot to (rows, columns, dim) arrays or from them. New CURRENT ones take effect."""
        cdef const Parameter* p
        cdef Planes planes
        cdef cnp.ndarray array
        cdef Size k
        for k in range(self.entry_count):
            p, array = self.entries[k].form, arrays[k]
            is_exact = (<object>array).shape == (p.rows, p.columns, p.dim)
            if not is_exact or cnp.PyArray_ITEMSIZE(array) != sizeof(real):
                raise ValueError(f"parameter {k} has parts of shape {(p.rows, p.columns, p.dim)}")
            planes = planes_at(
                self.slots[<int>slot] + self.entries[k].start, p.row_size * WIDTH,
                p.rows * p.row_size * WIDTH
            )
            if storing:
                store_block(matrix_view(array), planes, p.rows, p.columns)
            else:
                gather(matrix_view(array), planes, p.rows, p.columns, NULL)
        if slot == CURRENT and not storing:
            for k in range(self.part_count):
                self.pack(&self.parts[k], CURRENT)

    def constant(self, Size operation, int index):
        """A copy of one that is packed as it stands, such as running statistics, as it is now."""
        cdef const Parameter* p = &(<Operation>self.model.operations[operation]).parameters[index]
        cdef Lanes* data = self.packed.data + self.packed.net.packed[operation].start
        cdef cnp.npy_intp[3] shape = [p.rows, p.columns, p.dim]
        cdef cnp.ndarray out = cnp.PyArray_EMPTY(
            3, shape, cnp.NPY_FLOAT if SINGLE else cnp.NPY_DOUBLE, False
        )
        store_block(
            matrix_view(out),
            planes_at(data + p.packed.start, p.row_size * WIDTH, p.rows * p.row_size * WIDTH),
            p.rows, p.columns
        )
        return out
