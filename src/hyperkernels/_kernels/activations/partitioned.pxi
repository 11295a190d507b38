# Partitioned activations: the sum of weighted pieces, and its Jacobian.
#
# Uses:
#   activations/gates: ABS_GATE COS_GATE EXP_GATE GATE_ROOM Gate Partition Polar Sides is_halves
#     stage_halves weigh weigh_halves
#   activations/holomorphic: write_jacobian
#   activations/pieces: AFFINE_PIECE EXPM1_PIECE MAX_PIECES PieceKind piece_at
#   activations/wide: Number Wide minus narrowed plus times times_i times_plus times_real

cdef inline void add_piece_as(
    PieceKind kind, const Partition* f, int index, const Lanes* x, const Lanes* y, Size n,
    Number* weights, Number* changes, Sides* sides, Number* sums, bint first
) noexcept nogil:
    """`sums` has n values and then, with `changes`, ∂/∂x, ∂/∂y and the last piece's values."""
    cdef Number value, slope, jump
    cdef Size i, edge
    weights += index * n
    for i in range(n):
        piece_at(kind, &f.pieces[index], pair(x[i], y[i]), &value, &slope)
        sums[i] = times(weights[i], value) if first else times_plus(weights[i], value, sums[i])
        if not changes:
            continue
        slope = times(weights[i], slope)
        if first:
            sums[n + i] = slope
            sums[2 * n + i] = times_i(slope)
        else:
            edge = (index - 1) * n + i
            jump = minus(value, sums[3 * n + i])
            if sides and f.gate == ABS_GATE:
                jump = minus(
                    times_real(value, sides[edge].right),
                    times_real(sums[3 * n + i], sides[edge].left),
                )
            sums[n + i] = times_plus(jump, changes[2 * edge], plus(sums[n + i], slope))
            sums[2 * n + i] = times_plus(
                jump, changes[2 * edge + 1], plus(sums[2 * n + i], times_i(slope))
            )
        sums[3 * n + i] = value


cdef inline void add_common_piece(
    PieceKind kind, const Partition* f, int index, const Lanes* x, const Lanes* y, Size n,
    Complex* weights, Complex* changes, Sides* sides, Complex* sums
) noexcept nogil:
    """Loops with no branch inside, for the pieces of the named families."""
    if changes:
        add_piece_as(kind, f, index, x, y, n, weights, changes, sides, sums, index == 0)
    elif index == 0:
        add_piece_as(kind, f, index, x, y, n, weights, <Complex*>NULL, sides, sums, True)
    else:
        add_piece_as(kind, f, index, x, y, n, weights, <Complex*>NULL, sides, sums, False)


cdef void blend(
    const Partition* f, const Lanes* x, const Lanes* y, Size n,
    Number* weights, Number* changes, Number* sums
) noexcept nogil:
    cdef Sides sides[GATE_ROOM]
    cdef PieceKind kind
    cdef int index
    weigh(f, x, y, n, weights, changes, sides)
    for index in range(f.count):
        kind = f.pieces[index].kind
        if Number is Complex:
            if kind == AFFINE_PIECE:
                add_common_piece(AFFINE_PIECE, f, index, x, y, n, weights, changes, sides, sums)
                continue
            if kind == EXPM1_PIECE:
                add_common_piece(EXPM1_PIECE, f, index, x, y, n, weights, changes, sides, sums)
                continue
        add_piece_as(kind, f, index, x, y, n, weights, changes, sides, sums, index == 0)


cdef inline Lanes failure(Complex z) noexcept nogil:
    return nan_unless_finite(z.re + z.im)


cdef void mend(
    const Partition* f, const Lanes* x, const Lanes* y, Complex* sums, int results
) noexcept nogil:
    """Replace the lanes of one vector's results that are not finite."""
    cdef Wide weights[MAX_PIECES]
    cdef Wide changes[2 * MAX_PIECES]
    cdef Wide wide[4]
    cdef int k
    blend(f, x, y, 1, &weights[0], &changes[0] if results > 1 else <Wide*>NULL, &wide[0])
    for k in range(results):
        sums[k] = select_pair(is_nan(failure(sums[k])), narrowed(wide[k]), sums[k])


cdef inline void deliver(
    const Partition* f, const Complex* sums, Size n, Lanes* x, Lanes* y, Lanes* slopes, Size plane
) noexcept nogil:
    """Write one vector's results over its inputs."""
    cdef Complex spare[3]  # a copy, so that the usual path stays in registers
    cdef Complex value = sums[0], by_x = value, by_y = value
    cdef Lanes probe = failure(value)
    if slopes:
        by_x, by_y = sums[n], sums[2 * n]
        probe = probe + failure(plus(by_x, by_y))
    if expect(any_lane(is_nan(probe)), False):
        spare[0], spare[1], spare[2] = value, by_x, by_y
        mend(f, x, y, spare, 3 if slopes else 1)
        value, by_x, by_y = spare[0], spare[1], spare[2]
    x[0] = value.re
    y[0] = value.im
    if slopes:
        write_jacobian(slopes, plane, by_x, by_y)


cdef inline void map_lines(
    Gate gate, const Partition* f, Lanes* x, Lanes* y, Size count, Lanes* slopes, Size plane
) noexcept nogil:
    """`blend` for two affine pieces, in registers, with each root begun four vectors early."""
    cdef Polar ring[8]
    cdef Complex room[8]
    cdef Complex* weights = room
    cdef Complex* changes = &room[2] if slopes else <Complex*>NULL
    cdef Complex* sums = room + 4
    cdef Size i
    stage_halves(changes, f, x, y, 4, ring)
    for i in range(count):
        if i + 4 < count:
            stage_halves(changes, f, x + i + 4, y + i + 4, 1, ring + (i + 4 & 7))
        weigh_halves(gate, ring + (i & 7), 1, weights, changes)
        add_piece_as(AFFINE_PIECE, f, 0, x + i, y + i, 1, weights, changes, NULL, sums, True)
        add_piece_as(AFFINE_PIECE, f, 1, x + i, y + i, 1, weights, changes, NULL, sums, False)
        deliver(f, sums, 1, x + i, y + i, slopes + i if slopes else NULL, plane)


cdef void map_partitioned(
    const Partition* f, Lanes* x, Lanes* y, Size count, Lanes* slopes, Size plane
) noexcept nogil:
    cdef Complex weights[GATE_ROOM]
    cdef Complex changes[2 * GATE_ROOM]
    cdef Complex sums[2 * GATE_ROOM]
    cdef Size i, n, done = 0
    if count > 4 and is_halves(f) and f.pieces[0].kind == f.pieces[1].kind == AFFINE_PIECE:
        if slopes:
            map_lines(f.gate, f, x, y, count, slopes, plane)
        elif f.gate == EXP_GATE:
            map_lines(EXP_GATE, f, x, y, count, NULL, plane)
        else:
            map_lines(COS_GATE, f, x, y, count, NULL, plane)
        return
    while done < count:
        n = min(count - done, GATE_ROOM // f.count)
        blend(
            f, x + done, y + done, n, &weights[0], &changes[0] if slopes else <Complex*>NULL,
            &sums[0]
        )
        for i in range(done, done + n):
            deliver(f, sums + i - done, n, x + i, y + i, slopes + i if slopes else NULL, plane)
        done += n
