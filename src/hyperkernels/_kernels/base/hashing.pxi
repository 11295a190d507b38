# Random choices that are functions of a key, so that any thread can make any of them.
#
# Uses:
#   nothing

cdef inline uint64_t scrambled(uint64_t x) noexcept nogil:
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef void permute(int64_t* order, Size n, Size count, uint64_t key) noexcept nogil:
    """Apply a keyed permutation of range(count): a Feistel network, which needs no table."""
    cdef int bits = 2, low_bits, turn
    cdef uint64_t x, low, high, low_mask, high_mask
    cdef Size i
    while (<Size>1) << bits < count:
        bits += 1
    low_bits = bits // 2
    low_mask = (1ULL << low_bits) - 1
    high_mask = (1ULL << (bits - low_bits)) - 1
    if not key:
        return
    for i in range(n):
        x = order[i]
        while True:  # follow the cycle until it is back in range
            low = x & low_mask
            high = x >> low_bits
            for turn in range(2):
                high ^= scrambled(key + 4 * low + 2 * turn) & high_mask
                low ^= scrambled(key + 4 * high + 2 * turn + 1) & low_mask
            x = high << low_bits | low
            if x < <uint64_t>count:
                break
        order[i] = x
