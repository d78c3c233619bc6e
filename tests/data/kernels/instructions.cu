// Runs PTX instructions on random and special bits, and compares each result with one that the host computes
// in another way. It holds in the emulator and on a GPU alike. It stands in for argsort on one element.
#include <cuda_fp8.h>
#include <spmdcheck/kernel.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;

constexpr int kCount = 256;

struct Inputs {
  u64 a, b, c, d;
};

template <class T>
__host__ __device__ T from_bits(u64 bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
__host__ __device__ u64 to_bits(T value) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class F>
__global__ void apply(F f, const Inputs* in, u64* out) {
  out[threadIdx.x] = f(in[threadIdx.x]);
}

/// Edges of every type, small counts, numbers near 1, and ties for narrower floats.
u64 draw(std::mt19937_64& rng) {
  static constexpr u64 kEdges[] = {0,          1,          0x7c00,     0x7f80,      0x8000,
                                   0xffff,     0x7fffffff, 0x80000000, 0x7f800000,  0xff800000,
                                   0x7f7fffff, 0x477ff000, ~u64{0},    u64{1} << 63};
  const u64 bits = rng();
  switch (rng() % 7) {
    case 0:
      return kEdges[bits % std::size(kEdges)];
    case 1:
      return bits % 70;
    case 2:
      return to_bits(std::ldexp(static_cast<float>(static_cast<int>(bits % 4096) - 2048),
                                static_cast<int>(rng() % 40) - 32));
    case 3:
      return to_bits(
          std::ldexp(static_cast<double>(static_cast<int64_t>(bits)), static_cast<int>(rng() % 80) - 76));
    case 4:
      return (bits & 0x87ff87ff87ff87ff) | 0x3800380038003800;
    default:
      return bits;
  }
}

std::vector<Inputs> inputs;
Inputs* device_inputs = nullptr;
u64* device_results = nullptr;

template <class F>
std::vector<u64> results_of(F f) {
  std::vector<u64> results(kCount);
  apply<<<1, kCount>>>(f, device_inputs, device_results);
  cudaMemcpy(results.data(), device_results, kCount * sizeof(u64), cudaMemcpyDeviceToHost);
  return results;
}

void require(bool holds, const char* name, int i, u64 got, u64 expected) {
  if (holds) return;
  char text[200];
  snprintf(text, sizeof text, "%s of %#lx, %#lx, %#lx gives %#lx, not %#lx", name, inputs[i].a, inputs[i].b,
           inputs[i].c, got, expected);
  throw std::runtime_error(text);
}

/// `ulps` is for approximate instructions. Any NaN matches any other.
template <class Result>
void compare(const char* name, const std::vector<u64>& results, Result (*reference)(Inputs), int ulps) {
  for (int i = 0; i < kCount; ++i) {
    const Result expected = reference(inputs[i]);
    const Result got = from_bits<Result>(results[i]);
    const auto distance = static_cast<int64_t>(to_bits(got) - to_bits(expected));
    require((distance >= -ulps && distance <= ulps) || (got != got && expected != expected), name, i,
            to_bits(got), to_bits(expected));
  }
}

// The letters are inline PTX's: h, r and l for 16, 32 and 64 bits, and f and d for floats.
using h = u16;
using r = u32;
using l = u64;
using f = float;
using d = double;

#define NEAR(ulps, ptx, Out, In, Other, expected)                                                       \
  compare<Out>(                                                                                         \
      ptx, results_of([] __device__(Inputs in) {                                                        \
        Out out;                                                                                        \
        asm("{" ptx ";}"                                                                                \
            : "=" #Out(out)                                                                             \
            : #In(from_bits<In>(in.a)), #Other(from_bits<Other>(in.b)), #Other(from_bits<Other>(in.c)), \
              "r"(from_bits<r>(in.d) % 80));                                                            \
        return to_bits(out);                                                                            \
      }),                                                                                               \
      [](Inputs in) -> Out {                                                                            \
        [[maybe_unused]] const In a = from_bits<In>(in.a);                                              \
        [[maybe_unused]] const Other b = from_bits<Other>(in.b), c = from_bits<Other>(in.c);            \
        [[maybe_unused]] const u32 n = from_bits<r>(in.d) % 80;                                         \
        return expected;                                                                                \
      },                                                                                                \
      ulps)
#define CHECK(...) NEAR(0, __VA_ARGS__)
#define UNARY(ptx, Out, In, expected) CHECK(ptx " %0, %1", Out, In, In, expected)
#define BINARY(ptx, Out, In, expected) CHECK(ptx " %0, %1, %2", Out, In, In, expected)
#define TERNARY(ptx, T, expected) CHECK(ptx " %0, %1, %2, %3", T, T, T, expected)
#define TEST(ptx, In, expected) \
  CHECK(".reg .pred p; " ptx " p, %1, %2; selp.u32 %0, 1, 0, p", r, In, In, expected)

int16_t s(u16 x) { return static_cast<int16_t>(x); }
int64_t s(u32 x) { return static_cast<int32_t>(x); }
__int128 s(u64 x) { return static_cast<int64_t>(x); }

/// The word whose bit i is `bit(i)`.
template <class F>
u64 by_bits(int count, F bit) {
  u64 word = 0;
  for (int i = 0; i < count; ++i) word |= u64{(bit(i) & 1) != 0} << i;
  return word;
}

void check_integers() {
  BINARY("add.u16", h, h, a + b);
  BINARY("sub.s32", r, r, a - b);
  BINARY("add.sat.s32", r, r, std::clamp<int64_t>(s(a) + s(b), INT32_MIN, INT32_MAX));
  BINARY("mul.lo.u64", l, l, a * b);
  BINARY("mul.hi.s32", r, r, s(a) * s(b) >> 32);
  BINARY("mul.hi.u64", l, l, static_cast<unsigned __int128>(a) * b >> 64);
  BINARY("mul.hi.s64", l, l, s(a) * s(b) >> 64);
  BINARY("mul.wide.s16", r, h, s(a) * s(b));
  BINARY("mul.wide.u32", l, r, u64{a} * b);
  BINARY("mul24.lo.s32", r, r, (s(a << 8) / 256) * (s(b << 8) / 256));
  TERNARY("mad.lo.s32", r, a * b + c);
  TERNARY("mad.hi.u32", r, (u64{a} * b >> 32) + c);
  TERNARY("sad.u32", r, std::max(a, b) - std::min(a, b) + c);
  CHECK("mad.wide.s32 %0, %2, %3, %1", l, l, r, s(b) * s(c) + a);
  CHECK(".reg .b32 t; or.b32 t, %2, 1; div.u32 %0, %1, t", r, r, r, a / (b | 1));
  CHECK(".reg .b64 t; or.b64 t, %2, 1; rem.s64 %0, %1, t", l, l, l, s(a) % s(b | 1));
  CHECK(".reg .b32 t; add.cc.u32 t, %1, %2; addc.u32 %0, %3, 0", r, r, r, c + (a + b < a));
  CHECK(".reg .b32 t; sub.cc.u32 t, %1, %2; subc.u32 %0, %3, 0", r, r, r, c - (a < b));
  BINARY("min.s16", h, h, std::min(s(a), s(b)));
  BINARY("max.u64", l, l, std::max(a, b));
  UNARY("abs.s32", r, r, std::abs(s(a)));
  UNARY("neg.s64", l, l, 0 - a);
  TEST("setp.lt.s16", h, s(a) < s(b));
  TEST("setp.hs.u32", r, a >= b);
  TEST("setp.ne.s64", l, a != b);
  BINARY("set.gt.u32.s32", r, r, s(a) > s(b) ? ~0U : 0);
  TERNARY("slct.b32.s32", r, s(c) >= 0 ? a : b);
}

void check_bits() {
  CHECK("shl.b64 %0, %1, %4", l, l, l, n < 64 ? a << n : 0);
  CHECK("shr.s32 %0, %1, %4", r, r, r, s(a) >> std::min(n, 63U));
  CHECK("shr.u16 %0, %1, %4", h, h, h, n < 16 ? a >> n : 0);
  CHECK("shf.l.wrap.b32 %0, %1, %1, %4", r, r, r, std::rotl(a, n));
  CHECK("shf.r.clamp.b32 %0, %1, %2, %4", r, r, r, n >= 32 ? b : n == 0 ? a : a >> n | b << (32 - n));
  UNARY("popc.b64", r, l, __builtin_popcountll(a));
  UNARY("clz.b32", r, r, std::countl_zero(a));
  UNARY("bfind.u32", r, r, 31 - std::countl_zero(a));
  UNARY("bfind.s32", r, r, 30 - __builtin_clrsb(a));
  UNARY("brev.b64", l, l, by_bits(64, [&](int i) { return a >> (63 - i); }));
  CHECK("bfe.s32 %0, %1, %4, 7", r, r, r,
        by_bits(32, [&](u32 i) { return a >> std::min(n + std::min(i, 6U), 31U); }));
  CHECK("bfe.u64 %0, %1, 9, %4", l, l, l, by_bits(55, [&](u32 i) { return i < n ? a >> (9 + i) : 0; }));
  CHECK("bfi.b32 %0, %1, %2, %4, 9", r, r, r,
        by_bits(32, [&](u32 i) { return i >= n && i < n + 9 ? a >> (i - n) : b >> i; }));
  CHECK("bmsk.clamp.b32 %0, 3, %4", r, r, r, by_bits(32, [&](u32 i) { return i >= 3 && i < 3 + n; }));
  CHECK("lop3.b32 %0, %1, %2, %3, 0xca", r, r, r, (a & b) | (~a & c));
  TERNARY("prmt.b32", r, by_bits(32, [&](int i) {
            const u32 pick = c >> i / 8 * 4;
            return (pick & 4 ? b : a) >> (pick % 4 * 8 + (pick & 8 ? 7 : i % 8));
          }));
  TERNARY("dp4a.s32.u32", r,
          c + int8_t(a) * uint8_t(b) + int8_t(a >> 8) * uint8_t(b >> 8) + int8_t(a >> 16) * uint8_t(b >> 16) +
              int8_t(a >> 24) * uint8_t(b >> 24));
  CHECK("vabsdiff4.u32.u32.u32 %0, %1, %2, %3", r, r, r, by_bits(32, [&](int i) {
          return std::abs(uint8_t(a >> i / 8 * 8) - uint8_t(b >> i / 8 * 8)) >> i % 8;
        }));
  CHECK("mov.b64 %0, {%1, %2}", l, r, r, a + (u64{b} << 32));
  CHECK(".reg .b16 w, x, y; mov.b64 {w, x, %0, y}, %1", h, l, l, a >> 32);
  UNARY("cvt.s64.s8", l, h, int8_t(a));
  UNARY("cvt.u16.s64", r, l, u16(a));
  UNARY("cvt.sat.u8.s32", r, r, std::clamp<int64_t>(s(a), 0, 255));
}

template <class T>
T rounding(int mode, T (*operation)(T, T, T), T a, T b, T c) {
  T (*volatile opaque)(T, T, T) = operation;
  std::fesetround(mode);
  const volatile T result = opaque(a, b, c);
  std::fesetround(FE_TONEAREST);
  return result;
}

float flush(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? x * 0 : x; }

template <class T, class Real>
T saturated(Real x) {
  const long double wide = x;
  return static_cast<T>(
      std::clamp<long double>(wide, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

void check_floats() {
  BINARY("add.rn.f32", f, f, a + b);
  BINARY("mul.rn.f64", d, d, a * b);
  BINARY("div.rn.f32", f, f, a / b);
  BINARY("add.rn.ftz.f32", f, f, flush(flush(a) + flush(b)));
  BINARY("add.rn.sat.f32", f, f, a + b > 0 ? std::min(a + b, 1.0F) : 0);
  TERNARY("fma.rn.f32", f, std::fmaf(a, b, c));
  TERNARY("fma.rn.f64", d, std::fma(a, b, c));
  TERNARY("fma.rm.f32", f, rounding<f>(FE_DOWNWARD, std::fmaf, a, b, c));
  BINARY("add.rp.f64", d, d, rounding<d>(FE_UPWARD, std::fma, a, 1, b));
  BINARY("mul.rz.f32", f, f, rounding<f>(FE_TOWARDZERO, std::fmaf, a, b, -0.0F));
  BINARY("min.f32", f, f, a != a ? b : b != b ? a : a < b || (a == b && std::signbit(a)) ? a : b);
  BINARY("max.NaN.f32", f, f, a != a || b != b ? NAN : a > b || (a == b && std::signbit(b)) ? a : b);
  BINARY("copysign.f32", f, f, std::copysign(b, a));
  UNARY("sqrt.rn.f64", d, d, std::sqrt(a));
  UNARY("rcp.rn.f32", f, f, 1 / a);
  NEAR(4, "ex2.approx.f32 %0, %1", f, f, f, static_cast<f>(std::pow(2.0, a)));
  NEAR(4, "rsqrt.approx.f32 %0, %1", f, f, f, static_cast<f>(1 / std::sqrt(static_cast<long double>(a))));
  TEST("setp.ltu.f32", f, !(a >= b));
  TEST("setp.ne.f64", d, a < b || a > b);
  TEST("setp.equ.f32", f, a == b || a != a || b != b);
  TEST("setp.nan.f32", f, a != a || b != b);
  TEST("setp.gt.ftz.f32", f, flush(a) > flush(b));
  UNARY("cvt.rzi.s32.f32", r, f, a != a ? 0 : saturated<int32_t>(std::trunc(a)));
  UNARY("cvt.rni.u32.f32", r, f, a != a ? 0 : saturated<u32>(std::rint(a)));
  UNARY("cvt.rmi.s64.f64", l, d, a != a ? INT64_MIN : saturated<int64_t>(std::floor(a)));
  UNARY("cvt.rpi.f32.f32", f, f, std::ceil(a));
  UNARY("cvt.rn.f32.u64", f, l, static_cast<f>(a));
  UNARY("cvt.rn.f64.s64", d, l, static_cast<d>(static_cast<int64_t>(a)));
  UNARY("cvt.rn.f32.f64", f, d, static_cast<f>(a));
  UNARY("cvt.rn.sat.f32.f64", f, d, a > 0 ? static_cast<f>(std::min(a, 1.0)) : 0);
  UNARY("cvt.rna.tf32.f32", r, f,
        a != a          ? 0x7fffe000
        : std::isinf(a) ? to_bits(a)
                        : (to_bits(a) + 0x1000) & ~0x1fff);
}

// CUDA's own host code converts these.
float f16(u32 bits) { return __half2float(__ushort_as_half(bits)); }
float bf16(u32 bits) { return __bfloat162float(__ushort_as_bfloat16(bits)); }
template <class T>
u32 bits_of(T value) {
  return value != value ? 0x7fff : to_bits(value);
}

void check_halves() {
  UNARY("cvt.f32.f16", f, h, f16(a));
  UNARY("cvt.rn.f16.f32", h, f, bits_of(__float2half_rn(a)));
  UNARY("cvt.rz.f16.f32", h, f, bits_of(__float2half_rz(a)));
  UNARY("cvt.rm.f16.f32", h, f, bits_of(__float2half_rd(a)));
  UNARY("cvt.rp.f16.f32", h, f, bits_of(__float2half_ru(a)));
  UNARY("cvt.rn.f16.f64", h, d, bits_of(__double2half(a)));
  UNARY("cvt.rn.f16.s32", h, r, bits_of(__int2half_rn(a)));
  UNARY("cvt.rzi.s32.f16", r, h, __half2int_rz(__ushort_as_half(a)));
  UNARY("cvt.rn.bf16.f32", h, f, bits_of(__float2bfloat16_rn(a)));
  UNARY("cvt.rz.bf16.f32", h, f, bits_of(__float2bfloat16_rz(a)));
  BINARY("cvt.rn.f16x2.f32", r, f, bits_of(__float2half_rn(a)) << 16 | bits_of(__float2half_rn(b)));
  BINARY("cvt.rn.bf16x2.f32", r, f, bits_of(__float2bfloat16_rn(a)) << 16 | bits_of(__float2bfloat16_rn(b)));
  BINARY("add.rn.f16", h, h, bits_of(__double2half(double{f16(a)} + f16(b))));
  BINARY("mul.rn.f16x2", r, r,
         bits_of(__float2half(f16(a) * f16(b))) | bits_of(__float2half(f16(a >> 16) * f16(b >> 16))) << 16);
  TERNARY("fma.rn.f16", h, bits_of(__double2half(std::fma(double{f16(a)}, f16(b), f16(c)))));
  CHECK(".reg .b16 one; mov.b16 one, 0x3f80; fma.rn.bf16 %0, %1, one, %2", h, h, h,
        bits_of(__double2bfloat16(double{bf16(a)} + bf16(b))));
  TEST("setp.geu.f16", h, !(f16(a) < f16(b)));
  BINARY("set.lt.f16x2.f16x2", r, r, (f16(a) < f16(b)) * 0x3c00 | (f16(a >> 16) < f16(b >> 16)) * 0x3c000000);
#ifndef NO_FP8_INSTRUCTIONS  // They need sm_89.
  BINARY("cvt.rn.satfinite.e4m3x2.f32", h, f,
         (a != a ? 0x7f : __nv_cvt_float_to_fp8(a, __NV_SATFINITE, __NV_E4M3)) << 8 |
             (b != b ? 0x7f : __nv_cvt_float_to_fp8(b, __NV_SATFINITE, __NV_E4M3)));
  BINARY("cvt.rn.satfinite.e5m2x2.f32", h, f,
         (a != a ? 0x7f : __nv_cvt_float_to_fp8(a, __NV_SATFINITE, __NV_E5M2)) << 8 |
             (b != b ? 0x7f : __nv_cvt_float_to_fp8(b, __NV_SATFINITE, __NV_E5M2)));
  UNARY("cvt.rn.f16x2.e4m3x2", r, h,
        bits_of(__half(__nv_cvt_fp8_to_halfraw(a & 0xff, __NV_E4M3))) |
            bits_of(__half(__nv_cvt_fp8_to_halfraw(a >> 8, __NV_E4M3))) << 16);
#endif
}

/// libdevice's functions are made of many instructions each, and promise a few ulps.
#define LIBM(ulps, T, function)                                                                              \
  compare<T>(                                                                                                \
      #function, results_of([] __device__(Inputs in) { return to_bits(function(from_bits<T>(in.a))); }),     \
      [](Inputs in) { return static_cast<T>(std::function(static_cast<long double>(from_bits<T>(in.a)))); }, \
      ulps)

void check_libm() {
  LIBM(2, f, exp);
  LIBM(2, f, log);
  LIBM(2, f, sin);
  LIBM(2, f, tanh);
  LIBM(2, f, erf);
  LIBM(2, f, cbrt);
  LIBM(2, d, exp);
  LIBM(2, d, log1p);
  LIBM(2, d, cos);
}

/// A 16 by 16 A and an 8 by 16 transpose of B, of small integers, go through `ldmatrix` into `mma`.
__global__ void multiply(const Inputs* in, float* product) {
  __shared__ __align__(16) __half a[16][16], b[16][8];
  const unsigned lane = threadIdx.x;
  for (unsigned i = lane; i < 256; i += 32) {
    a[i / 16][i % 16] = static_cast<float>(in[i].a % 16);
    if (i < 128) b[i / 8][i % 8] = static_cast<float>(in[i].b % 16);
  }
  __syncwarp();
  u32 x[4], y[2];
  float z[4] = {1, 1, 1, 1};
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "l"(__cvta_generic_to_shared(&a[lane % 16][lane / 16 * 8]))
               : "memory");
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
               : "=r"(y[0]), "=r"(y[1])
               : "l"(__cvta_generic_to_shared(b[lane % 16]))
               : "memory");
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, "
      "%1, %2, %3};"
      : "+f"(z[0]), "+f"(z[1]), "+f"(z[2]), "+f"(z[3])
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
  for (int i = 0; i < 4; ++i) product[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = z[i];
}

void check_matrices() {
  std::vector<float> product(128);
  multiply<<<1, 32>>>(device_inputs, reinterpret_cast<float*>(device_results));
  cudaMemcpy(product.data(), device_results, 128 * sizeof(float), cudaMemcpyDeviceToHost);
  for (int i = 0; i < 128; ++i) {
    u64 expected = 1;
    for (int k = 0; k < 16; ++k) expected += inputs[i / 8 * 16 + k].a % 16 * (inputs[k * 8 + i % 8].b % 16);
    require(product[i] == static_cast<float>(expected), "mma", i, to_bits(product[i]), expected);
  }
}

extern "C" void launch(const spmdcheck::Call& call) {
  u32 seed = 0;
  cudaMemcpy(&seed, call.input(0).data<float>(), sizeof seed, cudaMemcpyDeviceToHost);
  std::mt19937_64 rng(seed);
  inputs.resize(kCount);
  for (Inputs& each : inputs) each = {draw(rng), draw(rng), draw(rng), rng()};
  cudaMalloc(&device_inputs, kCount * sizeof(Inputs));
  cudaMalloc(&device_results, kCount * sizeof(u64));
  cudaMemcpy(device_inputs, inputs.data(), kCount * sizeof(Inputs), cudaMemcpyHostToDevice);
  check_integers();
  check_bits();
  check_floats();
  check_halves();
  check_libm();
  check_matrices();
  cudaFree(device_inputs);
  cudaFree(device_results);
  cudaMemset(call.output(0).data<int64_t>(), 0, sizeof(int64_t));
}
