#include "spmdcheck/core/layout.h"

#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"

namespace spmdcheck {
namespace {

std::optional<std::string> paddle_problem(const Shape& shape, const Layout& layout, int axis) {
  if (axis >= std::min(layout.mesh.size(), kMaxAxes)) return std::nullopt;
  const int dim = layout.placements[axis].dim_in(shape.size());
  if (dim < 0) return paddle_problem(shape, layout, axis + 1);
  const int ranks = layout.mesh[axis];
  for (int rank : {0, ranks - 1}) {
    const int64_t size = extent_of(shape[dim], ranks, rank, Split::paddle).size;
    if (size < 0) {
      return fmt::format("the paddle split cannot deal {} over {} ranks: the last would get {}", shape[dim],
                         ranks, size);
    }
    if (auto problem = paddle_problem(with_size(shape, dim, size), layout, axis + 1)) return problem;
  }
  return std::nullopt;
}

}  // namespace

int coordinate(const Mesh& mesh, int rank, int axis) {
  if (mesh.size() == 1) return rank;
  for (int later = mesh.size() - 1; later > axis; --later) rank /= mesh[later];
  return rank % mesh[axis];
}

std::string to_string(const Mesh& mesh) {
  return "[" + detail::join(mesh, ", ", [](int size) { return std::to_string(size); }) + "]";
}

std::string_view name_of(Split split) {
  constexpr std::array<std::string_view, kSplits.size()> kNames = {"chunk", "balanced", "paddle"};
  return kNames[static_cast<size_t>(split)];
}

std::optional<Split> split_named(std::string_view name) {
  for (Split split : kSplits) {
    if (name_of(split) == name) return split;
  }
  return std::nullopt;
}

std::optional<std::string> layout_problem(const Shape& shape, const Layout& layout) {
  if (layout.mesh.empty()) return "a mesh needs at least one axis";
  int64_t ranks = 1;
  for (int size : layout.mesh) {
    ranks *= size;
    if (size < 1 || ranks > kMaxRanks) {
      return fmt::format("mesh {} must have 1 to {} ranks", to_string(layout.mesh), kMaxRanks);
    }
  }
  if (layout.placements.size() != layout.mesh.size()) {
    return fmt::format("mesh {} needs {}, not {}", to_string(layout.mesh),
                       detail::counted(layout.mesh.size(), "placement"), layout.placements.size());
  }
  for (Placement placement : layout.placements) {
    if (!placement.fits(shape.size())) {
      return fmt::format("shape {} has no dim {} to shard", to_string(shape), placement.dim());
    }
  }
  return split_problem(shape, layout);
}

std::optional<std::string> split_problem(const Shape& shape, const Layout& layout) {
  return layout.split == Split::paddle ? paddle_problem(shape, layout, 0) : std::nullopt;
}

Extent local_extent(const Shape& shape, const Layout& layout, int rank, int dim) {
  Extent extent{0, size_along(shape, dim)};
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    if (layout.placements[axis].dim_in(shape.size()) != dim) continue;
    const Extent part =
        extent_of(extent.size, layout.mesh[axis], coordinate(layout.mesh, rank, axis), layout.split);
    extent = {extent.offset + part.offset, part.size};
  }
  return extent;
}

int64_t offset_in_whole(const Shape& shape, const Layout& layout, int rank, int64_t at) {
  const Shape position = coordinates(local_shape(shape, layout, rank), at);
  int64_t offset = 0;
  for (int dim = 0; dim < shape.size(); ++dim)
    offset = offset * shape[dim] + local_extent(shape, layout, rank, dim).offset + position[dim];
  return offset;
}

int first_holder(const Shape& shape, const Layout& layout, int64_t at) {
  const Shape position = coordinates(shape, at);
  for (int rank = 0; rank < rank_count(layout.mesh); ++rank) {
    bool holds = true;
    for (int dim = 0; dim < shape.size() && holds; ++dim) {
      const Extent extent = local_extent(shape, layout, rank, dim);
      holds = position[dim] >= extent.offset && position[dim] < extent.offset + extent.size;
    }
    if (holds) return rank;
  }
  return -1;
}

int64_t holder_count(const Layout& layout) {
  int64_t count = 1;
  for (int axis = 0; axis < layout.placements.size(); ++axis)
    count *= layout.placements[axis].is_shard() ? 1 : layout.mesh[axis];
  return count;
}

Shape local_shape(Shape shape, const Layout& layout, int rank) {
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    const int dim = layout.placements[axis].dim_in(shape.size());
    if (dim < 0) continue;
    shape[dim] =
        extent_of(shape[dim], layout.mesh[axis], coordinate(layout.mesh, rank, axis), layout.split).size;
  }
  return shape;
}

}  // namespace spmdcheck
