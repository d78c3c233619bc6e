// What __half and __nv_bfloat16 have in common.
#pragma once

#include <cuda_runtime.h>

#include "spmdcheck/kernels/backend/small_floats.h"

#define SPMDCHECK_HALF_OPERATOR(T, op, name)                                                         \
  SPMDCHECK_INLINE T operator op(T a, T b) { return double{a.widened()} op b.widened(); }            \
  SPMDCHECK_INLINE T& operator op##=(T & a, T b) { return a = a op b; }                              \
  SPMDCHECK_INLINE T##_pair operator op(T##_pair a, T##_pair b) { return {a.x op b.x, a.y op b.y}; } \
  SPMDCHECK_INLINE T##_pair& operator op##=(T##_pair & a, T##_pair b) { return a = a op b; }         \
  SPMDCHECK_BINARY(T, name##_rn, a op b)                                                             \
  SPMDCHECK_BINARY(T, name, a op b)                                                                  \
  SPMDCHECK_BINARY(T##_pair, name##2, a op b)

#define SPMDCHECK_HALF_COMPARISON(T, op, name)                                       \
  SPMDCHECK_INLINE bool operator op(T a, T b) { return a.widened() op b.widened(); } \
  SPMDCHECK_INLINE bool name(T a, T b) { return a op b && a == a && b == b; }        \
  SPMDCHECK_INLINE bool name##u(T a, T b) { return a op b || a != a || b != b; }

/// Defines T and T_pair. `word` is what conversions call T: half, or bfloat16.
#define SPMDCHECK_HALF(T, Format, word)                                                                      \
  struct T##_raw {                                                                                           \
    unsigned short x;                                                                                        \
  };                                                                                                         \
  struct T {                                                                                                 \
    T() = default;                                                                                           \
    SPMDCHECK_INLINE T(T##_raw raw) : bits(raw.x) {}                                                         \
    SPMDCHECK_INLINE operator T##_raw() const { return {bits}; }                                             \
    template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>                         \
    SPMDCHECK_INLINE T(Number value) : bits(spmdcheck::detail::Format::encode(value)) {}                     \
    SPMDCHECK_INLINE operator float() const { return widened(); }                                            \
    SPMDCHECK_INLINE float widened() const { return spmdcheck::detail::Format::decode(bits); }               \
    uint16_t bits;                                                                                           \
  };                                                                                                         \
  struct alignas(4) T##_pair {                                                                               \
    T x, y;                                                                                                  \
  };                                                                                                         \
  SPMDCHECK_HALF_OPERATOR(T, +, __hadd)                                                                      \
  SPMDCHECK_HALF_OPERATOR(T, -, __hsub)                                                                      \
  SPMDCHECK_HALF_OPERATOR(T, *, __hmul)                                                                      \
  SPMDCHECK_HALF_OPERATOR(T, /, __hdiv)                                                                      \
  SPMDCHECK_HALF_COMPARISON(T, ==, __heq)                                                                    \
  SPMDCHECK_HALF_COMPARISON(T, !=, __hne)                                                                    \
  SPMDCHECK_HALF_COMPARISON(T, <, __hlt)                                                                     \
  SPMDCHECK_HALF_COMPARISON(T, <=, __hle)                                                                    \
  SPMDCHECK_HALF_COMPARISON(T, >, __hgt)                                                                     \
  SPMDCHECK_HALF_COMPARISON(T, >=, __hge)                                                                    \
  SPMDCHECK_UNARY(T, operator-, T, -a.widened())                                                             \
  SPMDCHECK_UNARY(T, __hneg, T, -a)                                                                          \
  SPMDCHECK_UNARY(T, __habs, T, fabsf(a))                                                                    \
  SPMDCHECK_UNARY(T, hsqrt, T, sqrtf(a))                                                                     \
  SPMDCHECK_UNARY(T, hrsqrt, T, rsqrtf(a))                                                                   \
  SPMDCHECK_UNARY(T, hexp, T, expf(a))                                                                       \
  SPMDCHECK_UNARY(T, hlog, T, logf(a))                                                                       \
  SPMDCHECK_UNARY(bool, __hisnan, T, a != a)                                                                 \
  SPMDCHECK_UNARY(int, __hisinf, T, isinf(a.widened()) ? (a.widened() > 0 ? 1 : -1) : 0)                     \
  SPMDCHECK_BINARY(T, __hmax, max(a.widened(), b.widened()))                                                 \
  SPMDCHECK_BINARY(T, __hmin, min(a.widened(), b.widened()))                                                 \
  SPMDCHECK_BINARY(T, __hmax_nan, a > b || a != a ? a : b)                                                   \
  SPMDCHECK_BINARY(T, __hmin_nan, a < b || a != a ? a : b)                                                   \
  SPMDCHECK_INLINE T __hfma(T a, T b, T c) { return double{a.widened()} * b.widened() + c.widened(); }       \
  SPMDCHECK_UNARY(T, __float2##word, float, a)                                                               \
  SPMDCHECK_UNARY(T, __float2##word##_rn, float, a)                                                          \
  SPMDCHECK_UNARY(T, __double2##word, double, a)                                                             \
  SPMDCHECK_UNARY(T, __int2##word##_rn, int, a)                                                              \
  SPMDCHECK_UNARY(float, __##word##2float, T, a)                                                             \
  SPMDCHECK_UNARY(unsigned short, __##word##_as_ushort, T, a.bits)                                           \
  SPMDCHECK_UNARY(short, __##word##_as_short, T, a.bits)                                                     \
  SPMDCHECK_UNARY(T, __ushort_as_##word, unsigned short, __builtin_bit_cast(T, a))                           \
  SPMDCHECK_UNARY(T, __short_as_##word, short, __builtin_bit_cast(T, a))                                     \
  SPMDCHECK_UNARY(float2, __##word##22float2, T##_pair, make_float2(a.x, a.y))                               \
  SPMDCHECK_UNARY(float, __low2float, T##_pair, a.x)                                                         \
  SPMDCHECK_UNARY(float, __high2float, T##_pair, a.y)                                                        \
  SPMDCHECK_UNARY(T, __low2##word, T##_pair, a.x)                                                            \
  SPMDCHECK_UNARY(T, __high2##word, T##_pair, a.y)                                                           \
  SPMDCHECK_INLINE T##_pair __halves2##word##2(T x, T y) { return {x, y}; }                                  \
  SPMDCHECK_INLINE T##_pair __floats2##word##2_rn(float x, float y) { return {x, y}; }                       \
  SPMDCHECK_INLINE T##_pair __float22##word##2_rn(float2 a) { return {a.x, a.y}; }                           \
  SPMDCHECK_INLINE T##_pair make_##word##2(T x, T y) { return {x, y}; }                                      \
  SPMDCHECK_INLINE T##_pair __##word##2##word##2(T a) { return {a, a}; }                                     \
  SPMDCHECK_INLINE T##_pair __float2##word##2_rn(float a) { return {a, a}; }                                 \
  SPMDCHECK_INLINE T##_pair __lowhigh2highlow(T##_pair a) { return {a.y, a.x}; }                             \
  SPMDCHECK_INLINE T##_pair __hneg2(T##_pair a) { return {-a.x, -a.y}; }                                     \
  SPMDCHECK_INLINE T##_pair __hmax2(T##_pair a, T##_pair b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; } \
  SPMDCHECK_INLINE T##_pair __hmin2(T##_pair a, T##_pair b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; } \
  SPMDCHECK_INLINE T##_pair __hfma2(T##_pair a, T##_pair b, T##_pair c) {                                    \
    return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};                                                   \
  }                                                                                                          \
  SPMDCHECK_INLINE T& operator++(T& a) { return a += T(1); }                                                 \
  SPMDCHECK_INLINE T operator++(T& a, int) {                                                                 \
    const T old = a;                                                                                         \
    return ++a, old;                                                                                         \
  }                                                                                                          \
  SPMDCHECK_INLINE T __float2##word##_rz(float a) {                                                          \
    T nearest = a;                                                                                           \
    if (fabsf(nearest) > fabsf(a)) --nearest.bits;                                                           \
    return nearest;                                                                                          \
  }                                                                                                          \
  SPMDCHECK_UNARY(T, hrcp, T, 1 / a.widened())                                                               \
  SPMDCHECK_UNARY(T, __ll2##word##_rn, long long, a)                                                         \
  SPMDCHECK_UNARY(int, __##word##2int_rn, T, __float2int_rn(a))                                              \
  SPMDCHECK_UNARY(int, __##word##2int_rz, T, __float2int_rz(a))                                              \
  SPMDCHECK_ATOMIC(atomicAdd, T, counts, old + value)                                                        \
  SPMDCHECK_ATOMIC(atomicAdd, T##_pair, counts, old + value)
