# From outputs to classes. A readout turns outputs into planes of evidence: either a score for each
# class, of which the largest wins, or a lead for each bit of the class's number.
#
# Uses:
#   networks/distances: Codes FOR_ORDER FOR_SOFTMAX FOR_VALUES Purpose score_codes
#   operations/operation: Form units_of

cpdef enum ReadoutKind:
    REAL_READOUT
    MODULUS_READOUT
    NEAREST_READOUT
    SIGN_READOUT  # one bit, set above its level
    QUADRANT_READOUT  # a bit per component, set from its level on


cdef enum:
    UNDEFINED = -1  # the largest value of any unsigned type


cdef struct Readout:
    ReadoutKind kind
    Size planes  # of evidence
    const real* constants  # levels unless all are 0, or codes as [class][component][unit]
    const int* owners  # each quadrant's class, if some share one


cdef inline bint reads_bits(const Readout* r) noexcept nogil:
    return r.kind in (SIGN_READOUT, QUADRANT_READOUT)


cdef inline Size score_count(const Readout* r) noexcept nogil:
    return (<Size>1) << r.planes if reads_bits(r) else r.planes


cdef inline Size decision_planes(const Readout* r) noexcept nogil:
    """Room for the evidence, and after it the scores or the labels."""
    return r.planes + score_count(r) + 1


cdef class Rule:
    cdef Readout readout
    cdef cnp.ndarray constants
    cdef cnp.ndarray owners

    def __init__(self, *, ReadoutKind kind, Size planes, cnp.ndarray constants, cnp.ndarray owners):
        self.constants, self.owners = constants, owners
        self.readout = Readout(
            kind, planes, <const real*>data_or_null(constants), <const int*>data_or_null(owners)
        )

    cdef Readout for_outputs(self, Form form) except *:
        cdef const Readout* r = &self.readout
        cdef Size size = form.dim * units_of(form), constants = r.planes
        cdef bint fits = r.planes <= (size if reads_bits(r) else units_of(form))
        if r.kind == NEAREST_READOUT:
            constants, fits = r.planes * size, r.constants != NULL
        elif r.kind == MODULUS_READOUT:
            fits = r.planes == units_of(form)
        fits &= not r.constants or cnp.PyArray_SIZE(self.constants) == constants
        if not fits or (r.owners and cnp.PyArray_SIZE(self.owners) != score_count(r)):
            raise ValueError(f"the readout does not fit {units_of(form)} outputs")
        return self.readout


cdef inline Codes codes_of(const Readout* r, const Tile* y) noexcept nogil:
    return Codes(r.constants, r.planes, y.dim * y.units)


cdef void shrink_overflowing_lengths(const Tile* y, Lanes* lengths) noexcept nogil:
    """Sample by sample. Lengths that differ stay so far apart that a softmax gives 0 and 1."""
    cdef real shrink = 2.0**-70 if SINGLE else 2.0**-520  # so that no square overflows
    cdef Size i, unit, at
    cdef Mask overflows
    for i in range(y.width):
        overflows = largest_part(lengths + i, y.units, y.width) > LARGEST
        for unit in range(y.units):
            at = unit * y.width + i
            lengths[at] = select(
                overflows, scaled_length(y.data + at, y.dim, plane_size(y), shrink), lengths[at]
            )


cdef void score_lengths(const Tile* y, Lanes* scores, Purpose purpose) noexcept nogil:
    cdef Size i, n = plane_size(y)
    cdef Lanes length, longest = 0
    for i in range(n):
        scores[i] = length = length_of(y.data + i, y.dim, n)
        longest = at_least(longest, length)
    if purpose != FOR_VALUES and any_lane(longest > LARGEST):
        shrink_overflowing_lengths(y, scores)


cdef const Lanes* read_evidence(
    const Readout* r, const Tile* y, Lanes* room, Purpose purpose=FOR_SOFTMAX
) noexcept nogil:
    cdef Size j, i, width = y.width
    if r.kind == MODULUS_READOUT:
        score_lengths(y, room, purpose)
    elif r.kind == NEAREST_READOUT:
        score_codes(codes_of(r, y), y, room, purpose)
    elif r.constants:
        for j in range(r.planes):
            for i in range(width):
                room[j * width + i] = y.data[j * width + i] - r.constants[j]
    else:
        return y.data
    return room


cdef void pull_evidence(
    const Readout* r, const Tile* y, const Lanes* gradient, Lanes* out
) noexcept nogil:
    """From the gradient at the evidence to the gradient at the outputs."""
    cdef Size j, i, k, width = y.width, n = plane_size(y), count = y.dim * y.units
    cdef Lanes gap
    if r.kind == MODULUS_READOUT:
        copy(out, y.data, y.dim * n)
        for i in range(n):
            to_axis(out + i, y.dim, n)
            for k in range(y.dim):
                out[k * n + i] = out[k * n + i] * gradient[i]
        return
    fill(out, y.dim * n, 0)
    if r.kind != NEAREST_READOUT:
        copy(out, gradient, r.planes * width)
        return
    for j in range(r.planes):
        for k in range(count):
            for i in range(width):
                gap = r.constants[j * count + k] - y.data[k * width + i]
                out[k * width + i] = fma(gap + gap, gradient[j * width + i], out[k * width + i])


cdef void write_scores(
    const Readout* r, const Lanes* evidence, Size width, Lanes* scores
) noexcept nogil:
    cdef Size bit, i, half
    if not reads_bits(r):
        copy(scores, evidence, r.planes * width)
        return
    fill(scores, width, 0)
    for bit in range(r.planes):
        half = width << bit
        for i in range(half):
            scores[half + i] = scores[i] + evidence[bit * width + i % width]


cdef void write_logits(
    const Readout* r, const Lanes* evidence, Size width, Lanes* logits
) noexcept nogil:
    """Scores for a softmax. A quadrant's are less the best, so a large lead hides no small one."""
    cdef Size bit, i, half
    cdef Lanes lead
    if not reads_bits(r):
        copy(logits, evidence, r.planes * width)
        return
    fill(logits, width, 0)
    for bit in range(r.planes):
        half = width << bit
        for i in range(half):
            lead = evidence[bit * width + i % width]
            logits[half + i] = logits[i] + at_most(lead, 0)
            logits[i] = logits[i] - at_least(lead, 0)


cdef inline Lanes winner(const Readout* r, const Lanes* evidence, Size width) noexcept nogil:
    """The number of the winning score in each lane: the first, on ties."""
    cdef Size j
    cdef Lanes best = evidence[0], number = 0, index = 1
    if r.kind == SIGN_READOUT:
        return select(best > 0, 1, 0)
    if r.kind == QUADRANT_READOUT:
        for j in range(r.planes):
            number = number + select(evidence[j * width] >= 0, index, 0)
            index = index + index
        return number
    for j in range(1, r.planes):
        number = select(evidence[j * width] > best, index, number)
        best = at_least(best, evidence[j * width])
        index = index + 1
    return number


cdef inline void name_owners(const Readout* r, Lanes* numbers, Size width) noexcept nogil:
    cdef real* labels = <real*>numbers
    cdef Size i
    if not r.owners:
        return
    for i in range(width * WIDTH):
        if labels[i] >= 0:
            labels[i] = r.owners[<int>labels[i]]


cdef inline void decide_as(
    Readout r, const Lanes* outputs, Size count, const Lanes* evidence, Size width, Lanes* labels
) noexcept nogil:
    cdef Size i, k
    cdef Lanes probe
    for i in range(width):
        probe = nan_unless_finite(outputs[i])
        for k in range(1, count):
            probe = bit_or(probe, nan_unless_finite(outputs[k * width + i]))
        labels[i] = select(is_nan(probe), <real>UNDEFINED, winner(&r, evidence + i, width))


cdef void decide(const Readout* r, const Tile* y, Lanes* room, Lanes* labels) noexcept nogil:
    """Each sample's class, as a real number; UNDEFINED where an output is not finite."""
    cdef const Lanes* evidence = read_evidence(r, y, room, FOR_ORDER)
    decide_as(r[0], y.data, y.dim * y.units, evidence, y.width, labels)
    name_owners(r, labels, y.width)


cdef inline void write_labels(char* out, int itemsize, const real* labels, Size n) noexcept nogil:
    cdef Size i
    if itemsize == 1:
        for i in range(n):
            (<uint8_t*>out)[i] = <uint8_t><int>labels[i]
    elif itemsize == 2:
        for i in range(n):
            (<uint16_t*>out)[i] = <uint16_t><int>labels[i]
    else:
        for i in range(n):
            (<uint32_t*>out)[i] = <uint32_t><int>labels[i]


cdef inline Lanes soften(Lanes* scores, Size count, Size width, Lanes* top) noexcept nogil:
    """Softmax, in place, of one vector of samples. Its log-sum-exp is `top` plus log(result)."""
    cdef Size j
    cdef Lanes most = scores[0], total = 0, inverse
    for j in range(1, count):
        most = at_least(most, scores[j * width])
    for j in range(count):
        scores[j * width] = exp(scores[j * width] - most)
        total = total + scores[j * width]
    inverse = 1 / total
    for j in range(count):
        scores[j * width] = scores[j * width] * inverse
    top[0] = most
    return total
