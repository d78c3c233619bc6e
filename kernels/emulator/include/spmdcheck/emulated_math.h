// Vector types, and the arithmetic that CUDA adds to C's. Fast approximations are computed exactly.
#pragma once

#include <math.h>

#include <type_traits>

#include "emulator.h"

#define SPMDCHECK_VECTOR_OF_THREE(name, T) \
  struct name##3 { T x, y, z; };

#define SPMDCHECK_VECTORS(name, T)                                              \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  SPMDCHECK_INLINE name##1 make_##name##1(T x) { return {x}; }                  \
  SPMDCHECK_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }          \
  SPMDCHECK_INLINE name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }  \
  SPMDCHECK_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

#define SPMDCHECK_ALL_VECTORS(name, T) SPMDCHECK_VECTOR_OF_THREE(name, T) SPMDCHECK_VECTORS(name, T)

SPMDCHECK_VECTORS(uint, unsigned)
SPMDCHECK_ALL_VECTORS(char, signed char)
SPMDCHECK_ALL_VECTORS(uchar, unsigned char)
SPMDCHECK_ALL_VECTORS(short, short)
SPMDCHECK_ALL_VECTORS(ushort, unsigned short)
SPMDCHECK_ALL_VECTORS(int, int)
SPMDCHECK_ALL_VECTORS(long, long)
SPMDCHECK_ALL_VECTORS(ulong, unsigned long)
SPMDCHECK_ALL_VECTORS(longlong, long long)
SPMDCHECK_ALL_VECTORS(ulonglong, unsigned long long)
SPMDCHECK_ALL_VECTORS(float, float)
SPMDCHECK_ALL_VECTORS(double, double)

// As on a GPU, these drop a NaN. They are not templates, so that they win over `using namespace std`.
#define SPMDCHECK_MIN_MAX(R, A, B)                                                 \
  SPMDCHECK_INLINE R min(A a, B b) { return (R)b < (R)a || a != a ? (R)b : (R)a; } \
  SPMDCHECK_INLINE R max(A a, B b) { return (R)b > (R)a || a != a ? (R)b : (R)a; }
#define SPMDCHECK_MIN_MAX_PAIRS(R, Other) \
  SPMDCHECK_MIN_MAX(Other, Other, Other)  \
  SPMDCHECK_MIN_MAX(R, R, R)              \
  SPMDCHECK_MIN_MAX(R, R, Other)          \
  SPMDCHECK_MIN_MAX(R, Other, R)
SPMDCHECK_MIN_MAX_PAIRS(unsigned, int)
SPMDCHECK_MIN_MAX_PAIRS(unsigned long, long)
SPMDCHECK_MIN_MAX_PAIRS(unsigned long long, long long)
SPMDCHECK_MIN_MAX_PAIRS(double, float)

#define SPMDCHECK_UNARY(R, name, T, result) \
  SPMDCHECK_INLINE R name(T a) { return result; }
#define SPMDCHECK_BINARY(T, name, result) \
  SPMDCHECK_INLINE T name(T a, T b) { return result; }

SPMDCHECK_BINARY(unsigned, umin, min(a, b))
SPMDCHECK_BINARY(unsigned, umax, max(a, b))
SPMDCHECK_BINARY(long long, llmin, min(a, b))
SPMDCHECK_BINARY(long long, llmax, max(a, b))
SPMDCHECK_BINARY(unsigned long long, ullmin, min(a, b))
SPMDCHECK_BINARY(unsigned long long, ullmax, max(a, b))
SPMDCHECK_BINARY(int, __mulhi, (int64_t{a} * b) >> 32)
SPMDCHECK_BINARY(unsigned, __umulhi, (uint64_t{a} * b) >> 32)
SPMDCHECK_BINARY(unsigned long long, __umul64hi, (static_cast<__uint128_t>(a) * b) >> 64)
SPMDCHECK_BINARY(float, __fadd_rn, a + b)
SPMDCHECK_BINARY(float, __fsub_rn, a - b)
SPMDCHECK_BINARY(float, __fmul_rn, (a * b))
SPMDCHECK_BINARY(float, __fdiv_rn, a / b)
SPMDCHECK_BINARY(float, __fdividef, a / b)
SPMDCHECK_BINARY(float, fdividef, a / b)
SPMDCHECK_BINARY(double, __dadd_rn, a + b)
SPMDCHECK_BINARY(double, __dsub_rn, a - b)
SPMDCHECK_BINARY(double, __dmul_rn, (a * b))
SPMDCHECK_BINARY(double, __ddiv_rn, a / b)
SPMDCHECK_INLINE float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
SPMDCHECK_INLINE double __fma_rn(double a, double b, double c) { return fma(a, b, c); }

SPMDCHECK_UNARY(float, __frcp_rn, float, 1 / a)
SPMDCHECK_UNARY(float, __fsqrt_rn, float, sqrtf(a))
SPMDCHECK_UNARY(float, __frsqrt_rn, float, 1 / sqrt(double{a}))
SPMDCHECK_UNARY(double, __dsqrt_rn, double, sqrt(a))
SPMDCHECK_UNARY(float, __saturatef, float, min(max(a, 0.0F), 1.0F))
SPMDCHECK_UNARY(float, spmdcheck_rsqrt, float, __frsqrt_rn(a))
SPMDCHECK_UNARY(double, spmdcheck_rsqrt, double, 1 / sqrt(a))

// The C library may declare these names itself.
#define rsqrt spmdcheck_rsqrt
#define rsqrtf __frsqrt_rn
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf

SPMDCHECK_UNARY(int, __float_as_int, float, __builtin_bit_cast(int, a))
SPMDCHECK_UNARY(unsigned, __float_as_uint, float, __builtin_bit_cast(unsigned, a))
SPMDCHECK_UNARY(float, __int_as_float, int, __builtin_bit_cast(float, a))
SPMDCHECK_UNARY(float, __uint_as_float, unsigned, __builtin_bit_cast(float, a))
SPMDCHECK_UNARY(long long, __double_as_longlong, double, __builtin_bit_cast(long long, a))
SPMDCHECK_UNARY(double, __longlong_as_double, long long, __builtin_bit_cast(double, a))

SPMDCHECK_UNARY(int, __float2int_rz, float, a != a ? 0 : min(max(double{a}, -2147483648.0), 2147483647.0))
SPMDCHECK_UNARY(int, __float2int_rn, float, __float2int_rz(nearbyintf(a)))
SPMDCHECK_UNARY(int, __float2int_rd, float, __float2int_rz(floorf(a)))
SPMDCHECK_UNARY(int, __float2int_ru, float, __float2int_rz(ceilf(a)))
SPMDCHECK_UNARY(unsigned, __float2uint_rz, float, min(max(double{a}, 0.0), 4294967295.0))
SPMDCHECK_UNARY(unsigned, __float2uint_rn, float, __float2uint_rz(nearbyintf(a)))
SPMDCHECK_UNARY(long long, __float2ll_rz, float, a >= 0x1p63F ? INT64_MAX : (long long)max(a, -0x1p63F))
SPMDCHECK_UNARY(long long, __float2ll_rn, float, __float2ll_rz(nearbyintf(a)))
SPMDCHECK_UNARY(float, __ull2float_rn, unsigned long long, a)
SPMDCHECK_UNARY(double, __int2double_rn, int, a)
SPMDCHECK_UNARY(double, __ll2double_rn, long long, a)
SPMDCHECK_UNARY(double, __drcp_rn, double, 1 / a)
SPMDCHECK_UNARY(int, __double2hiint, double, __double_as_longlong(a) >> 32)
SPMDCHECK_UNARY(int, __double2loint, double, __double_as_longlong(a))
SPMDCHECK_INLINE double __hiloint2double(unsigned high, unsigned low) {
  return __longlong_as_double(uint64_t{high} << 32 | low);
}
SPMDCHECK_UNARY(float, __int2float_rn, int, a)
SPMDCHECK_UNARY(float, __uint2float_rn, unsigned, a)
SPMDCHECK_UNARY(float, __ll2float_rn, long long, a)
SPMDCHECK_UNARY(float, __double2float_rn, double, a)

SPMDCHECK_UNARY(int, __popc, unsigned, __builtin_popcount(a))
SPMDCHECK_UNARY(int, __popcll, unsigned long long, __builtin_popcountll(a))
SPMDCHECK_UNARY(int, __ffs, int, __builtin_ffs(a))
SPMDCHECK_UNARY(int, __ffsll, long long, __builtin_ffsll(a))
SPMDCHECK_UNARY(int, __clz, int, a == 0 ? 32 : __builtin_clz(a))
SPMDCHECK_UNARY(int, __clzll, long long, a == 0 ? 64 : __builtin_clzll(a))

SPMDCHECK_INLINE unsigned long long __brevll(unsigned long long a) {
  a = __builtin_bswap64(a);
  a = (a & 0x0f0f0f0f0f0f0f0f) << 4 | (a >> 4 & 0x0f0f0f0f0f0f0f0f);
  a = (a & 0x3333333333333333) << 2 | (a >> 2 & 0x3333333333333333);
  return (a & 0x5555555555555555) << 1 | (a >> 1 & 0x5555555555555555);
}
SPMDCHECK_UNARY(unsigned, __brev, unsigned, __brevll(a) >> 32)

SPMDCHECK_BINARY(int, __mul24, (a << 8 >> 8) * (b << 8 >> 8))
SPMDCHECK_BINARY(unsigned, __umul24, (a & 0xffffff) * (b & 0xffffff))

SPMDCHECK_INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) << shift % 32 >> 32;
}
SPMDCHECK_INLINE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) >> shift % 32;
}
SPMDCHECK_INLINE unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i)
    result |= ((uint64_t{high} << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

/// The `offset`-th set bit, counting up from `base` or, if negative, down from it.
SPMDCHECK_INLINE unsigned __fns(unsigned mask, unsigned base, int offset) {
  if (offset == 0) return (mask >> base & 1) != 0 ? base : ~0U;
  const int step = offset > 0 ? 1 : -1;
  for (; base < 32; base += step) {
    if ((mask >> base & 1) != 0 && (offset -= step) == 0) return base;
  }
  return ~0U;
}

template <class T>
SPMDCHECK_INLINE T __ldcv(const T* at) {
  return *static_cast<const volatile T*>(at);
}
template <class T>
SPMDCHECK_INLINE T __ldg(const T* at) {
  return *at;
}
template <class T>
SPMDCHECK_INLINE void __stwb(T* at, std::common_type_t<T> value) {
  *at = value;
}
#define __ldca __ldg
#define __ldcg __ldg
#define __ldcs __ldg
#define __ldlu __ldg
#define __stwt __stwb
#define __stcg __stwb
#define __stcs __stwb
