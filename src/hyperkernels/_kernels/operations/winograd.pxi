# Winograd's filtering: m outputs of a filter of r taps from m + r - 1 products,
#
#     y = A ((G w) ∘ (B x)).
#
# The products are at the "points" 0, some pairs ±a, and ∞, in that order. Let Q be the product of
# x² - a² over the pairs. A row of B is x Q without the point's own factor. Aᵀ evaluates a
# polynomial at the points, and so does G, over that row's value there. As with any bilinear scheme,
# the transposes give both gradients.
#
# Every function takes the cell as a constant, so the compiler works out its coefficients.
#
# Uses:
#   nothing beyond base/

cdef enum:
    MOST_SIDE = 8
    MOST_POINTS = 64
    MOST_OUTPUTS = 16
    NO_PAIR = -1


cdef struct Cell:
    # Along each of its axes. A direct convolution has one point and one output.
    int axes
    int side  # points
    int outputs


cdef enum Transform:
    INPUTS_TO_POINTS  # B
    POINTS_TO_INPUTS  # Bᵀ
    POINTS_TO_OUTPUTS  # A
    OUTPUTS_TO_POINTS  # Aᵀ
    FILTER_TO_POINTS  # G
    POINTS_TO_FILTER  # Gᵀ


cdef inline int in_cell(int along, Cell cell) noexcept nogil:
    return along * along if cell.axes == 2 else along


cdef inline int points_of(Cell cell) noexcept nogil:
    return in_cell(cell.side, cell)


cdef inline int taps_along(Cell cell) noexcept nogil:
    return cell.side - cell.outputs + 1


cdef inline real point_at(int side, int pair) noexcept nogil:
    """Exact in binary, and near enough to 1 that no power is large."""
    if side == 4:
        return 1
    return (0.75 if side == 6 else 0.5) * (1 << pair)


cdef inline real power_of(real x, int n) noexcept nogil:
    return (x if n & 1 else 1) * (x * x if n & 2 else 1) * (x * x * x * x if n & 4 else 1)


cdef inline real square_unless(int side, int pair, int without) noexcept nogil:
    return 0 if pair == without or 2 * pair + 2 >= side else power_of(point_at(side, pair), 2)


cdef inline real coefficient(int side, int without, int k) noexcept nogil:
    """The k-th from the top in Q, as a polynomial in x², with one pair left out."""
    cdef real a = square_unless(side, 0, without), b = square_unless(side, 1, without)
    cdef real c = square_unless(side, 2, without)
    if k < 2:
        return -(a + b + c) if k else 1
    return a * b + a * c + b * c if k == 2 else -a * b * c


cdef inline real weight_of(int side, int pair) noexcept nogil:
    """1 over the value of a row of B at its own point; NO_PAIR stands for the point 0."""
    cdef int k, pairs = side // 2 - 1
    if pair == NO_PAIR:
        return 1 / coefficient(side, NO_PAIR, pairs)
    cdef real square = square_unless(side, pair, NO_PAIR), value = 0
    for k in range(pairs):
        value = value * square + coefficient(side, pair, k)
    return 1 / (2 * square * value)


cdef inline Lanes add_scaled(Lanes total, real factor, Lanes x) noexcept nogil:
    """Adders are free while the multipliers work."""
    return total + x if factor == 1 else total - x if factor == -1 else fma(factor, x, total)


cdef inline void inputs_to_points(const Lanes* x, Lanes* z, int side) noexcept nogil:
    cdef int k, pair, pairs = side // 2 - 1
    cdef Lanes even = x[side - 2], odd = x[side - 1]
    for k in range(1, pairs + 1):
        even = add_scaled(even, coefficient(side, NO_PAIR, k), x[side - 2 - 2 * k])
        odd = add_scaled(odd, coefficient(side, NO_PAIR, k), x[side - 1 - 2 * k])
    z[0] = even
    z[side - 1] = odd
    for pair in range(pairs):
        even = x[side - 2]
        odd = x[side - 3]
        for k in range(1, pairs):
            even = add_scaled(even, coefficient(side, pair, k), x[side - 2 - 2 * k])
            odd = add_scaled(odd, coefficient(side, pair, k), x[side - 3 - 2 * k])
        z[2 * pair + 1] = add_scaled(even, point_at(side, pair), odd)
        z[2 * pair + 2] = add_scaled(even, -point_at(side, pair), odd)


cdef inline void points_to_inputs(const Lanes* z, Lanes* x, int side) noexcept nogil:
    cdef int k, at, pair, pairs = side // 2 - 1
    cdef Lanes even, odd
    for k in range(pairs + 1):
        x[side - 2 - 2 * k] = coefficient(side, NO_PAIR, k) * z[0]
        x[side - 1 - 2 * k] = coefficient(side, NO_PAIR, k) * z[side - 1]
    for pair in range(pairs):
        even = z[2 * pair + 1] + z[2 * pair + 2]
        odd = z[2 * pair + 1] - z[2 * pair + 2]
        for k in range(pairs):
            at = side - 2 - 2 * k
            x[at] = add_scaled(x[at], coefficient(side, pair, k), even)
            x[at - 1] = add_scaled(
                x[at - 1], coefficient(side, pair, k) * point_at(side, pair), odd
            )


cdef inline void evaluate(const Lanes* x, int n, Lanes* z, int side, bint weighted) noexcept nogil:
    """The polynomial with these n coefficients, at each point."""
    cdef int k, pair
    cdef Lanes even, odd
    cdef real a, weight
    z[0] = weight_of(side, NO_PAIR) * x[0] if weighted else x[0]
    z[side - 1] = x[n - 1]
    for pair in range(side // 2 - 1):
        a, weight = point_at(side, pair), weight_of(side, pair) if weighted else 1
        even = weight * x[0]
        odd = x[1]
        for k in range(2, n):
            if k % 2:
                odd = add_scaled(odd, power_of(a, k - 1), x[k])
            else:
                even = add_scaled(even, weight * power_of(a, k), x[k])
        z[2 * pair + 1] = add_scaled(even, weight * a, odd)
        z[2 * pair + 2] = add_scaled(even, -weight * a, odd)


cdef inline void sum_powers(
    const Lanes* z, int side, Lanes* x, int n, bint weighted
) noexcept nogil:
    """The transpose of `evaluate`."""
    cdef int k, pair
    cdef Lanes even, odd
    cdef real weight
    for k in range(n):
        x[k] = 0
    x[0] = weight_of(side, NO_PAIR) * z[0] if weighted else z[0]
    x[n - 1] = z[side - 1]
    for pair in range(side // 2 - 1):
        weight = weight_of(side, pair) if weighted else 1
        even = z[2 * pair + 1] + z[2 * pair + 2]
        odd = z[2 * pair + 1] - z[2 * pair + 2]
        for k in range(n):
            x[k] = add_scaled(
                x[k], weight * power_of(point_at(side, pair), k), odd if k % 2 else even
            )


cdef inline int length_before(Transform t, Cell cell) noexcept nogil:
    if t == FILTER_TO_POINTS:
        return taps_along(cell)
    return cell.outputs if t == OUTPUTS_TO_POINTS else cell.side


cdef inline int length_after(Transform t, Cell cell) noexcept nogil:
    if t == POINTS_TO_FILTER:
        return taps_along(cell)
    return cell.outputs if t == POINTS_TO_OUTPUTS else cell.side


cdef inline void transform_line(Transform t, const Lanes* x, Lanes* z, Cell cell) noexcept nogil:
    if cell.side == 1:
        z[0] = x[0]
    elif t == INPUTS_TO_POINTS:
        inputs_to_points(x, z, cell.side)
    elif t == POINTS_TO_INPUTS:
        points_to_inputs(x, z, cell.side)
    elif t in (OUTPUTS_TO_POINTS, FILTER_TO_POINTS):
        evaluate(x, length_before(t, cell), z, cell.side, t == FILTER_TO_POINTS)
    else:
        sum_powers(x, cell.side, z, length_after(t, cell), t == POINTS_TO_FILTER)


cdef struct Spots:
    # Where a cell's values lie, by rows: `step` apart, or at that multiple of each position.
    Lanes* data
    Size step
    const int* positions  # optional; PADDING reads as `offset`, and is not written
    Lanes offset  # is added to what is written at a position
    bint adding


cdef inline Spots spaced(const Lanes* data, Size step) noexcept nogil:
    return Spots(<Lanes*>data, step, NULL, splat(0), False)


cdef inline Lanes read_spot(Spots s, int k, bint listed) noexcept nogil:
    if not listed:
        return s.data[k * s.step]
    return s.offset if s.positions[k] < 0 else s.data[s.positions[k] * s.step]


cdef inline void write_spot(Spots s, int k, bint listed, Lanes value) noexcept nogil:
    cdef Lanes* target
    if not listed:
        s.data[k * s.step] = value
    elif s.positions[k] >= 0:
        target = s.data + s.positions[k] * s.step
        target[0] = value + (target[0] if s.adding else s.offset)


cdef inline void transform_cell(
    Transform t, Spots source, bint listed_source, Spots target, bint listed_target, Cell cell
) noexcept nogil:
    """Row by row, and then column by column: one line at a time fits in the registers."""
    cdef Lanes x[MOST_SIDE]
    cdef Lanes z[MOST_SIDE]
    cdef Lanes rows[MOST_SIDE][MOST_SIDE]
    cdef int i, j, before = length_before(t, cell), after = length_after(t, cell)
    for i in range(before if cell.axes == 2 else 1):
        for j in range(before):
            x[j] = read_spot(source, i * before + j, listed_source)
        transform_line(t, x, z, cell)
        for j in range(after):
            if cell.axes == 2:
                rows[j][i] = z[j]
            else:
                write_spot(target, j, listed_target, z[j])
    if cell.axes == 2:
        for j in range(after):
            transform_line(t, rows[j], z, cell)
            for i in range(after):
                write_spot(target, i * after + j, listed_target, z[i])
