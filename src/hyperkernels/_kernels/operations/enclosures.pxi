# An enclosure holds every value that a tile may take over a block of inputs, a block in each lane:
#
#     centre + Σ t_k direction_k + e,   for each t_k in [-1, 1] and e within the radius.
#
# It holds what is computed, rounding included. A radius that is infinite or NaN stays so, and
# proves nothing. docs/proofs.md derives each bound.
#
# Uses:
#   activations/margins: SUM_MARGIN length_floor within_range

cpdef enum:
    PLANE_DIRECTIONS = 2
    MAX_DIRECTIONS = 4096  # so that SUM_MARGIN covers a sum over them

cdef extern from *:
    # Each rounding costs ε / 2 of the centre, of a point, and of directions whose lengths add up
    # to √2 reaches: in all, (1 + √2) / 2 ε of the greatest length.
    const real STEP_ROUNDING "(real(1.25) * Limits::epsilon())"


cdef struct Enclosure:
    Tile centre  # followed by a tile for each direction
    Size directions
    Size ball  # of the first directions, whose t lie in the unit ball and not just in its box
    Lanes* radius  # of each number, or with `by_component` of each component
    bint by_component
    # Optional, and laid out as the radii: a bound on e less the tangent of the sources' e. It also
    # pays for the rounding of `backward`, on a gradient that meets the sources' reaches.
    Lanes* added


cdef inline Size enclosure_tiles(Size directions) noexcept nogil:
    return directions + 2


cdef inline Enclosure enclosure_at(Tile centre, Size directions, bint by_component) noexcept nogil:
    cdef Enclosure e
    e.centre, e.directions, e.by_component = centre, directions, by_component
    e.ball = 0
    e.added = NULL
    e.radius = centre.data + (1 + directions) * tile_size(&centre)
    return e


cdef inline Lanes* direction(const Enclosure* e, Size index) noexcept nogil:
    return e.centre.data + (1 + index) * tile_size(&e.centre)


cdef inline Size radius_size(const Enclosure* e) noexcept nogil:
    return tile_size(&e.centre) if e.by_component else plane_size(&e.centre)


cdef inline void widen_to(const Enclosure* e, Size i, Lanes carried, Lanes added) noexcept nogil:
    """Sets a radius from what the sources' radii become, and what the operation adds to that."""
    e.radius[i] = carried + added
    if e.added:
        e.added[i] = added


cdef inline void add_nothing(const Enclosure* e) noexcept nogil:
    if e.added:
        fill(e.added, radius_size(e), 0)


cdef inline Enclosure by_radius(const Enclosure* e) noexcept nogil:
    """The same memory with one radius a unit: components that have their own become real units."""
    cdef Enclosure view = e[0]
    if e.by_component:
        view.centre.units *= view.centre.dim
        view.centre.dim = 1
    return view


cdef inline bint is_like(const Enclosure* e, int dim, Size directions) noexcept nogil:
    return e.centre.dim == dim and e.directions == directions and not e.ball


cdef inline Enclosure known_as(const Enclosure* e, int dim, Size directions) noexcept nogil:
    """Given constants for which `is_like` holds, this lets the compiler unroll the loops below."""
    cdef Enclosure same = e[0]
    same.centre.dim, same.directions, same.ball = dim, directions, 0
    return same


cdef void merge_radii(Enclosure* e, Lanes* radius) noexcept nogil:
    """From a radius per component to the ball around that box, which is written to `radius`."""
    cdef Size i, n = plane_size(&e.centre)
    for i in range(n):
        radius[i] = fma(SUM_MARGIN, scaled_length(e.radius + i, e.centre.dim, n, 1), length_floor())
    e.radius, e.by_component = radius, False


cdef void repeat_radii(Enclosure* e) noexcept nogil:
    """From a ball to the box around it."""
    cdef Size n = plane_size(&e.centre)
    cdef int c
    for c in range(1, e.centre.dim):
        copy(e.radius + c * n, e.radius, n)
    e.by_component = True


cdef inline real ball_floor(const Enclosure* e) noexcept nogil:
    """Each square may underflow."""
    return length_floor() * e.ball


cdef inline Lanes linear_reach(const Enclosure* e, Size i) noexcept nogil:
    """How far the directions carry number i. Two span a parallelogram, whose far point is a corner.

    Those of a ball reach no farther than the root of all their squares. So the lengths, each times
    its |t|, add up to √2 reaches at most, as the rounding budgets assume.
    """
    cdef Size d = 0, n = plane_size(&e.centre), size = tile_size(&e.centre)
    cdef const Lanes* first = direction(e, 0) + i
    cdef Lanes total = 0, squares, cross, u, v
    cdef int c
    if e.ball:
        total = scaled_length(first, e.ball * e.centre.dim, n, 1) + ball_floor(e)
        first += e.ball * size
        d = e.ball
    while d + 2 <= e.directions:
        squares = 0
        cross = 0
        for c in range(e.centre.dim):
            u = first[c * n]
            v = first[size + c * n]
            squares = fma(u, u, fma(v, v, squares))
            cross = fma(u, v, cross)
        total = total + (sqrt(fma(2, fabs(cross), squares)) + length_floor())
        first += 2 * size
        d += 2
    return total + scaled_length(first, e.centre.dim, n, 1) if d < e.directions else total


cdef inline Lanes reach_of(const Enclosure* e, Size i) noexcept nogil:
    """The farthest that number i gets from its centre, given one radius for it."""
    return fma(SUM_MARGIN, linear_reach(e, i) + e.radius[i], length_floor())


cdef inline Lanes centre_length(const Enclosure* e, Size i) noexcept nogil:
    return scaled_length(e.centre.data + i, e.centre.dim, plane_size(&e.centre), 1)


cdef inline Lanes size_of(const Enclosure* e, Size i) noexcept nogil:
    """The greatest length of number i."""
    return within_range(centre_length(e, i) + reach_of(e, i))


cdef inline Lanes part_reach(const Enclosure* e, Size at) noexcept nogil:
    """How far the directions carry one component."""
    cdef Size d, size = tile_size(&e.centre)
    cdef Lanes total = 0
    if e.ball:
        total = scaled_length(direction(e, 0) + at, e.ball, size, 1) + ball_floor(e)
    for d in range(e.ball, e.directions):
        total = total + fabs(e.centre.data[(1 + d) * size + at])
    return total
