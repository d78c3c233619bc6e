// A block of lanes becomes the columns of a table of words, which a network sorts with no branch. topk sorts
// one part of the lanes after another, and keeps the better half of that part and the best so far.
#include "spmdcheck/kernels/cpu/columns.h"

#include <algorithm>
#include <array>
#include <bit>

#include "spmdcheck/kernels/cpu/numbers.h"
#include "spmdcheck/kernels/cpu/parallel.h"
#include "spmdcheck/kernels/cpu/simd/simd.h"

namespace spmdcheck::cpu {
namespace {

constexpr int64_t kMostColumns = 256;
constexpr int64_t kMostRows = 16384;
/// A table of this many stays in the first-level cache.
constexpr int64_t kCachedWords = 2048;
constexpr int64_t kFewestLanes = 2 * kColumnStep;

int64_t power_of_two(int64_t least) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(least)); }
int64_t whole_steps(int64_t columns) { return ceil_div(columns, kColumnStep) * kColumnStep; }

class Columns {
 public:
  explicit Columns(const Selection& selection)
      : selection_(selection),
        lanes_(selection.input.shape, selection.dim),
        k_(size_along(selection.indices.shape, selection.dim)),
        rows_(power_of_two(std::max(k_, std::min<int64_t>(lanes_.size, 8)))),
        column_bytes_(rows_ * (rows_ < lanes_.size ? 16 : 8)),
        budget_(scratch_budget({&selection.input})),
        adjacent_(lanes_.inner >= kFewestLanes) {}

  /// Sifting is quicker where k is a small share of a lane, and counting where it is large and only a part of
  /// the lane is sorted. Neither is if it must read the lane with a stride.
  bool is_worthwhile() const {
    if (lanes_.count() < kFewestLanes || rows_ > kMostRows || column_bytes_ * kColumnStep > budget_)
      return false;
    if (adjacent_) return true;
    if (k_ > 256 && lanes_.size > 2048) return selection_.sorted && 2 * k_ > lanes_.size;
    return lanes_.size <= std::max<int64_t>(24 * rows_, 128);
  }

  void run() const {
    int64_t threads = threads_for(numel(selection_.input.shape) * 2);
    // Lanes are cut into spans, which no block crosses, and those evenly into blocks.
    const int64_t span = adjacent_ ? lanes_.inner : lanes_.count();
    const int64_t spans = lanes_.count() / span;
    const int64_t wanted =
        std::clamp(kCachedWords / rows_, adjacent_ ? 4 * kColumnStep : kColumnStep, kMostColumns);
    const int64_t fitting = budget_ / (threads * column_bytes_ * kColumnStep) * kColumnStep;
    const int64_t cuts =
        std::max(ceil_div(span, std::clamp(fitting, kColumnStep, wanted)), ceil_div(threads, spans));
    const int64_t width = whole_steps(ceil_div(span, cuts));
    const int64_t blocks = ceil_div(span, width);
    threads = std::clamp<int64_t>(budget_ / (width * column_bytes_), 1, threads);
    for_ranges(spans * blocks, static_cast<int>(threads), [&](int64_t begin, int64_t end) {
      const Scratch scratch(width * column_bytes_);
      Block block;
      for (int64_t number = begin; number < end; ++number) {
        const int64_t within = number % blocks * width;
        find(block, number / blocks * span + within, std::min(width, span - within));
        select(block, scratch.data<int64_t>());
      }
    });
  }

 private:
  struct Block {
    int64_t columns;
    int64_t width;
    /// Where each lane starts, in the input and in the outputs.
    std::array<int64_t, kMostColumns> in;
    std::array<int64_t, kMostColumns> out;
  };

  void find(Block& block, int64_t first, int64_t columns) const {
    block.columns = columns;
    block.width = whole_steps(columns);
    const int64_t inner = lanes_.inner;
    const int64_t size = lanes_.size;
    const int64_t k = k_;
    int64_t outer = first / inner * inner;
    int64_t within = first % inner;
    for (int64_t i = 0; i < (is_strip() ? 1 : columns); ++i) {
      block.in[i] = outer * size + within;
      block.out[i] = outer * k + within;
      if (++within == inner) {
        within = 0;
        outer += inner;
      }
    }
  }

  /// Calls `body(row, column, in, out)` with the starts of the column's lane. The longer side is innermost,
  /// and there the starts are found with no load, since the addresses of stores would wait for it.
  template <class Body>
  void for_table(const Block& block, int64_t begin, int64_t end, const Body body) const {
    const int64_t inner = lanes_.inner;
    const int64_t columns = block.columns;
    if ((end - begin) * inner >= columns) {
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t in = block.in[column];
        const int64_t out = block.out[column];
#pragma GCC unroll 4
        for (int64_t row = begin; row < end; ++row) body(row, column, in, out);
      }
      return;
    }
    const int64_t in_step = lanes_.size * inner;
    const int64_t out_step = k_ * inner;
    for (int64_t first = 0; first < inner; ++first) {
      for (int64_t row = begin; row < end; ++row) {
        int64_t in = block.in[first];
        int64_t out = block.out[first];
#pragma GCC unroll 4
        for (int64_t column = first; column < columns; column += inner, in += in_step, out += out_step)
          body(row, column, in, out);
      }
    }
  }

  bool is_strip() const { return adjacent_ && selection_.origins == nullptr; }

  Strip strip_of(const Block& block, int64_t begin, int64_t rows) const {
    const int bytes = width_of(selection_.input.dtype);
    return {.input = static_cast<const std::byte*>(selection_.input.data) +
                     (block.in[0] + begin * lanes_.inner) * bytes,
            .bytes = bytes,
            .flip = selection_.descending ? -1 : 0,
            .rows = rows,
            .columns = block.columns,
            .stride = lanes_.inner,
            .width = block.width,
            .ahead = lanes_.size > 16 ? 8 * lanes_.inner : block.columns};
  }

  void select(const Block& block, int64_t* best) const {
    int64_t* part = best + rows_ * block.width;
    for (int64_t begin = 0; begin < lanes_.size; begin += rows_) {
      const int64_t filled = std::min(rows_, lanes_.size - begin);
      int64_t* table = begin == 0 ? best : part;
      with_bits(width_of(selection_.input.dtype),
                [&]<class Bits>(Bits) { pack<Bits>(block, begin, filled, table); });
      std::fill(table + filled * block.width, table + power_of_two(filled) * block.width, kLastWord);
      sort_columns(table, block.width, filled);
      if (begin > 0) keep_least(best, part, block.width, rows_, filled);
    }
    with_bits(width_of(selection_.input.dtype), [&]<class Bits>(Bits) { write<Bits>(block, best); });
  }

  template <class Bits>
  void pack(const Block& block, int64_t begin, int64_t rows, int64_t* table) const {
    if (adjacent_) return pack_strip(strip_of(block, begin, rows), begin, table);
    std::array<Bits, kCachedWords> turned;
    Strip strip = strip_of(block, begin, rows);
    strip.input = turned.data();
    strip.stride = block.columns;
    strip.ahead = 0;
    for (int64_t done = 0; done < rows; done += strip.rows) {
      strip.rows = std::min(rows - done, kCachedWords / block.width);
      const Bits* input = static_cast<const Bits*>(selection_.input.data) + (begin + done) * lanes_.inner;
      for_table(block, 0, strip.rows,
                [to = turned.data(), input, inner = lanes_.inner, stride = strip.stride](
                    int64_t row, int64_t column, int64_t in, int64_t /*out*/) {
                  to[row * stride + column] = input[in + row * inner];
                });
      pack_strip(strip, begin + done, table + done * block.width);
    }
  }

  template <class Bits>
  void write(const Block& block, const int64_t* table) const {
    auto* values = static_cast<Bits*>(selection_.values.data);
    auto* indices = static_cast<int64_t*>(selection_.indices.data);
    if (is_strip()) {
      Strip strip = strip_of(block, 0, k_);
      if (k_ <= 16) strip.ahead = block.columns;
      return unpack_strip(strip, table, selection_.first, values == nullptr ? nullptr : values + block.out[0],
                          indices + block.out[0]);
    }
    const auto* input = static_cast<const Bits*>(selection_.input.data);
    const int64_t* origins = selection_.origins;
    const int64_t first = selection_.first;
    const int64_t inner = lanes_.inner;
    const int64_t width = block.width;
    for (int64_t begin = 0, end = 0; begin < k_; begin = end) {
      end = std::min(begin + kCachedWords / width, k_);
      for_table(block, begin, end, [=](int64_t row, int64_t column, int64_t in, int64_t out) {
        const int64_t position = position_in(table[row * width + column]);
        indices[out + row * inner] = first + (origins != nullptr ? origins[in + position * inner] : position);
      });
      if (values == nullptr) continue;
      for_table(block, begin, end, [=](int64_t row, int64_t column, int64_t in, int64_t out) {
        values[out + row * inner] = input[in + position_in(table[row * width + column]) * inner];
      });
    }
  }

  const Selection& selection_;
  Lanes lanes_;
  int64_t k_;
  /// Of a table.
  int64_t rows_;
  int64_t column_bytes_;
  int64_t budget_;
  /// Whether a row of a block is contiguous in the tensors.
  bool adjacent_;
};

}  // namespace

bool suits_columns(const Selection& selection) { return Columns(selection).is_worthwhile(); }

void select_in_columns(const Selection& selection) { Columns(selection).run(); }

}  // namespace spmdcheck::cpu
