# The kernels' own memory: blocks that tracemalloc sees, and pieces carved from them.
#
# Under AddressSanitizer a guard follows every block and piece, so that an overrun is caught even
# where it would land in our own memory. In other builds the guards take no room and no time.
#
# Uses:
#   nothing

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc

from hyperkernels._checks import require_scratch

cdef extern from "lanes.hpp" nogil:
    enum:
        GUARD  # vectors
    void forbid_bytes "ASAN_POISON_MEMORY_REGION"(const void*, Size)
    void permit_bytes "ASAN_UNPOISON_MEMORY_REGION"(const void*, Size)

cdef enum:
    ALIGNMENT = 64
    UNCHECKED_BYTES = 1 << 22  # less than any limit that Python could start under


cdef class Arena:
    """Aligned allocations that last as long as this object."""

    cdef void** newest  # each block starts with the address of the one before
    cdef Size bytes_held

    def __dealloc__(self):
        cdef void** older
        while self.newest != NULL:
            older = <void**>self.newest[0]
            PyMem_RawFree(self.newest)
            self.newest = older

    cdef void* allocate(self, Size count, Size size) except NULL:
        cdef double total = self.bytes_held + <double>count * size  # a Size could overflow
        if total > UNCHECKED_BYTES:
            require_scratch(total)
        cdef Size length = count * size
        cdef void** block = <void**>PyMem_RawMalloc(length + 2 * ALIGNMENT)
        if block == NULL:
            raise MemoryError(f"could not allocate {length:,} bytes of scratch")
        block[0] = self.newest
        self.newest = block
        self.bytes_held += length
        cdef char* padding = <char*>(block + 1)
        cdef char* start = padding + (ALIGNMENT - <size_t>padding % ALIGNMENT)
        forbid_bytes(padding, start - padding)
        forbid_bytes(start + length, <char*>block + 2 * ALIGNMENT - start)
        return start

    cdef void* zeroed(self, Size count, Size size) except NULL:
        return memset(self.allocate(count, size), 0, count * size)

    cdef Lanes* vectors(self, Size count) except NULL:
        return <Lanes*>self.allocate(count, sizeof(Lanes))


cdef struct Parcel:
    # Where one piece lies in a block, in vectors.
    Size start
    Size stop


cdef inline Parcel carve(Size* total, Size vectors) noexcept nogil:
    """Plan the next piece of a block, and add it to the `total` to allocate or `prepare`."""
    cdef Parcel parcel
    parcel.start = total[0]
    parcel.stop = parcel.start + vectors
    total[0] = parcel.stop + GUARD
    return parcel


cdef inline Lanes* carved(Lanes* block, Parcel parcel) noexcept nogil:
    """The piece itself. Its guard stays while the block does; in a job's scratch, for one task."""
    forbid_bytes(block + parcel.stop, GUARD * sizeof(Lanes))
    return block + parcel.start
