// CUDA's vector types, mathematics and bit intrinsics for g++.
#pragma once

typedef decltype(sizeof 0) size_t;
#define __align__(bytes) __attribute__((aligned(bytes)))

#define VECTORS(name, T)                                                   \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; };                     \
  struct name##3 { T x, y, z; };                                           \
  struct __align__(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }               \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }       \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(char, signed char)
VECTORS(uchar, unsigned char)
VECTORS(short, short)
VECTORS(ushort, unsigned short)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(longlong, long long)
VECTORS(ulonglong, unsigned long long)
VECTORS(float, float)
VECTORS(double, double)
#undef VECTORS

#define UNARY(name)                                                  \
  inline float name##f(float x) { return __builtin_##name##f(x); }   \
  inline float name(float x) { return __builtin_##name##f(x); }      \
  inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                           \
  inline float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); }    \
  inline double name(double x, double y) { return __builtin_##name(x, y); }
UNARY(sqrt) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(round)
UNARY(exp) UNARY(exp2) UNARY(log) UNARY(log2) UNARY(log10) UNARY(sin) UNARY(cos)
BINARY(fmin) BINARY(fmax) BINARY(pow) BINARY(fmod) BINARY(copysign) BINARY(nextafter) BINARY(hypot)
#undef UNARY
#undef BINARY
inline float rsqrtf(float x) { return 1 / sqrt(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float __expf(float x) { return exp(x); }
inline float __fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return fmin(fmax(x, 0.0f), 1.0f); }
inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline float ldexpf(float x, int power) { return __builtin_ldexpf(x, power); }
inline double ldexp(double x, int power) { return __builtin_ldexp(x, power); }
inline double frexp(double x, int* power) { return __builtin_frexp(x, power); }
inline long long llrint(double x) { return __builtin_llrint(x); }
inline long long llrintf(float x) { return __builtin_llrintf(x); }
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> T abs(T x) { return x < 0 ? -x : x; }
inline long long llabs(long long x) { return abs(x); }

#define EXTREMES(Result, A, B)                                               \
  inline Result min(A a, B b) { return (Result)a < (Result)b ? a : b; }      \
  inline Result max(A a, B b) { return (Result)a > (Result)b ? a : b; }
#define SIGNED_AND_UNSIGNED(T)                                               \
  EXTREMES(T, T, T) EXTREMES(unsigned T, unsigned T, unsigned T)             \
  EXTREMES(unsigned T, T, unsigned T) EXTREMES(unsigned T, unsigned T, T)
SIGNED_AND_UNSIGNED(int)
SIGNED_AND_UNSIGNED(long long)
#undef EXTREMES
inline float min(float a, float b) { return fmin(a, b); }
inline float max(float a, float b) { return fmax(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }

namespace emulator {

// Plain products and sums are fused, as on a GPU. Passing through memory forbids that.
template <class T> T unfused(T value) {
  volatile T kept = value;
  return kept;
}

// One step from the nearest value, if that lies on the wrong side of the exact one.
inline float rounded_towards(double exact, float direction) {
  const float nearest = float(exact);
  const bool wrong = direction > 0 ? nearest < exact : nearest > exact;
  return wrong ? nextafter(nearest, direction * __builtin_inff()) : nearest;
}

// A GPU saturates where C++ leaves the result undefined.
template <class Integer> Integer saturated(double x) {
  constexpr bool is_signed = Integer(-1) < 0;
  constexpr Integer most = Integer(~0ull >> (64 - 8 * sizeof(Integer) + is_signed));
  constexpr Integer least = is_signed ? -most - 1 : 0;
  return x >= double(most) ? most : x > double(least) ? Integer(x) : least;
}

}  // namespace emulator

#define ROUNDED(prefix, T)                                                                      \
  inline T prefix##add_rn(T x, T y) { return emulator::unfused(x) + emulator::unfused(y); }     \
  inline T prefix##sub_rn(T x, T y) { return emulator::unfused(x) - emulator::unfused(y); }     \
  inline T prefix##mul_rn(T x, T y) { return emulator::unfused(x * y); }                        \
  inline T prefix##div_rn(T x, T y) { return x / y; }                                           \
  inline T prefix##rcp_rn(T x) { return 1 / x; }                                                \
  inline T prefix##sqrt_rn(T x) { return sqrt(x); }
ROUNDED(__f, float)
ROUNDED(__d, double)
#undef ROUNDED
inline float __fmaf_rn(float x, float y, float z) { return fma(x, y, z); }
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define TO_INTEGER(From, name, To)                                                         \
  inline To __##From##2##name##_rn(From x) { return emulator::saturated<To>(rint(x)); }    \
  inline To __##From##2##name##_rz(From x) { return emulator::saturated<To>(trunc(x)); }   \
  inline To __##From##2##name##_rd(From x) { return emulator::saturated<To>(floor(x)); }   \
  inline To __##From##2##name##_ru(From x) { return emulator::saturated<To>(ceil(x)); }    \
  inline From __##name##2##From##_rn(To x) { return From(x); }
#define CONVERSIONS(From)                                  \
  TO_INTEGER(From, int, int) TO_INTEGER(From, uint, unsigned) \
  TO_INTEGER(From, ll, long long) TO_INTEGER(From, ull, unsigned long long)
CONVERSIONS(float)
CONVERSIONS(double)
#undef CONVERSIONS
inline float __double2float_rn(double x) { return float(x); }
inline float __double2float_rd(double x) { return emulator::rounded_towards(x, -1); }
inline float __double2float_ru(double x) { return emulator::rounded_towards(x, 1); }
inline float __double2float_rz(double x) { return emulator::rounded_towards(x, x < 0 ? 1 : -1); }

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed |= (x >> bit & 1) << (63 - bit);
  return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return 1ull * x * y >> 32; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return (unsigned __int128)x * y >> 64;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) << min(shift, 32u) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) >> min(shift, 32u);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_lc(low, high, shift & 31);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_rc(low, high, shift & 31);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = 1ull * high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}
