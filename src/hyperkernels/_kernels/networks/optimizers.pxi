# SGD with momentum and Adam, real component by real component.
#
# Uses:
#   nothing beyond base/

cdef struct Recipe:
    bint adam
    bint cosine
    Size period  # epochs in one round of the cosine
    double learning_rate
    double momentum  # Adam's β₁
    double second_momentum
    double epsilon
    double weight_decay
    double clip_norm  # 0 for none
    bint shuffle
    uint64_t seed


cdef struct Step:
    # One update's constants, with Adam's bias corrections folded in.
    bint adam
    real gradient_scale
    real rate
    real epsilon
    real keep
    real momentum
    real second_momentum
    real fresh
    real second_fresh


cdef Step plan_step(const Recipe* r, double elapsed, int64_t number) noexcept nogil:
    """`elapsed` is the share of the schedule behind us, and `number` counts updates from 1."""
    cdef double rate = r.learning_rate, correction
    cdef Step s
    if r.cosine:
        rate *= 0.5 + 0.5 * math.cos(math.M_PI * elapsed)
    s.adam = r.adam
    s.gradient_scale = 1
    s.keep = 1 - rate * r.weight_decay
    s.momentum = r.momentum
    s.second_momentum = r.second_momentum
    s.fresh = 1 - r.momentum if r.adam else 1
    s.second_fresh = 1 - r.second_momentum
    s.epsilon = 0
    if r.adam:
        correction = math.sqrt(1 - math.pow(r.second_momentum, number))
        rate *= correction / (1 - math.pow(r.momentum, number))
        s.epsilon = max(r.epsilon * correction, <double>SMALLEST)
    s.rate = rate
    return s


cdef struct Moving:
    # The same stretch of each array that an update reads or writes.
    const Lanes* gradients
    const Lanes* old
    Lanes* updated
    Lanes* firsts
    Lanes* seconds


cdef bint take_step(Step s, Moving m, Size n, bint decays) noexcept nogil:
    """Update n vectors, and say whether all came out finite."""
    cdef Lanes g, move, second, weight, probe = 0, keep = splat(s.keep if decays else 1)
    cdef Size i
    for i in range(n):
        g = m.gradients[i] * s.gradient_scale
        move = fma(s.momentum, m.firsts[i], s.fresh * g)
        # Moments of idle weights would decay into subnormal numbers, which are slow.
        m.firsts[i] = select(fabs(move) < SMALLEST * 2.0**24, 0, move)
        if s.adam:
            second = fma(s.second_momentum, m.seconds[i], s.second_fresh * g * g)
            m.seconds[i] = at_least(second, SMALLEST * 2.0**24)
            move = move / (sqrt(second) + splat(s.epsilon)) + nan_unless_finite(second)
        weight = fnma(s.rate, move, keep * m.old[i])
        m.updated[i] = weight
        probe = bit_or(probe, nan_unless_finite(weight))
    return not any_lane(is_nan(probe))
