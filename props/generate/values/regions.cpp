#include "spmdcheck/props/generate/values/regions.h"

namespace spmdcheck::detail {
namespace {

enum class Region : uint8_t { single, scattered, runs, lanes, piece, all_but_one };

/// From a few elements to all but a few, so that it covers a tile of any size.
int64_t run_length(int64_t size, Rng& rng) {
  if (size == 1) return 1;
  const int64_t kind = rng.below(4);
  return kind == 0   ? rng.between(1, std::min<int64_t>(size - 1, 4))
         : kind == 1 ? rng.between(1, size - 1)
                     : size - rng.between(1, kind == 2 ? 1 : std::min<int64_t>(size - 1, 8));
}

void plant_in_lanes(Tensor& tensor, const Lanes& lanes, bool whole, double value, Rng& rng) {
  const int64_t certain = edge_or_any(lanes.count(), rng);
  const int share = rng.one_of(std::array{0, 50, whole ? 50 : 100});
  const int64_t place = rng.below(5);
  for (int64_t lane = 0; lane < lanes.count(); ++lane) {
    if (lane != certain && !rng.percent(share)) continue;
    const int64_t length = whole ? lanes.size : run_length(lanes.size, rng);
    const int64_t room = lanes.size - length;
    const int64_t first = place < 2 ? 0 : place < 4 ? room : rng.between(0, room);
    for (int64_t i = first; i < first + length; ++i) tensor.set(lanes.start(lane) + i * lanes.inner, value);
  }
}

}  // namespace

Block Block::of_any_rank(const Shape& shape, const Layout& layout, Rng& rng) {
  Block block;
  block.whole_ = shape;
  // Later ranks are the ones left empty.
  for (int64_t rank = edge_or_any(rank_count(layout.mesh), rng);; rank = rng.below(rank)) {
    const Shape sizes = local_shape(shape, layout, static_cast<int>(rank));
    block.count_ = numel(sizes);
    if (block.count_ == 0) continue;
    for (int dim = 0; dim < shape.size(); ++dim) {
      for (int64_t at = 0; at < sizes[dim]; ++at)
        block.indices_[dim].push_back(index_in_whole(shape, layout, static_cast<int>(rank), dim, at));
    }
    return block;
  }
}

int64_t Block::offset(int64_t i) const {
  int64_t offset = 0;
  int64_t stride = 1;
  for (int dim = whole_.size() - 1; dim >= 0; --dim) {
    offset += indices_[dim][i % std::ssize(indices_[dim])] * stride;
    i /= std::ssize(indices_[dim]);
    stride *= whole_[dim];
  }
  return offset;
}

int64_t edge_or_any(int64_t size, Rng& rng) {
  const int64_t kind = rng.below(4);
  return kind == 0 ? 0 : kind == 1 ? rng.below(size) : size - 1;
}

void plant(Tensor& tensor, std::span<const double> values, int lane_dim, const Layout& layout, Rng& rng) {
  using enum Region;
  if (tensor.numel() == 0) return;
  const Region region =
      rng.one_of(std::array{single, scattered, runs, runs, runs, lanes, piece, all_but_one});
  if (region == runs || region == lanes)
    return plant_in_lanes(tensor, Lanes(tensor.shape(), lane_dim), region == lanes, rng.one_of(values), rng);
  if (region == piece) {
    const Block block = Block::of_any_rank(tensor.shape(), layout, rng);
    const double value = rng.one_of(values);
    for (int64_t i = 0; i < block.count(); ++i) tensor.set(block.offset(i), value);
    return;
  }
  const int share = region == single ? 0 : region == all_but_one ? 100 : rng.one_of(std::array{10, 50, 90});
  const int64_t odd = edge_or_any(tensor.numel(), rng);
  for (int64_t at = 0; at < tensor.numel(); ++at) {
    if (at == odd ? region != all_but_one : rng.percent(share)) tensor.set(at, rng.one_of(values));
  }
}

void plant_in_one_piece(Tensor& tensor, std::span<const double> values, const Layout& layout, Rng& rng) {
  if (tensor.numel() == 0) return;
  const Block block = Block::of_any_rank(tensor.shape(), layout, rng);
  const int64_t certain = rng.below(block.count());
  for (int64_t i = 0; i < block.count(); ++i) {
    if (i == certain || rng.percent(30)) tensor.set(block.offset(i), rng.one_of(values));
  }
}

}  // namespace spmdcheck::detail
