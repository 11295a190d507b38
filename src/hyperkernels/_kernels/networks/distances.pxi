# The nearest of some codes, at any scale.
#
# Far from the codes, squared distances round alike and then overflow; among tiny codes they vanish.
# Where they leave the winner in doubt, one sample's codes are compared in pairs, with no squares.
#
# Uses:
#   nothing beyond base/

cdef enum Purpose:
    # What scores must get right. For the last two they may change otherwise, to hold at any scale.
    FOR_VALUES
    FOR_ORDER
    FOR_SOFTMAX


cdef struct Codes:
    const real* parts  # [class][component][unit]
    Size classes
    Size size  # reals in one code


cdef struct Lead:
    # One squared distance less another is 16 size × side × gap, which may be out of range.
    double side
    double gap


cdef Lead lead_of(Codes codes, Size code, Size rival, const real* y, Size step) noexcept nogil:
    """|y - b|² - |y - a|² = (a - b)·((y - a) + (y - b)), in quarters so that no sum overflows."""
    cdef const real* a = codes.parts + code * codes.size
    cdef const real* b = codes.parts + rival * codes.size
    cdef double side = 0, offset = 0, gap = 0, u, v, w, share
    cdef Size k
    for k in range(codes.size):
        gap = max(gap, math.fabs(0.25 * a[k] - 0.25 * b[k]))
    if not gap:
        return Lead(0, 0)
    for k in range(codes.size):
        u, v, w = 0.25 * a[k], 0.25 * b[k], 0.25 * y[k * step]
        share = (u - v) / gap / codes.size
        if 16 * math.fabs(w) < math.fabs(u - v):  # apart, since codes of one length cancel exactly
            side += share * (w + w)
            offset += share * (u + v)
        else:
            side += share * ((w - u) + (w - v))
    return Lead(side - offset, gap)


cdef void settle_sample(
    Codes codes, const real* y, Size step, real* scores, bint relative
) noexcept nogil:
    """Rewrite one sample's scores, `step` apart, so that the nearest code's is the largest."""
    cdef Size j, best = 0
    cdef Lead lead
    for j in range(codes.size):
        if not math.isfinite(y[j * step]):
            return
    for j in range(1, codes.classes):
        if lead_of(codes, j, best, y, step).side > 0:
            best = j
    cdef real top = 0 if relative else scores[best * step]
    cdef double below = top - (SMALLEST - EPSILON * top)
    for j in range(codes.classes):
        lead = lead_of(codes, j, best, y, step)
        scores[j * step] = min(top + lead.side * lead.gap * 16 * codes.size, below)
    scores[best * step] = top


cdef void score_codes(Codes codes, const Tile* y, Lanes* scores, Purpose purpose) noexcept nogil:
    """Minus the squared distances."""
    # A lead below this share of the score may be wrong, or has lost too many bits for a softmax.
    cdef real doubt = 4 * (codes.size + 4) * EPSILON + (2.0**-8 if purpose == FOR_SOFTMAX else 0)
    cdef Size i, j, k, lane, width = y.width
    cdef Lanes total, gap, top, second, in_doubt
    for i in range(width):
        top = -INFINITE
        second = -LARGEST
        for j in range(codes.classes):
            total = 0
            for k in range(codes.size):
                gap = y.data[k * width + i] - codes.parts[j * codes.size + k]
                total = fnma(gap, gap, total)
            scores[j * width + i] = total
            second = at_least(second, at_most(top, total))
            top = at_least(top, total)
        in_doubt = select(top - second > fnma(doubt, top, SMALLEST), 0, 1)
        if not any_lane(in_doubt > 0):
            continue
        for lane in range(WIDTH):
            if (<real*>&in_doubt)[lane]:
                settle_sample(
                    codes, <real*>(y.data + i) + lane, width * WIDTH, <real*>(scores + i) + lane,
                    purpose != FOR_VALUES
                )
