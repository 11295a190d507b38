# A bilinear scheme, a b = W ((U a) ∘ (V b)), in the sparse form that the kernels read.
#
# Uses:
#   nothing beyond base/

cdef struct Mix:
    # The distinct rows of U or V: row r has the entries from starts[r] to starts[r + 1].
    int rows
    int dim
    int* starts
    int* parts
    real* factors


cdef struct Term:
    # One entry of W: `factor` times a real product goes to component `part` of the result.
    int left
    int right
    int part
    bint opens  # the first term to reach that component
    real factor


cdef struct Scheme:
    Mix left
    Mix right
    int dim
    int products
    bint is_full  # in a direct scheme: every component of either factor reaches every one
    int* starts  # each product's terms
    Term* terms


cdef class Bilinear(Arena):
    """A scheme from the rows of U and V, the pair of rows in each product, and W."""

    cdef Scheme scheme
    cdef bint is_xor_table  # in a direct scheme: e_i e_j = ±e_(i xor j), with a unit
    cdef real signs[16]

    def __init__(self, left, right, pairs, out):
        cdef Scheme* s = &self.scheme
        cdef Term* term
        cdef int p
        self.read_mix(&s.left, left)
        self.read_mix(&s.right, right)
        s.dim, s.products = out.shape
        s.starts = <int*>self.zeroed(s.products + 1, sizeof(int))
        s.terms = term = <Term*>self.allocate(out.size, sizeof(Term))
        reached = [
            {(pairs[p, side], part) for part, p in zip(*out.nonzero())} for side in range(2)
        ]
        s.is_full = len(reached[0]) + len(reached[1]) == (s.left.rows + s.right.rows) * s.dim
        # A component that no product reaches still has to be written.
        unopened = set(range(s.dim))
        for p in range(s.products):
            for part in range(s.dim):
                if out[part, p] or (p == 0 and not out[part].any()):
                    term.left, term.right = pairs[p]
                    term.part = part
                    term.factor = out[part, p]
                    term.opens = part in unopened
                    unopened.discard(part)
                    term += 1
            s.starts[p + 1] = term - s.terms
        self.is_xor_table = s.dim in (2, 4) and term_count(s) == s.dim * s.dim and self.read_signs()

    cdef bint read_signs(self) noexcept:
        cdef int k, dim = self.scheme.dim
        cdef Term t
        for k in range(dim * dim):
            t = self.scheme.terms[k]
            if max(t.left, t.right) >= dim or t.part != t.left ^ t.right:
                return False
            if not (t.factor == 1 or (t.left and t.right and t.factor == -1)):
                return False
            self.signs[t.left * dim + t.right] = t.factor
        return True

    cdef int read_mix(self, Mix* mix, matrix) except -1:
        cdef int row, entry = 0
        mix.rows, mix.dim = matrix.shape
        mix.starts = <int*>self.zeroed(mix.rows + 1, sizeof(int))
        mix.parts = <int*>self.allocate(matrix.size, sizeof(int))
        mix.factors = <real*>self.allocate(matrix.size, sizeof(real))
        for row in range(mix.rows):
            for part in matrix[row].nonzero()[0]:
                mix.parts[entry] = part
                mix.factors[entry] = matrix[row, part]
                entry += 1
            mix.starts[row + 1] = entry
        return 0


cdef inline int term_count(const Scheme* s) noexcept nogil:
    return s.starts[s.products]


cdef inline void mix_some(
    const int* parts, const real* factors, int count, bint adding,
    const Lanes* planes, Size plane, Size n, Lanes* out
) noexcept nogil:
    cdef const Lanes* sources[4]
    cdef Lanes weights[4]
    cdef Lanes total
    cdef Size i
    cdef int k
    for k in range(count):
        sources[k] = planes + parts[k] * plane
        weights[k] = factors[k]
    for i in range(n):
        total = fma(weights[0], sources[0][i], out[i]) if adding else weights[0] * sources[0][i]
        for k in range(1, count):
            total = fma(weights[k], sources[k][i], total)
        out[i] = total


cdef inline bint is_lone(const Mix* mix, int row) noexcept nogil:
    """Whether a row is one of the components as it stands."""
    cdef int first = mix.starts[row]
    return mix.starts[row + 1] == first + 1 and mix.factors[first] == 1


cdef const Lanes* mixed(
    const Mix* mix, int row, const Lanes* planes, Size plane, Size n, Lanes* room
) noexcept nogil:
    """n vectors of one row's combination of planes: in `room`, unless it is one of the planes."""
    cdef int first = mix.starts[row], count = mix.starts[row + 1] - first, done = 0
    cdef const int* parts = mix.parts + first
    cdef const real* factors = mix.factors + first
    if is_lone(mix, row):
        return planes + parts[0] * plane
    if count == 2:
        mix_some(parts, factors, 2, False, planes, plane, n, room)
        return room
    while done + 4 <= count:
        mix_some(parts + done, factors + done, 4, done > 0, planes, plane, n, room)
        done += 4
    while done < count:
        mix_some(parts + done, factors + done, 1, done > 0, planes, plane, n, room)
        done += 1
    return room


cdef void mix_all(
    const Mix* mix, const Lanes* planes, Size plane, Size n, Lanes* out, Size out_plane
) noexcept nogil:
    cdef int row
    cdef const Lanes* result
    for row in range(mix.rows):
        result = mixed(mix, row, planes, plane, n, out + row * out_plane)
        if result != out + row * out_plane:
            copy(out + row * out_plane, result, n)
