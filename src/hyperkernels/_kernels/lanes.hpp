// Names the vector types of one instruction set and precision. The mathematics is in Cython.
#pragma once
#include <limits>
#include <utility>
#include <xsimd/xsimd.hpp>

using real = HK_REAL;
using Arch = xsimd::default_arch;
using Lanes = xsimd::batch<real, Arch>;
using Mask = Lanes::batch_bool_type;
using Bits = xsimd::batch<xsimd::as_unsigned_integer_t<real>, Arch>;
using Limits = std::numeric_limits<real>;

constexpr int WIDTH = Lanes::size;
#if XSIMD_WITH_AVX512F || XSIMD_WITH_NEON64
constexpr int REGISTERS = 32;
#else
constexpr int REGISTERS = 16;
#endif

// Vectors between pieces of scratch, which AddressSanitizer lets nothing touch.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
constexpr int GUARD = 8;
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
constexpr int GUARD = 0;
#endif

#if XSIMD_WITH_NEON64
// In float32 xsimd only estimates these two, as 32-bit ARM must.
namespace xsimd::kernel {
using Floats = batch<float, Arch>;
template <>
inline Floats div<Arch>(const Floats& a, const Floats& b, requires_arch<neon>) noexcept {
    return vdivq_f32(a, b);
}
template <>
inline Floats sqrt<Arch>(const Floats& x, requires_arch<neon>) noexcept { return vsqrtq_f32(x); }
}
#endif

inline Bits to_bits(Lanes x) { return xsimd::bitwise_cast<Bits::value_type>(x); }
inline Lanes from_bits(Bits x) { return xsimd::bitwise_cast<real>(x); }

// xsimd converts between precisions through memory, in halves that stall the next load.
template <class Stored>
inline Lanes load_converted(const Stored* source) {
    typedef Stored Given __attribute__((vector_size(WIDTH * sizeof(Stored)), aligned(1)));
    typedef real Wanted __attribute__((vector_size(sizeof(Lanes))));
    return Lanes::register_type(__builtin_convertvector(*(const Given*)source, Wanted));
}

inline Lanes choose(Mask m, Lanes a, Lanes b) { return xsimd::select(m, a, b); }

// Unlike xsimd's max and min, these keep a NaN in x on every instruction set. Hiding the limit
// from the compiler lets a constant one take a single instruction too.
inline Lanes hidden(Lanes x) { asm("" : "+x"(x.data)); return x; }
inline Lanes at_least(Lanes x, Lanes low) { low = hidden(low); return x.data < low.data ? low.data : x.data; }
inline Lanes at_most(Lanes x, Lanes high) { high = hidden(high); return high.data < x.data ? high.data : x.data; }

// Half of the zip, or of the unzip, of two vectors, in items of SIZE lanes within groups of GROUP
// lanes. Shuffles inside a 128-bit block and of whole blocks are the cheap ones; xsimd has neither.
constexpr int BLOCK = 16 / sizeof(real);
template <bool ZIP, int SIZE, int GROUP, int HALF>
constexpr int source(int lane) {
    int items = GROUP / SIZE, k = lane % GROUP / SIZE;
    int item = ZIP ? k / 2 + k % 2 * items + HALF * items / 2 : 2 * k + HALF;
    return item / items * WIDTH + lane / GROUP * GROUP + item % items * SIZE + lane % SIZE;
}
template <bool ZIP, int SIZE, int GROUP, int HALF, int... LANE>
inline Lanes shuffled(Lanes a, Lanes b, std::integer_sequence<int, LANE...>) {
    return __builtin_shufflevector(a.data, b.data, source<ZIP, SIZE, GROUP, HALF>(LANE)...);
}
template <bool ZIP, int SIZE, int GROUP>
inline void shuffle(Lanes a, Lanes b, Lanes* first, Lanes* second) {
    *first = shuffled<ZIP, SIZE, GROUP, 0>(a, b, std::make_integer_sequence<int, WIDTH>());
    *second = shuffled<ZIP, SIZE, GROUP, 1>(a, b, std::make_integer_sequence<int, WIDTH>());
}
