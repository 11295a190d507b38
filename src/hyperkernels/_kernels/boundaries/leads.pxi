# Over each of many balls or boxes of inputs, affine bounds on one class's lead over every rival.
#
# Uses:
#   activations/margins: SUM_MARGIN
#   boundaries/bounds: Blocks Bounder bound_cycles can_weigh_errors enclosure_in make_bounder
#     make_room_to_weigh
#   boundaries/evidence: ProofRoom enclose_evidence proof_planes read_own room_after
#   boundaries/rivals: can_weigh_leads seed_leads
#   boundaries/weighing: weigh_errors
#   boundaries/zonotopes: run_zonotope
#   networks/model: Model Net output_form
#   networks/passes: load_samples read_values store_samples
#   networks/plan: planes_in
#   networks/readouts: Readout Rule reads_bits
#   operations/enclosures: Enclosure direction enclosure_tiles
#   operations/operation: Operation

cdef enum:
    LEAD_WIDTH = 2  # vectors of blocks, unless that would not fit the cache
    CACHED_BYTES = 1 << 20


cdef inline Lanes sign_in_lead(const Readout* r, Lanes number, Size plane) noexcept nogil:
    """That of a plane of evidence in a class's lead: a rival's counts against it."""
    cdef real signs[WIDTH]
    cdef int lane
    if not reads_bits(r):
        return -1
    for lane in range(WIDTH):
        signs[lane] = 1 if <Size>(<real*>&number)[lane] >> plane & 1 else -1
    return load(signs)


cdef class LeadBounder(Job):
    """A block is centre + Σ t_k half_k axis_k + e, with each component of e within its radius.

    Under a readout of bits, a class is a quadrant and its rivals are its bits.
    """

    cdef Model model
    cdef Rule rule
    cdef Readout readout
    cdef const Bounder* bounder
    cdef cnp.ndarray axes  # (inputs, dim × units)
    cdef Size inputs  # directions
    cdef bint is_ball  # so |t| <= 1; otherwise each |t_k| <= 1
    cdef real side  # 1 to bound the leads from above, and -1 from below
    cdef bint has_kinks
    cdef Size width
    cdef Parcel enclosures
    cdef Parcel evidence
    cdef Parcel given
    cdef Parcel results
    cdef Parcel counts
    cdef Size size

    # Of the call at work.
    cdef Stack centres
    cdef Stack radii
    cdef Stack halves  # and after them the class's number
    cdef View out
    cdef Size count

    def __init__(
        self, Model model not None, Rule rule not None, cnp.ndarray axes not None, bint is_ball,
        bint from_above, Size directions
    ):
        """`directions` is the most that an enclosure may have, the axes included."""
        cdef const Net* net = &model.net
        is_clean = cnp.PyArray_ISCARRAY_RO(axes) and cnp.PyArray_ITEMSIZE(axes) == sizeof(real)
        shape = (<object>axes).shape
        if not is_clean or shape[1:] != (planes_in(net.graph.forms[0]),) or shape[0] > directions:
            raise ValueError(f"axes of shape {shape} do not suit this model")
        self.model, self.rule, self.axes, self.is_ball = model, rule, axes, is_ball
        self.readout, self.inputs = rule.for_outputs(output_form(net)), len(axes)
        cdef Bounder* bounder = make_bounder(model.pack(self), directions, True, self)
        if can_weigh_errors(net) and can_weigh_leads(&self.readout):
            make_room_to_weigh(bounder, self)
        self.bounder, self.side = bounder, 1 if from_above else -1
        self.has_kinks = any([(<Operation>op).line_planes for op in model.operations])
        self.width = LEAD_WIDTH if self.bounder.size * sizeof(Lanes) < CACHED_BYTES else 1
        self.enclosures = carve(&self.size, self.bounder.size * self.width)
        self.evidence = carve(&self.size, proof_planes(&self.readout, directions) * self.width)
        self.given = carve(&self.size, (self.inputs + 1) * self.width)
        self.results = carve(&self.size, self.result_count() * self.width)
        self.counts = carve(
            &self.size, ceil_div((net.graph.count + 1) * sizeof(Size), sizeof(Lanes))
        )
        self.prepare(thread_count(), 1e3 * bound_cycles(net, self.inputs), self.size)
        self.is_long = bound_cycles(net, directions) > 1e8

    cdef inline Size result_count(self) noexcept nogil:
        return (self.readout.planes + 1) * (self.inputs + 2)

    cdef void task(self, Size index, Lanes* scratch) noexcept nogil:
        cdef Size start = index * self.width * WIDTH
        cdef Size d, k, i, count = min(self.width * WIDTH, self.count - start)
        cdef Blocks blocks = Blocks(
            self.bounder, carved(scratch, self.enclosures), self.width, count, 0, self.inputs,
            self.inputs if self.is_ball else 0
        )
        cdef Enclosure e = enclosure_in(&blocks, 0)
        cdef Size width = e.centre.width, reals = e.centre.dim * e.centre.units
        cdef Tile radii = Tile(e.radius, e.centre.dim, e.centre.units, width)
        cdef Tile given = Tile(carved(scratch, self.given), 1, self.inputs + 1, width)
        cdef Tile results = Tile(carved(scratch, self.results), 1, self.result_count(), width)
        cdef Lanes half
        cdef const real* axes = <const real*>cnp.PyArray_DATA(self.axes)
        load_samples(&self.centres, start, count, NULL, &e.centre)
        load_samples(&self.radii, start, count, NULL, &radii)
        load_samples(&self.halves, start, count, NULL, &given)
        for d in range(self.inputs):
            for k in range(reals):
                for i in range(width):
                    half = given.data[d * width + i]
                    direction(&e, d)[k * width + i] = axes[d * reals + k] * half
        cdef Lanes* blame = results.data + self.readout.planes * (self.inputs + 2) * width
        fill(blame, (self.inputs + 2) * width, 0)
        blame += 2 * width
        if self.is_ball:
            blame = NULL
        e = run_zonotope(&blocks, <Size*>carved(scratch, self.counts), blame)
        cdef Lanes* numbers = given.data + self.inputs * width
        cdef Tile outputs = e.centre
        e = enclose_evidence(&self.readout, &e, carved(scratch, self.evidence), numbers)
        for i in range(width):
            self.write_leads(&e, i, numbers[i], room_after(&e).sizes[i], results.data + i)
        if self.bounder.added:
            self.improve_leads(&blocks, &outputs, &e, given.data, results.data, False)
            if self.has_kinks:
                self.improve_leads(&blocks, &outputs, &e, given.data, results.data, True)
        store_samples(self.out, start, count, &results)

    cdef void write_leads(
        self, const Enclosure* e, Size i, Lanes number, Lanes size, Lanes* out
    ) noexcept nogil:
        """Each is a centre, a slack and a slope for each axis. Differences are rounded once."""
        cdef Size j, t, at, width = e.centre.width, step = tile_size(&e.centre)
        cdef Size last = enclosure_tiles(e.directions) - 1
        cdef Lanes* own = room_after(e).own
        cdef Lanes sign, term, slack
        read_own(&self.readout, e, i, number, own)
        for j in range(self.readout.planes):
            at, sign = j * width + i, sign_in_lead(&self.readout, number, j)
            slack = own[last] + e.radius[at]
            for t in range(last):
                term = fma(sign, e.centre.data[t * step + at], own[t])
                if t <= self.inputs:
                    out[(t + 1 if t else 0) * width] = term
                    slack = fma(EPSILON, fabs(term), slack)
                else:
                    slack = slack + fabs(term)
            out[width] = select(size < INFINITE, SUM_MARGIN * slack, INFINITE)
            out += (self.inputs + 2) * width

    cdef void improve_leads(
        self, const Blocks* blocks, const Tile* outputs, const Enclosure* e, const Lanes* halves,
        Lanes* rows, bint by_tangents
    ) noexcept nogil:
        """A backward pass gives each lead other slopes and another slack, which may be better."""
        cdef ProofRoom room = room_after(e)
        cdef Size i, j, width = e.centre.width
        cdef const Lanes* numbers = halves + self.inputs * width
        cdef Lanes* savings = room.savings if by_tangents else <Lanes*>NULL
        cdef Tile gradient
        for j in range(self.readout.planes):
            for i in range(width):
                room.rivals[i] = <real>j
                room.signs[i] = self.side * sign_in_lead(&self.readout, numbers[i], j)
            seed_leads(blocks, &self.readout, outputs, e, numbers)
            gradient = weigh_errors(blocks, room.totals, savings)
            for i in range(width):
                self.keep_better(&gradient, i, halves, room, rows + i)
            rows += (self.inputs + 2) * width

    cdef void keep_better(
        self, const Tile* gradient, Size i, const Lanes* halves, ProofRoom room, Lanes* row
    ) noexcept nogil:
        cdef Size d, k, width = gradient.width, reals = gradient.dim * gradient.units
        cdef const real* axes = <const real*>cnp.PyArray_DATA(self.axes)
        cdef Lanes* slopes = room.own
        cdef Lanes total, slack = fma(EPSILON, fabs(row[0]), room.totals[i])
        for d in range(self.inputs):
            total = 0
            for k in range(reals):
                total = fma(axes[d * reals + k], gradient.data[k * width + i], total)
            slopes[d] = self.side * total * halves[d * width + i]
        cdef Mask is_better = (room.sizes[i] < INFINITE) & (
            slack + self.reach(slopes, 1) < row[width] + self.reach(row + 2 * width, width)
        )
        row[width] = select(is_better, slack, row[width])
        for d in range(self.inputs):
            row[(2 + d) * width] = select(is_better, slopes[d], row[(2 + d) * width])

    cdef inline Lanes reach(self, const Lanes* slopes, Size step) noexcept nogil:
        cdef Lanes total = 0
        cdef Size d
        if self.is_ball:
            return scaled_length(slopes, self.inputs, step, 1)
        for d in range(self.inputs):
            total = total + fabs(slopes[d * step])
        return total

    def bound(self, centres, radii, halves, cnp.ndarray out):
        """`halves` is (blocks, axes + 1, 1), and ends in each block's class.

        `out` is (blocks, (rivals + 1) × (axes + 2), 1). Its last row has each axis's blame for the
        slack in a box.
        """
        read_values(&self.centres, centres, self.model.net.graph.forms[0])
        read_values(&self.radii, radii, self.model.net.graph.forms[0])
        read_stack(&self.halves, halves, self.inputs + 1, 1)
        self.count, self.out, self.stopped = self.centres.count, matrix_view(out), False
        fits = self.radii.count == self.halves.count == self.count
        if not fits or (<object>out).shape != (self.count, self.result_count(), 1):
            raise ValueError(f"these arrays do not hold {self.count} blocks")
        self.run(ceil_div(self.count, self.width * WIDTH))
