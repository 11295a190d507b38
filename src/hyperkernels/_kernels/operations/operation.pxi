# What every operation is. A network is a list of them on numbered values.
#
# An operation never changes after it is made, so threads and calls share it. All that varies comes
# in a Visit. Its constructor checks every length, and carves each piece of memory that it uses.
#
# Uses:
#   operations/enclosures: Enclosure direction radius_size

from math import prod

cdef enum:
    MAX_SOURCES = 2
    MAX_PARAMETERS = 5
    PASS_CYCLES = 4  # of one more pass over a vector of numbers, beyond its arithmetic


cdef struct Form:
    # One sample of a value: channels × positions units, with `dim` components each.
    int dim
    Size channels
    Size positions


cdef enum Division:
    # How threads can share one tile. No result may depend on the number of bands.
    WHOLE
    BY_CHANNEL  # a band reads everything, and writes its share of the channels
    CHANNELWISE  # a band reads and writes only its share, so it need not wait for the others


cdef struct Band:
    Size index
    Size count


cdef struct Span:
    Size first
    Size length


cdef struct Parameter:
    # A matrix of numbers. The kernels hold one as [component][row][row_size vectors].
    View given  # it may be real, where the other components are 0
    int dim
    Size rows
    Size columns
    Size row_size
    bint decays
    Parcel packed  # for one that the operation reads as it stands


cdef struct Strip:
    # Some rows of one parameter, or of its gradient.
    int parameter
    Span rows
    Lanes* data  # the first of those rows
    Size plane


cdef struct Element:
    # One real of a parameter.
    int parameter
    Size row
    Size column
    int component


cdef struct Statistics:
    # Whose statistics an operation that needs some takes, and what becomes of its running ones.
    bint of_batch
    bint moves  # them by its momentum
    double share  # if not 0, pools them with those of the batch, which has this share of all


cdef struct Visit:
    # What one operation sees of one tile.
    Tile x[MAX_SOURCES]
    Tile y
    Tile dx[MAX_SOURCES]  # tangents or gradients; with no data where none is wanted
    Tile dy
    bint adding[MAX_SOURCES]  # for an operation that accumulates: whether dx holds a gradient
    Lanes* notes  # from `forward` to the passes that follow it; NULL if none will
    Lanes* room  # for this call alone
    const Lanes* packed  # the parameters, as `pack` left them
    const Lanes* bounds  # what `prepare_bounds` left
    Size capacity  # vectors in a plane of the notes and the room
    Size count  # samples
    const Lanes* counted  # under the batch's statistics, 1 in each lane that counts; else NULL
    Band band
    Size picture  # in a sweep
    uint64_t key  # for random choices, which only training makes; otherwise 0


cdef inline Size units_of(Form form) noexcept nogil:
    return form.channels * form.positions


cdef inline Span share_of(Band band, Size n) noexcept nogil:
    if band.count == 1:  # the usual case, which a division would slow
        return Span(0, n)
    cdef Size step = ceil_div(n, band.count), first = min(n, band.index * step)
    return Span(first, min(step, n - first))


cdef inline Span units_in(Band band, Form form) noexcept nogil:
    cdef Span channels = share_of(band, form.channels)
    return Span(channels.first * form.positions, channels.length * form.positions)


cdef inline Span vectors_in(Band band, Form form, Size width) noexcept nogil:
    """A band's part of each plane of a tile."""
    cdef Span units = units_in(band, form)
    return Span(units.first * width, units.length * width)


cdef inline Lanes* in_planes(const Visit* v, Lanes* block, Parcel planes) noexcept nogil:
    """A piece of the notes or the room, which are carved in planes."""
    return carved(block, Parcel(planes.start * v.capacity, planes.stop * v.capacity))


cdef inline Size padded_row(Size columns) noexcept nogil:
    """Vectors for a row of weights. Long rows avoid strides that would share a few cache sets."""
    cdef Size size = ceil_div(columns, WIDTH), line = 64 // sizeof(Lanes)
    return size + line if size % (8 * line) == 0 and size else size


cdef void copy_span(const Tile* target, const Tile* source, Span span) noexcept nogil:
    cdef Size n = plane_size(source)
    cdef int c
    for c in range(source.dim):
        copy(target.data + c * n + span.first, source.data + c * n + span.first, span.length)


cdef void clear_span(const Tile* target, Span span) noexcept nogil:
    cdef int c
    for c in range(target.dim):
        fill(target.data + c * plane_size(target) + span.first, span.length, 0)


cdef void add_span(const Tile* target, const Tile* source, Span span) noexcept nogil:
    cdef Size i, n = plane_size(source)
    cdef int c
    for c in range(source.dim):
        for i in range(c * n + span.first, c * n + span.first + span.length):
            target.data[i] = target.data[i] + source.data[i]


cdef inline void multiply_span(
    Lanes* out, real factor, const Lanes* a, const Lanes* b, Span span, bint adding
) noexcept nogil:
    cdef Size i
    for i in range(span.first, span.first + span.length):
        out[i] = fma(factor * a[i], b[i], out[i]) if adding else factor * a[i] * b[i]


cdef Lanes sum_vectors(const Lanes* x, Size n) noexcept nogil:
    cdef Lanes totals[CHAINS]
    cdef Size i
    cdef int k
    fill(totals, CHAINS, 0)
    for i in range(n // CHAINS):
        for k in range(CHAINS):
            totals[k] = totals[k] + x[i * CHAINS + k]
    for k in range(1, CHAINS):
        totals[0] = totals[0] + totals[k]
    for i in range(n - n % CHAINS, n):
        totals[0] = totals[0] + x[i]
    return totals[0]


cdef void sum_rows(const Lanes* x, Size rows, Size length, Lanes* sums, bint adding) noexcept nogil:
    """The sum of each row of `length` vectors, as one real a row."""
    cdef Lanes totals[WIDTH]
    cdef Size group, row, i, count
    for group in range(ceil_div(rows, WIDTH)):
        count = min(rows - group * WIDTH, <Size>WIDTH)
        fill(totals, WIDTH, 0)
        for i in range(length):
            for row in range(WIDTH):
                if row < count:
                    totals[row] = totals[row] + x[row * length + i]
        sums[group] = lane_sums(totals) + (sums[group] if adding else splat(0))
        x += WIDTH * length


cdef Form form_of(shape, int dim):
    return Form(dim, shape[0], prod(shape[1:]))


cdef class Operation(Arena):
    """Made from a `Node` of networks/program.py, whose settings are the keyword arguments."""

    cdef object node  # keeps the arrays and settings alive
    cdef int source_count
    cdef Size sources[MAX_SOURCES]
    cdef Form given[MAX_SOURCES]
    cdef Form form
    cdef int parameter_count
    cdef Parameter parameters[MAX_PARAMETERS]
    cdef bint trainable
    cdef bint is_affine
    cdef int trained_count  # of the parameters, from the first; the rest are constants

    # In place, y already holds x[0], dy holds dx[0] for `tangent`, and dx[0] holds dy for
    # `backward`. Otherwise x outlasts the backward pass, unless the operation forgets it. Nothing
    # may count on y doing so.
    cdef bint in_place
    cdef bint forgets_sources  # after `forward`
    cdef bint changes_in_place  # dy may be dx[0], though y is not x[0]
    cdef bint accumulates  # `backward` can add to dx, source by source
    cdef Division division
    cdef bint keeps_components  # `enclose` takes a radius per component too
    cdef bint tells_added  # `enclose` fills in `added`, and `backward` reads nothing but the notes
    cdef bint spans_positions  # so one vector of samples is enough to keep the registers busy
    cdef Size tally_size  # doubles, if it needs sums over the whole batch
    cdef double cycles  # a rough cost of `forward` for one vector of samples
    cdef double bound_cycles  # and of `enclose`, beyond the passes for its centre and directions

    cdef Size notes_size  # planes
    cdef Size room_size  # planes
    cdef Size bound_room_size  # planes: `enclose` has these beyond the room
    cdef Size line_planes  # `enclose` writes these after errors that are added by component
    cdef Size packed_size  # vectors

    cdef int read(self, node, int sources) except -1:
        if len(node.sources) != sources:
            raise ValueError(f"{node.kind} takes {sources} values, got {len(node.sources)}")
        self.node, self.source_count, self.trainable = node, sources, node.trainable
        self.is_affine = node.is_affine
        self.trained_count = len(node.names) if self.trainable else 0
        self.form = form_of(node.result.shape, node.result.dim)
        for k, source in enumerate(node.sources):
            self.sources[k] = source.number
            self.given[k] = form_of(source.shape, source.dim)
        return 0

    cdef int read_alike(self, node, int sources) except -1:
        """For an operation whose sources all have the form of its result."""
        self.read(node, sources)
        for source in node.sources:
            if (source.shape, source.dim) != (node.result.shape, node.result.dim):
                raise ValueError(f"{node.kind} needs shape {node.result.shape}, got {source.shape}")
        return 0

    cdef int read_elementwise(self, node, int sources) except -1:
        """For one that works number by number, on any components, and accumulates."""
        self.read(node, sources)
        for source in node.sources:
            if source.shape != node.result.shape:
                raise ValueError(f"{node.kind} needs shape {node.result.shape}, got {source.shape}")
        self.division, self.accumulates = CHANNELWISE, True
        return 0

    cdef int declare(self, int dim, Size rows, Size columns, bint as_it_stands) except -1:
        """The node's next parameter. One `as_it_stands` needs no `pack` of its own."""
        cdef cnp.ndarray parts = self.node.parameters[self.parameter_count]
        cdef Parameter* p = &self.parameters[self.parameter_count]
        shape = (<object>parts).shape
        is_float = cnp.PyArray_TYPE(parts) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE)
        is_readable = is_float and cnp.PyArray_ISBEHAVED_RO(parts)
        if shape not in ((rows, columns, dim), (rows, columns, 1)) or not is_readable:
            raise ValueError(
                f"a parameter of {self.node.kind} must have float parts of shape "
                f"{(rows, columns, dim)}, got {parts.dtype} {shape}"
            )
        p.given, p.dim, p.rows, p.columns = matrix_view(parts), dim, rows, columns
        p.row_size = padded_row(columns)
        if as_it_stands:
            p.packed = carve(&self.packed_size, dim * rows * p.row_size)
        self.parameter_count += 1
        return 0

    cdef inline const real* packed_row(self, const Visit* v, int index, int c) noexcept nogil:
        """One component of a parameter that is packed as it stands."""
        cdef const Parameter* p = &self.parameters[index]
        return <const real*>(v.packed + p.packed.start + c * p.rows * p.row_size)

    cdef void pack(self, const Strip* strip, Lanes* packed) noexcept nogil:
        """Put some rows of a parameter into the form that the passes read."""
        cdef const Parameter* p = &self.parameters[strip.parameter]
        cdef Lanes* rows = carved(packed, p.packed) + strip.rows.first * p.row_size
        cdef int c
        for c in range(p.dim):
            copy(
                rows + c * p.rows * p.row_size, strip.data + c * strip.plane,
                strip.rows.length * p.row_size
            )

    cdef bint reconsider(self, const Strip* strip, Lanes* packed) noexcept nogil:
        """Whether these values call for another form. It notes that in the first packed vector."""
        return False

    cdef void finish_packing(self, Lanes* packed) noexcept nogil:
        """Work out what follows from all the parameters together, for predicting."""

    cdef void tally_forward(self, const Visit* v, double* tally) noexcept nogil:
        """This tile's part of the sums that `forward` needs of the batch."""

    cdef void conclude_forward(
        self, const double* tally, Lanes* packed, Statistics use
    ) noexcept nogil:
        """From the sums over all tiles, before any goes on."""

    cdef void tally_backward(self, const Visit* v, double* tally) noexcept nogil:
        """The same for `backward`, in the same place."""

    cdef void conclude_backward(self, const double* tally, Lanes* packed) noexcept nogil:
        pass

    cdef void forward(self, const Visit* v) noexcept nogil:
        """y from x."""

    cdef bint forward_unpacked(self, const Visit* v) except -1:
        """The same for a few samples, if that can be done without `pack`."""
        return False

    cdef void tangent(self, const Visit* v) noexcept nogil:
        """dy from dx."""

    cdef void backward(self, const Visit* v) noexcept nogil:
        """dx from dy, which then stays on the tape for `gradient`."""

    cdef void gradient(self, const Visit* v, const Strip* sums, bint adding) noexcept nogil:
        """Some rows of a parameter's gradient, summed over this tile's samples."""

    cdef Size vary(self, const Visit* v, Element e, Lanes* out, Lanes* room) noexcept nogil:
        """The one channel of y that a real changes. `out` gets that channel's derivative by it, as
        [component][position][samples], and `room` is as large. This one knows none.
        """
        fill(out, v.y.dim * self.form.positions * v.y.width, nan_unless_finite(INFINITE))
        return 0

    cdef const Lanes* prepare_bounds(
        self, const Lanes* packed, bint by_component, Arena arena
    ) except? NULL:
        return NULL

    cdef void enclose(self, Visit* v, Enclosure* x, Enclosure* y) noexcept nogil:
        """y from x, whose centres are those of the visit. This one proves nothing."""
        self.carry(v, x, y)
        fill(y.radius, radius_size(y), INFINITE)

    cdef void choose_lines(self, const Visit* v, const Lanes* lines, Lanes* savings) noexcept nogil:
        """Notes the slopes that best bound dy · y from above, and adds up the errors so saved."""

    cdef void spread(self, const Visit* v, const Tile* given, const Tile* radii) noexcept nogil:
        """For an affine map: the radii that errors of the given sizes in x leave in y."""

    cdef void carry(self, Visit* v, const Enclosure* x, Enclosure* y) noexcept nogil:
        """The centre by `forward`, and the directions by `tangent`."""
        self.forward(v)
        self.carry_directions(v, x, y)

    cdef void carry_directions(self, Visit* v, const Enclosure* x, Enclosure* y) noexcept nogil:
        cdef Size d
        cdef int k
        for d in range(y.directions):
            for k in range(self.source_count):
                v.dx[k] = v.x[k]
                v.dx[k].data = direction(&x[k], d)
            v.dy = v.y
            v.dy.data = direction(y, d)
            self.tangent(v)

    cdef inline Lanes* bound_room(self, const Visit* v) noexcept nogil:
        return v.room + self.room_size * v.capacity
