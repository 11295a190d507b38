# Between whole numbers side by side and one vector per component, in registers.
#
# A round of zips rotates the bits of an element's index by one. Rounds on 128-bit blocks hand each
# block position its own run of numbers, and rounds within blocks then sort out the components.
#
# Uses:
#   nothing

cdef inline void shuffle_rounds(
    Lanes* x, int count, int size, bint zipping, bint blocks
) noexcept nogil:
    """log2(size) rounds over `count` vectors."""
    cdef Lanes old[16]
    cdef int level, k, half = count // 2
    for level in range(4):
        if 2 << level > size:
            return
        for k in range(count):
            old[k] = x[k]
        for k in range(half):
            if zipping and blocks:
                zip_blocks(old[k], old[half + k], x + 2 * k, x + 2 * k + 1)
            elif zipping:
                zip_lanes(old[k], old[half + k], x + 2 * k, x + 2 * k + 1)
            elif blocks:
                unzip_blocks(old[2 * k], old[2 * k + 1], x + k, x + half + k)
            else:
                unzip_lanes(old[2 * k], old[2 * k + 1], x + k, x + half + k)


cdef inline void deinterleave(Lanes* x, int count) noexcept nogil:
    """Numbers of `count` components, a power of two, to components. WIDTH of them transpose."""
    shuffle_rounds(x, count, WIDTH // BLOCK, True, True)
    shuffle_rounds(x, count, min(count, <int>BLOCK), count > BLOCK, False)


cdef inline void interleave(Lanes* x, int count) noexcept nogil:
    shuffle_rounds(x, count, min(count, <int>BLOCK), count <= BLOCK, False)
    shuffle_rounds(x, count, WIDTH // BLOCK, False, True)


cdef inline Lanes lane_sums(Lanes* x) noexcept nogil:
    """The sum across each of WIDTH vectors, which are overwritten."""
    cdef int k
    deinterleave(x, WIDTH)
    for k in range(1, WIDTH):
        x[0] = x[0] + x[k]
    return x[0]
