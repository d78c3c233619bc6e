#include <algorithm>
#include <array>
#include <cstring>

#include "spmdcheck/kernels/cpu/moves.h"
#include "spmdcheck/kernels/cpu/numbers.h"
#include "spmdcheck/kernels/cpu/parallel.h"

namespace spmdcheck::cpu {
namespace {

template <class Bits>
class Reader final : public Mover {
 public:
  explicit Reader(const Piece& out) : out_(static_cast<Bits*>(out.data)) {
    nothing_.fill(is_floating(out.dtype) ? Bits{1} << (8 * sizeof(Bits) - 1) : 0);
  }

  void move(const uintptr_t* places, int64_t count, int64_t beside, int64_t stride,
            const Ahead& ahead) override {
    for_places<const Bits>(places, count, out_ + beside, stride, ahead, kRead);
  }
  int64_t move_line(const Indices& indices, const Window& window, int64_t count, int64_t beside,
                    const Ahead& ahead) override {
    return for_indices<const Bits>(indices, window, count, out_ + beside, ahead, kRead);
  }
  void move_marked(const uint64_t* marks, const Indices& indices, const Window& window, int64_t count,
                   int64_t beside) override {
    Bits* out = out_ + beside;
    std::fill_n(out, count, Bits{nothing_[0]});
    for_marked<const Bits>(marks, indices, window, count, out,
                           [out](const Bits& cell, int64_t i) { out[i] = cell; });
  }
  void move_same(std::byte* cell, int64_t count, int64_t beside) override {
    std::fill_n(out_ + beside, count,
                Bits{cell == nullptr ? nothing_[0] : *reinterpret_cast<const Bits*>(cell)});
  }
  void move_row(std::byte* cells, int64_t count, int64_t beside, const LaterRow& later) override {
    if (cells == nullptr) {
      std::fill_n(out_ + beside, count, nothing_[0]);
    } else {
      for_row(reinterpret_cast<const Bits*>(cells), count, out_ + beside, later, kRead);
    }
  }
  std::byte* outside() override { return reinterpret_cast<std::byte*>(nothing_.data()); }

 private:
  static constexpr auto kRead = [](const Bits& cell, Bits& element) { element = cell; };

  Bits* out_;
  std::array<Bits, kSpareCells> nothing_;
};

}  // namespace

void gather(const Piece& input, const Picks& picks, const Piece& out) {
  require_value(input.dtype);
  if (numel(out.shape) == 0) return;
  const Walk walk(picks, input.shape, out.shape);
  const int width = width_of(input.dtype);
  const int threads = threads_for(numel(out.shape));
  Tiling tiling = walk.whole_lanes();
  tiling.columns = std::min(walk.cached_columns(width), kGrain);
  // A strip of the input is read into the cache once for each tile, so that takes many rows.
  const int64_t least_rows = tiling.columns < walk.columns ? 8 * walk.slots : 0;
  tiling.rows = std::min(walk.rows.size, std::max(ceil_div(4 * kGrain, tiling.columns), least_rows));
  tiling.bands = std::min(walk.bands.size, ceil_div(kGrain, tiling.rows * tiling.columns));
  tiling.rows = ceil_div(tiling.rows, ceil_div(threads, walk.tile_count(tiling)));
  const int64_t bytes = tiling.bands * walk.slots * tiling.columns * width;
  const bool packs = bytes > 0 && walk.is_worth_packing(tiling, width) &&
                     bytes * threads <= scratch_budget({&input, &picks.index});
  for_ranges(walk.tile_count(tiling), threads, [&](int64_t begin, int64_t end) {
    const Scratch scratch(packs ? bytes : 0);
    with_bits(width, [&]<class Bits>(Bits) {
      Reader<Bits> reader(out);
      for (int64_t number = begin; number < end; ++number) {
        const Tile tile = walk.tile(tiling, number);
        if (packs) {
          walk.for_runs(input, {}, tile, [&](int64_t cell, int64_t offset, int64_t count) {
            std::memcpy(scratch.data<Bits>() + cell, static_cast<const Bits*>(input.data) + offset,
                        count * width);
          });
        }
        walk.visit(tile, packs ? packed_cells(scratch.data(), width, tile) : walk.cells_in(input, tile),
                   reader);
      }
    });
  });
}

}  // namespace spmdcheck::cpu
