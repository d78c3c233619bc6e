#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "spmdcheck/core/placement.h"
#include "spmdcheck/core/shape.h"

namespace spmdcheck {

/// The most that a case is run on, and the most that a claim with no values may have.
inline constexpr int kMaxRanks = 1024;
inline constexpr int kMaxStatedRanks = 1 << 20;

/// The size of each axis. Ranks are numbered in row-major order.
using Mesh = InlineVector<int, kMaxAxes>;

inline int rank_count(const Mesh& mesh) {
  int count = 1;
  for (int size : mesh) count *= size;
  return count;
}

/// A rank's position along one axis.
int coordinate(const Mesh& mesh, int rank, int axis);

std::string to_string(const Mesh& mesh);

/// How n elements are dealt to k ranks.
enum class Split : uint8_t {
  chunk,     ///< ceil(n/k) each while any are left: 5 over 4 is 2, 2, 1, 0
  balanced,  ///< sizes differ by at most one: 2, 1, 1, 1
  paddle,    ///< ceil(n/k) each, and the rest to the last; 5 over 4 would leave it -1, so cannot be split
};

inline constexpr std::array kSplits = {Split::chunk, Split::balanced, Split::paddle};

std::string_view name_of(Split split);
std::optional<Split> split_named(std::string_view name);

struct Extent {
  int64_t offset;
  int64_t size;
};

/// The part of `size` elements that goes to `rank`. Its size is negative where `split` has no answer.
inline Extent extent_of(int64_t size, int ranks, int rank, Split split) {
  if (split == Split::balanced) {
    const int64_t base = size / ranks;
    const int64_t extra = size % ranks;
    return {rank * base + std::min<int64_t>(rank, extra), base + (rank < extra ? 1 : 0)};
  }
  const int64_t chunk = size == 0 ? 0 : (size - 1) / ranks + 1;
  if (split == Split::paddle) return {rank * chunk, rank + 1 < ranks ? chunk : size - rank * chunk};
  const int64_t offset = std::min(rank * chunk, size);
  return {offset, std::min(chunk, size - offset)};
}

/// How many of `size` elements a shard gives to `rank`. It is negative where `split` has no answer.
int64_t piece_size(int64_t size, Placement shard, int ranks, int rank, Split split);

/// Where a tensor lives. It is split along mesh axis 0, each piece along axis 1, and so on, unless shards
/// have turns.
struct Layout {
  Mesh mesh;
  Placements placements;
  Split split = Split::chunk;
};

/// Why a tensor of this shape cannot have this layout, if it cannot.
std::optional<std::string> layout_problem(const Shape& shape, const Layout& layout);

/// The part of `layout_problem` that depends on the split.
std::optional<std::string> split_problem(const Shape& shape, const Layout& layout);

/// Where the part of a wrapped `dim` that `rank` holds starts, and its size. Under a strided shard it has
/// gaps. The layout must fit the shape.
Extent local_extent(const Shape& shape, const Layout& layout, int rank, int dim);
/// Which position along a wrapped `dim` of the whole is position `at` of that part.
int64_t index_in_whole(const Shape& shape, const Layout& layout, int rank, int dim, int64_t at);
/// Which element of the whole is element `at` of the piece that `rank` holds. The layout must fit the shape.
int64_t offset_in_whole(const Shape& shape, const Layout& layout, int rank, int64_t at);

/// The first rank that holds element `at` of the whole, or a term of it. The layout must fit the shape.
int first_holder(const Shape& shape, const Layout& layout, int64_t at);

/// How many ranks hold each element, or a term of it.
int64_t holder_count(const Layout& layout);

/// The shape of the piece that `rank` holds. The layout must fit the shape.
Shape local_shape(Shape shape, const Layout& layout, int rank);

}  // namespace spmdcheck
