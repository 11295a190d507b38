// Names the vector types of one instruction set and precision. The mathematics is in Cython.
#pragma once
#include <complex>
#include <limits>
#include <xsimd/xsimd.hpp>

using real = HK_REAL;
using Arch = xsimd::default_arch;
using Lanes = xsimd::batch<real, Arch>;
using Mask = Lanes::batch_bool_type;
using Bits = xsimd::batch<xsimd::as_unsigned_integer_t<real>, Arch>;
using Pairs = xsimd::batch<std::complex<real>, Arch>;
using Limits = std::numeric_limits<real>;

constexpr int WIDTH = Lanes::size;
#if XSIMD_WITH_AVX512F || XSIMD_WITH_NEON64
constexpr int REGISTERS = 32;
#else
constexpr int REGISTERS = 16;
#endif

inline Bits to_bits(Lanes x) { return xsimd::bitwise_cast<Bits::value_type>(x); }
inline Lanes from_bits(Bits x) { return xsimd::bitwise_cast<real>(x); }

inline Lanes choose(Mask m, Lanes a, Lanes b) { return xsimd::select(m, a, b); }

// Unlike xsimd's max and min, these keep a NaN in x on every instruction set.
inline Lanes at_least(Lanes x, Lanes low) { return x.data < low.data ? low.data : x.data; }
inline Lanes at_most(Lanes x, Lanes high) { return high.data < x.data ? high.data : x.data; }
