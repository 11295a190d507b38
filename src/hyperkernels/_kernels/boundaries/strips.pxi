# A block that no class wins whole still has its affine model of the evidence. That decides each
# pixel whose lead exceeds the radii, and leaves a strip along the boundary.
#
# Uses:
#   activations/margins: SUM_MARGIN
#   boundaries/pixels: Picture Rectangle
#   networks/readouts: NEAREST_READOUT Readout UNDEFINED name_owners reads_bits write_labels
#   operations/enclosures: Enclosure direction

cdef enum:
    MOST_LINES = 16  # classes that may win somewhere in a block, or bits
    MOST_STRIP_SIDE = 512


cdef struct Line:
    # One class's evidence on a block, as centre + s across + t down, for s and t in [-1, 1].
    real number
    real centre
    real across
    real down
    real radius


cdef inline Line line_in(const Enclosure* e, Size plane, Size block) noexcept nogil:
    """A pixel's s and t are rounded three times, the line twice, and its ends once: ε / 2 each."""
    cdef Size at = plane * e.centre.width * WIDTH + block
    cdef Line line = Line(
        plane, (<real*>e.centre.data)[at], (<real*>direction(e, 0))[at],
        (<real*>direction(e, 1))[at], (<real*>e.radius)[at]
    )
    cdef real size = math.fabs(line.centre) + math.fabs(line.across) + math.fabs(line.down)
    line.radius = SUM_MARGIN * line.radius + 4 * EPSILON * size + SMALLEST
    return line


cdef int list_lines(const Readout* r, const Enclosure* e, Size block, Line* lines) noexcept nogil:
    """Of the classes that the centre's winner does not beat throughout; 0 if they are no use."""
    cdef Line line, best = line_in(e, 0, block)
    cdef Size plane
    cdef int count = 0
    cdef real loss
    cdef bint is_rival
    for plane in range(1, r.planes):
        line = line_in(e, plane, block)
        best = line if line.centre > best.centre else best
    for plane in range(r.planes):
        line = line_in(e, plane, block)
        loss = math.fabs(best.across - line.across) + math.fabs(best.down - line.down)
        if not line.radius < INFINITE:
            return 0
        is_rival = line.number != best.number and not reads_bits(r)
        if is_rival and best.radius + line.radius > best.centre - line.centre + loss:
            return 0  # these two cannot be told apart anywhere
        if reads_bits(r) or not best.centre - line.centre > loss + best.radius + line.radius:
            if count == MOST_LINES:
                return 0
            if r.kind == NEAREST_READOUT:  # two rivals' lead is rounded by twice their own at most
                line.radius *= 2
            lines[count] = line
            count += 1
    return count


cdef inline Lanes winner_on_lines(
    const Readout* r, const Line* lines, int count, Lanes s, real t
) noexcept nogil:
    """A class's least value must pass every other's greatest, or each bit's sign be sure."""
    cdef Lanes number = 0, least = -INFINITE, greatest = -INFINITE, others = -INFINITE, value, top
    cdef Mask wins
    cdef int k
    if reads_bits(r):
        least = INFINITE
        for k in range(count):
            value = fma(lines[k].across, s, lines[k].centre + lines[k].down * t)
            number = number + select(value > 0, <real>(1 << k), 0)
            least = at_most(least, fabs(value) - lines[k].radius)
        return select(least > 0, number, <real>UNDEFINED)
    for k in range(count):
        value = fma(lines[k].across, s, lines[k].centre + lines[k].down * t)
        top = value + lines[k].radius
        wins = value - lines[k].radius > least
        others = at_least(others, select(wins, greatest, top))
        greatest = select(wins, top, greatest)
        least = select(wins, value - lines[k].radius, least)
        number = select(wins, lines[k].number, number)
    return select(least > others, number, <real>UNDEFINED)


cdef inline void midpoint(
    const real* axis, Size first, Size count, real* centre, real* half
) noexcept nogil:
    cdef real low = axis[first], high = axis[first + count - 1]
    centre[0] = 0.5 * low + 0.5 * high
    half[0] = max(high - centre[0], centre[0] - low) * (1 + 2 * EPSILON)  # rounded up


cdef Size paint_by_lines(
    const Picture* p, Rectangle r, const Line* lines, int count
) noexcept nogil:
    """Returns the number of pixels that it leaves UNDEFINED."""
    cdef real across[MOST_STRIP_SIDE]
    cdef real labels[MOST_STRIP_SIDE]
    cdef real x, half_width, y, half_height, t
    cdef Size row, i, vectors = ceil_div(r.columns, WIDTH)
    cdef Lanes numbers, left = 0
    midpoint(p.xs, r.column, r.columns, &x, &half_width)
    midpoint(p.ys, r.row, r.rows, &y, &half_height)
    for i in range(vectors * WIDTH):
        across[i] = (p.xs[r.column + min(i, r.columns - 1)] - x) / half_width if half_width else 0
    for row in range(r.row, r.row + r.rows):
        t = (p.ys[row] - y) / half_height if half_height else 0
        for i in range(vectors):
            numbers = winner_on_lines(&p.readout, lines, count, load(across + i * WIDTH), t)
            left = left + select(
                (numbers < 0) & (lane_numbers() < <real>(r.columns - i * WIDTH)), 1, 0
            )
            name_owners(&p.readout, &numbers, 1)
            store(labels + i * WIDTH, numbers)
        write_labels(label_at(p, row, r.column), p.itemsize, labels, r.columns)
    return <Size>lane_sum(left)


cdef inline bint is_undecided(const Picture* p, Size row, Size column) noexcept nogil:
    cdef const char* label = label_at(p, row, column)
    if p.itemsize == 1:
        return (<const uint8_t*>label)[0] == <uint8_t>UNDEFINED
    if p.itemsize == 2:
        return (<const uint16_t*>label)[0] == <uint16_t>UNDEFINED
    return (<const uint32_t*>label)[0] == <uint32_t>UNDEFINED
