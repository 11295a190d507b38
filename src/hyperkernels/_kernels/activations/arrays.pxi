# Activations of whole arrays: load a tile, activate it, store it.
#
# Uses:
#   activations/curves: Function IDENTITY LEAKY PARTITIONED RELU STEP
#   activations/gates: ERF_GATE Gate Partition
#   activations/lifts: Activation COMPLEX_LIFT Lift SLICE_LIFT activate lift_chunk slope_planes
#     whole_tile
#   activations/pieces: Piece PieceKind misses_origin
#   activations/slopes: apply_slopes jacobian_column shift_gradient

cdef class Activator(TileMap):
    """One activation in one algebra, ready to run. Arrays hold their components last."""

    cdef Activation f

    def __init__(self, *, Lift lift, Function function, a, b, shift, strict):
        self.f.lift = lift
        self.f.curve.function = function
        self.f.curve.a = a
        self.f.curve.b = b
        self.f.shift = shift
        self.f.strict = strict

    cdef void map(self, Tile* tile) noexcept nogil:
        activate(&self.f, tile, NULL)

    def partition(self, *, Gate gate, int64_t n, sigma, breaks, pieces):
        """The pieces are `hk.Piece`s."""
        cdef Partition* p = &self.f.partition
        cdef Piece* piece
        cdef int k, j
        p.gate = gate
        p.winding = 2 * n + 1
        p.sigma = sigma
        p.count = len(pieces)
        for k in range(p.count):
            piece, given = &p.pieces[k], pieces[k]
            piece.kind = PieceKind[f"{given.kind.upper()}_PIECE"]
            piece.offset, piece.scale = given.offset, given.scale
            piece.rate, piece.centre, powers = given.rate, given.centre, given.coefficients[::-1]
            piece.terms = len(powers)
            for j in range(piece.terms):
                piece.coefficients[j] = powers[j]
            if k:
                p.breaks[k - 1] = breaks[k - 1]
                if gate != ERF_GATE and p.breaks[k - 1] == 0:
                    p.may_jump_at_zero = misses_origin(piece - 1) or misses_origin(piece)

    def value(self, z, out, shifts=None):
        """`shifts` gives modReLU a bias for each number."""
        self.apply(VALUE, (out, z) if shifts is None else (out, z, shifts))

    def backward(self, z, gradient, out, shifts=None, shifts_out=None):
        arrays = (out, z, gradient) if shifts is None else (out, z, shifts, gradient, shifts_out)
        self.apply(BACKWARD, arrays)

    def jacobian(self, z, out, shifts=None):
        """`out` is (..., dim * dim), by rows."""
        self.apply(JACOBIAN, (out, z) if shifts is None else (out, z, shifts))

    cdef int apply(self, Wanted wanted, tuple arrays) except -1:
        cdef ActivationJob job = ActivationJob.__new__(ActivationJob)
        job.f = &self.f
        job.wanted = wanted
        job.has_shifts = len(arrays) > (3 if wanted == BACKWARD else 2)
        plan_walk(&job.walk, arrays, 1)
        cdef int dim = job.walk.views[1].dim, planes = dim
        if wanted != VALUE:
            planes += slope_planes(job.f, dim) + (dim * dim + dim if wanted == JACOBIAN else 0)
        return job.cover(planes, activation_cycles(job.f, dim) + 2 * planes)


cdef inline double activation_cycles(const Activation* f, int dim) noexcept nogil:
    """A rough cost for one vector of numbers, for choosing how many threads to wake."""
    if f.curve.function == PARTITIONED:
        return f.partition.count * (60 if f.partition.gate == ERF_GATE else 12) + 6 * dim
    return dim * (2 if f.curve.function in (IDENTITY, STEP, RELU, LEAKY) else 14)


cdef enum Wanted:
    VALUE
    BACKWARD
    JACOBIAN


cdef class ActivationJob(ElementwiseJob):
    cdef const Activation* f
    cdef Wanted wanted
    cdef bint has_shifts

    cdef void tile(self, Size start, Size count, Lanes* scratch) noexcept nogil:
        cdef int row, column, dim = self.walk.views[1].dim
        cdef Tile z = row_tile(scratch, dim, count), matrix
        cdef Size n = z.width
        cdef Lanes* slopes = scratch + dim * n
        cdef Lanes room[CHUNK]
        cdef Tile shifts = row_tile(room, 1, count)
        move_run(&self.walk, 1, start, count, &z, False)
        if self.wanted == VALUE:
            slopes = NULL
        else:
            magnify_tiny(self.f, &z)
        if self.has_shifts:
            move_run(&self.walk, 2, start, count, &shifts, False)
            lift_chunk(self.f, z.data, dim, n, slopes, n, room)
        else:
            activate(self.f, &z, slopes)
        if self.wanted == BACKWARD:
            move_run(&self.walk, 2 + self.has_shifts, start, count, &z, False)
            apply_slopes(self.f, slopes, whole_tile(&z), True)
            if self.has_shifts:
                for column in range(n):
                    room[column] = shift_gradient(slopes + column, z.data + column, dim, n)
                move_run(&self.walk, 4, start, count, &shifts, True)
        if self.wanted != JACOBIAN:
            move_run(&self.walk, 0, start, count, &z, True)
            return
        matrix = row_tile(slopes + slope_planes(self.f, dim) * n, dim * dim, count)
        for column in range(dim):
            jacobian_column(self.f, slopes, &z, column)
            for row in range(dim):
                copy(matrix.data + (row * dim + column) * n, z.data + row * n, n)
        move_run(&self.walk, 0, start, count, &matrix, True)


cdef inline void magnify_tiny(const Activation* f, Tile* z) noexcept nogil:
    """Near 0 these Jacobians depend on direction alone, and subnormal lengths blur that."""
    cdef Size i, n = plane_size(z)
    cdef int c
    cdef Lanes scale
    cdef Mask tiny
    if not (f.lift == SLICE_LIFT or (f.lift == COMPLEX_LIFT and f.curve.function == PARTITIONED)):
        return
    if f.partition.may_jump_at_zero:
        return
    for i in range(n):
        tiny = largest_part(z.data + i, z.dim, n) < SMALLEST * 2.0**20
        scale = select(tiny, 2.0**50, 1)
        if any_lane(tiny):
            for c in range(z.dim):
                z.data[c * n + i] = z.data[c * n + i] * scale
