#include <limits>

#include "spmdcheck/core/layout/layout.h"

namespace spmdcheck {
namespace {

using detail::blocks;
using detail::collective_for;
using detail::with_wrapped_dims;
using Group = std::vector<Tensor>;

int64_t bytes_of(const Tensor& tensor) { return tensor.numel() * byte_size(tensor.dtype()); }

/// The term that changes nothing when combined with others.
Tensor neutral_term(const Shape& shape, DType dtype, Reduction reduction) {
  Tensor term(shape, dtype);
  if (reduction == Reduction::sum || reduction == Reduction::avg) return term;
  with_storage_type(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    T neutral = 1;
    if (dtype == DType::boolean) {
      neutral = reduction == Reduction::max ? 0 : 1;
    } else if (reduction != Reduction::prod) {
      const T top = Limits::has_infinity    ? Limits::infinity()
                    : dtype == DType::int32 ? std::numeric_limits<int32_t>::max()
                                            : Limits::max();
      neutral = reduction == Reduction::min ? top : -top - 1;
    }
    for (T& value : term.values<T>()) value = neutral;
  });
  return term;
}

/// Shards become terms with no communication: each rank pads its slice.
void pad_to_terms(Group& group, int dim, Reduction reduction) {
  int64_t size = 0;
  for (const Tensor& piece : group) size += piece.shape()[dim];
  int64_t offset = 0;
  for (Tensor& piece : group) {
    if (reduction == Reduction::avg) {
      for (double& value : piece.values<double>()) value *= static_cast<double>(group.size());
    }
    Tensor term = neutral_term(with_size(piece.shape(), dim, size), piece.dtype(), reduction);
    detail::paste(term, piece, dim, offset);
    offset += piece.shape()[dim];
    piece = std::move(term);
  }
}

/// Replicas become shards or terms with no communication.
void leave_replicas(Group& group, Placement to, Split split) {
  const int ranks = static_cast<int>(group.size());
  const bool additive = to.reduction() == Reduction::sum || to.reduction() == Reduction::prod;
  for (int rank = 0; rank < ranks; ++rank) {
    Tensor& piece = group[rank];
    if (to.is_shard()) {
      piece = detail::slice(piece, to.dim(), extent_of(piece.shape()[to.dim()], ranks, rank, split));
    } else if (to.is_partial() && additive && rank > 0) {
      piece = neutral_term(piece.shape(), piece.dtype(), to.reduction());
    }
  }
}

int64_t all_to_all(Group& group, int from_dim, int to_dim, Split split) {
  const int ranks = static_cast<int>(group.size());
  int64_t bytes = 0;
  Group result;
  for (int receiver = 0; receiver < ranks; ++receiver) {
    Group received;
    for (int sender = 0; sender < ranks; ++sender) {
      const Tensor& piece = group[sender];
      received.push_back(
          detail::slice(piece, to_dim, extent_of(piece.shape()[to_dim], ranks, receiver, split)));
      if (sender != receiver) bytes += bytes_of(received.back());
    }
    result.push_back(detail::concatenate(received, from_dim));
  }
  group = std::move(result);
  return bytes;
}

/// Changes the placement of the ranks along one line of the mesh, and returns the bytes moved.
int64_t move_group(Group& group, Placement from, Placement to, Split split) {
  if (from.is_shard() && to.is_shard()) return all_to_all(group, from.dim(), to.dim(), split);
  if (from.is_shard() && to.is_partial()) {
    pad_to_terms(group, from.dim(), to.reduction());
    return 0;
  }
  int64_t bytes = 0;
  if (!from.is_replicate()) {
    const Tensor whole = from.is_shard() ? detail::concatenate(group, from.dim())
                                         : detail::combine_terms(group, from.reduction());
    const int passes = collective_for(from, to) == CollectiveKind::all_reduce ? 2 : 1;
    bytes = passes * (std::ssize(group) - 1) * bytes_of(whole);
    std::fill(group.begin(), group.end(), whole);
  }
  leave_replicas(group, to, split);
  return bytes;
}

void move_axis(Redistribution& state, Layout& layout, int axis, Placement to) {
  const Placement from = layout.placements[axis];
  if (from == to) return;
  int stride = 1;
  for (int later = axis + 1; later < layout.mesh.size(); ++later) stride *= layout.mesh[later];
  const int ranks = layout.mesh[axis];
  int64_t bytes = 0;
  for (int first = 0; first < rank_count(layout.mesh); ++first) {
    if (coordinate(layout.mesh, first, axis) != 0) continue;
    Group group;
    for (int i = 0; i < ranks; ++i) group.push_back(std::move(state.pieces[first + i * stride]));
    bytes += move_group(group, from, to, layout.split);
    for (int i = 0; i < ranks; ++i) state.pieces[first + i * stride] = std::move(group[i]);
  }
  if (auto kind = collective_for(from, to); kind && ranks > 1)
    state.collectives.push_back({axis, *kind, bytes});
  layout.placements[axis] = to;
}

}  // namespace

std::string_view name_of(CollectiveKind kind) {
  constexpr std::array<std::string_view, 4> kNames = {"all_gather", "all_reduce", "reduce_scatter",
                                                      "all_to_all"};
  return kNames[static_cast<size_t>(kind)];
}

Redistribution redistribute(std::vector<Tensor> pieces, const Layout& from, const Placements& to) {
  const Shape shape = detail::whole_shape(pieces, from);
  detail::require_splittable(shape, pieces[0].dtype(), from);
  detail::require_splittable(shape, pieces[0].dtype(), {from.mesh, to, from.split});
  Layout layout{from.mesh, with_wrapped_dims(from.placements, shape.size()), from.split};
  const Placements source = layout.placements;
  const Placements target = with_wrapped_dims(to, shape.size());

  // An axis that is in the way of an earlier one goes through R, and so may be in the way of none.
  std::array<bool, kMaxAxes> in_the_way{};
  for (int inner = 0; inner < source.size(); ++inner) {
    for (int outer = 0; outer < inner; ++outer) {
      const bool moves = in_the_way[outer] || source[outer] != target[outer];
      in_the_way[inner] |=
          moves && (blocks(source[inner], source[outer]) || blocks(source[inner], target[outer]));
    }
  }

  Redistribution state{std::move(pieces), {}};
  for (int axis = source.size() - 1; axis >= 0; --axis) {
    if (in_the_way[axis]) move_axis(state, layout, axis, Placement::replicate());
  }
  for (int axis = 0; axis < source.size(); ++axis) move_axis(state, layout, axis, target[axis]);
  return state;
}

}  // namespace spmdcheck
