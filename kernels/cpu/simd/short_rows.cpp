// Each row is read a whole vector at a time, so its last vector runs into the next row. That part is masked
// out of a sum, and in an output the next row overwrites it.
#include "spmdcheck/kernels/cpu/simd/simd.h"
#include "spmdcheck/kernels/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spmdcheck/kernels/cpu/simd/short_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmdcheck::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

using RowTag = hn::CappedTag<float, 8>;
using Part = hn::Vec<RowTag>;
constexpr RowTag kRow;
constexpr int64_t kPart = hn::MaxLanes(kRow);

HWY_INLINE Part splat(float value) { return hn::Set(kRow, value); }
HWY_INLINE Part part_at(const float* from) { return hn::LoadU(kRow, from); }
HWY_INLINE Part sum_across(Part parts) { return hn::SumOfLanes(kRow, parts); }

HWY_INLINE void fetch_after(const float* at) { __builtin_prefetch(at + ShortRows::kMostElements); }

}  // namespace

void normalize_rows(ShortRows& rows, float eps) {
  const int64_t count = rows.count;
  const int64_t length = rows.length;
  const float* in = rows.input;
  float* out = rows.out;
  const int64_t last = (length - 1) / kPart * kPart;
  const auto within = hn::FirstN(kRow, length - last);
  const Part size = splat(static_cast<float>(length));
  for (int64_t row = 0; row < count; ++row) {
    const float* input = in + row * length;
    Part sum = hn::IfThenElseZero(within, part_at(input + last));
    for (int64_t i = 0; i < last; i += kPart) sum += part_at(input + i);
    rows.mean[row] = hn::GetLane(sum_across(sum) / size);
  }
  // As for long rows, the sum of the gaps corrects the mean.
  for (int64_t row = 0; row < count; ++row) {
    const float* input = in + row * length;
    const Part centre = splat(rows.mean[row]);
    Part gaps = hn::IfThenElseZero(within, part_at(input + last) - centre);
    Part squares = gaps * gaps;
    for (int64_t i = 0; i < last; i += kPart) {
      const Part gap = part_at(input + i) - centre;
      gaps += gap;
      squares = hn::MulAdd(gap, gap, squares);
    }
    rows.sum[row] = hn::GetLane(sum_across(gaps));
    rows.dot[row] = hn::GetLane(sum_across(squares));
  }
  for (int64_t row = 0; row < count; row += kPart) {
    const Part squares = part_at(rows.dot + row);
    const Part gaps = hn::IfThenElseZero(hn::IsFinite(squares), part_at(rows.sum + row));
    const Part shift = gaps / size;
    const Part m2 = hn::NegMulAdd(shift, gaps, squares);
    const Part variance = hn::IfThenZeroElse(m2 < splat(0), m2) / size;
    hn::StoreU(part_at(rows.mean + row) + shift, kRow, rows.mean + row);
    hn::StoreU(splat(1) / hn::Sqrt(variance + splat(eps)), kRow, rows.rstd + row);
  }
  for (int64_t row = 0; row < count; ++row) {
    const Part mean = splat(rows.mean[row]);
    const Part rstd = splat(rows.rstd[row]);
    const Part weight = splat(rows.weight[row]);
    const Part bias = splat(rows.bias[row]);
    for (int64_t i = row * length; i < (row + 1) * length; i += kPart) {
      fetch_after(in + i);
      fetch_after(out + i);
      hn::StoreU(hn::MulAdd((part_at(in + i) - mean) * rstd, weight, bias), kRow, out + i);
    }
  }
}

void gradient_rows(ShortRows& rows) {
  const float* grads = rows.grad;
  const int64_t count = rows.count;
  const int64_t length = rows.length;
  const float* in = rows.input;
  float* out = rows.out;
  const int64_t last = (length - 1) / kPart * kPart;
  const auto within = hn::FirstN(kRow, length - last);
  for (int64_t row = 0; row < count; ++row) {
    const float* input = in + row * length;
    const float* grad = grads + row * length;
    const Part mean = splat(rows.mean[row]);
    const Part rstd = splat(rows.rstd[row]);
    fetch_after(out + row * length + last);
    Part sum = hn::IfThenElseZero(within, part_at(grad + last));
    Part dot = hn::IfThenElseZero(within, sum * ((part_at(input + last) - mean) * rstd));
    for (int64_t i = 0; i < last; i += kPart) {
      fetch_after(out + row * length + i);
      sum += part_at(grad + i);
      dot = hn::MulAdd(part_at(grad + i), (part_at(input + i) - mean) * rstd, dot);
    }
    rows.sum[row] = hn::GetLane(sum_across(sum));
    rows.dot[row] = hn::GetLane(sum_across(dot));
  }
  const Part share = splat(1 / static_cast<float>(length));
  for (int64_t row = 0; row < count; ++row) {
    const Part mean = splat(rows.mean[row]);
    const Part rstd = splat(rows.rstd[row]);
    const Part scale = rstd * splat(rows.weight[row]);
    const Part mean_grad = splat(rows.sum[row]) * share;
    const Part mean_dot = splat(rows.dot[row]) * share;
    for (int64_t i = row * length; i < (row + 1) * length; i += kPart) {
      fetch_after(in + i);
      fetch_after(grads + i);
      const Part normed = (part_at(in + i) - mean) * rstd;
      hn::StoreU(hn::NegMulAdd(normed, mean_dot, part_at(grads + i) - mean_grad) * scale, kRow, out + i);
    }
  }
}

}  // namespace spmdcheck::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmdcheck::cpu {

HWY_EXPORT(normalize_rows);
HWY_EXPORT(gradient_rows);

void normalize_rows(ShortRows& rows, float eps) { HWY_DYNAMIC_DISPATCH(normalize_rows)(rows, eps); }
void gradient_rows(ShortRows& rows) { HWY_DYNAMIC_DISPATCH(gradient_rows)(rows); }

}  // namespace spmdcheck::cpu
#endif
