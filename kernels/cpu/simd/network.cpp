// A bitonic network on a table of words, each of whose columns is a lane. Words compare as doubles, which
// have a vector minimum and maximum on every processor.
#include <algorithm>
#include <bit>

#include "spmdcheck/kernels/cpu/simd/simd.h"
#include "spmdcheck/kernels/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spmdcheck/kernels/cpu/simd/network.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmdcheck::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

using ColumnTag = hn::CappedTag<double, kColumnStep>;
using Columns = hn::Vec<ColumnTag>;
constexpr ColumnTag kColumns;
constexpr int64_t kAtOnce = hn::MaxLanes(kColumns);

HWY_INLINE void order(Columns& low, Columns& high) {
  const Columns least = hn::Min(low, high);
  high = hn::Max(low, high);
  low = least;
}

/// Sorts `Size` vectors that rise and then fall, or the reverse.
template <int Size>
HWY_INLINE void merge_vectors(Columns* v) {
  if constexpr (Size > 1) {
    for (int i = 0; i < Size / 2; ++i) order(v[i], v[i + Size / 2]);
    merge_vectors<Size / 2>(v);
    merge_vectors<Size / 2>(v + Size / 2);
  }
}

template <int Size>
HWY_INLINE void sort_vectors(Columns* v) {
  if constexpr (Size > 1) {
    sort_vectors<Size / 2>(v);
    sort_vectors<Size / 2>(v + Size / 2);
    for (int i = 0; i < Size / 2; ++i) order(v[i], v[Size - 1 - i]);
    merge_vectors<Size / 2>(v);
    merge_vectors<Size / 2>(v + Size / 2);
  }
}

/// Orders the `Size` words that are `gap` apart, for each of the first `gap` words, in registers.
template <int Size, bool Merges>
void pass_of(double* words, int64_t gap, bool rising) {
  double* first = rising ? words : words + (Size - 1) * gap;
  const int64_t step = rising ? gap : -gap;
  for (int64_t at = 0; at < gap; at += kAtOnce) {
    Columns v[Size];
#pragma GCC unroll 8
    for (int i = 0; i < Size; ++i) v[i] = hn::Load(kColumns, first + i * step + at);
    Merges ? merge_vectors<Size>(v) : sort_vectors<Size>(v);
#pragma GCC unroll 8
    for (int i = 0; i < Size; ++i) hn::Store(v[i], kColumns, first + i * step + at);
  }
}

template <bool Merges>
HWY_INLINE void pass(int64_t size, double* words, int64_t gap, bool rising) {
  if (size == 8) return pass_of<8, Merges>(words, gap, rising);
  if (size == 4) return pass_of<4, Merges>(words, gap, rising);
  if (size == 2) return pass_of<2, Merges>(words, gap, rising);
}

/// Rows from `filled` on are padding. They are only ever in a part that rises, so they stay where they are.
void merge(double* words, int64_t width, int64_t rows, int64_t filled, bool rising) {
  const int levels = (std::countr_zero<uint64_t>(rows) + 2) % 3 + 1;
  const int64_t part = rows >> levels;
  pass<true>(int64_t{1} << levels, words, part * width, rising);
  for (int64_t row = 0; part > 1 && row < filled; row += part) {
    if (part == 8) {
      pass_of<8, true>(words + row * width, width, rising);
    } else {
      merge(words + row * width, width, part, std::min(part, filled - row), rising);
    }
  }
}

void sort(double* words, int64_t width, int64_t filled, bool rising) {
  const auto rows = static_cast<int64_t>(std::bit_ceil<uint64_t>(filled));
  if (rows <= 8) return pass<false>(rows, words, width, rising);
  sort(words, width, rows / 2, !rising);
  sort(words + rows / 2 * width, width, filled - rows / 2, rising);
  merge(words, width, rows, filled, rising);
}

}  // namespace

void sort_columns(int64_t* table, int64_t width, int64_t filled) {
  sort(reinterpret_cast<double*>(table), width, filled, true);
}

void keep_least(int64_t* table, const int64_t* other, int64_t width, int64_t rows, int64_t filled) {
  auto* words = reinterpret_cast<double*>(table);
  for (int64_t row = 0; row < filled; ++row) {
    double* own = words + (rows - 1 - row) * width;
    const double* rival = reinterpret_cast<const double*>(other) + row * width;
    for (int64_t at = 0; at < width; at += kAtOnce)
      hn::Store(hn::Min(hn::Load(kColumns, own + at), hn::Load(kColumns, rival + at)), kColumns, own + at);
  }
  merge(words, width, rows, rows, true);
}

}  // namespace spmdcheck::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmdcheck::cpu {

HWY_EXPORT(sort_columns);
HWY_EXPORT(keep_least);

void sort_columns(int64_t* table, int64_t width, int64_t filled) {
  HWY_DYNAMIC_DISPATCH(sort_columns)(table, width, filled);
}
void keep_least(int64_t* table, const int64_t* other, int64_t width, int64_t rows, int64_t filled) {
  HWY_DYNAMIC_DISPATCH(keep_least)(table, other, width, rows, filled);
}

}  // namespace spmdcheck::cpu
#endif
