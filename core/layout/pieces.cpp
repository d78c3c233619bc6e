#include <fmt/core.h>

#include "spmdcheck/core/layout/layout.h"

namespace spmdcheck::detail {

Tensor slice(const Tensor& whole, int dim, Extent extent) {
  Tensor piece(with_size(whole.shape(), dim, extent.size), whole.dtype());
  const Lanes lanes(whole.shape(), dim);
  const int64_t run = extent.size * lanes.inner;
  for (int64_t row = 0; row < lanes.outer; ++row) {
    piece.copy(row * run, whole, (row * lanes.size + extent.offset) * lanes.inner, run);
  }
  return piece;
}

void paste(Tensor& whole, const Tensor& piece, int dim, int64_t offset) {
  const Lanes lanes(whole.shape(), dim);
  const int64_t run = piece.shape()[dim] * lanes.inner;
  for (int64_t row = 0; row < lanes.outer; ++row) {
    whole.copy((row * lanes.size + offset) * lanes.inner, piece, row * run, run);
  }
}

Tensor concatenate(std::span<const Tensor> pieces, int dim) {
  int64_t size = 0;
  for (const Tensor& piece : pieces) size += piece.shape()[dim];
  Tensor whole(with_size(pieces[0].shape(), dim, size), pieces[0].dtype());
  int64_t offset = 0;
  for (const Tensor& piece : pieces) {
    paste(whole, piece, dim, offset);
    offset += piece.shape()[dim];
  }
  return whole;
}

std::vector<Tensor> join_axis(std::span<const Tensor> pieces, int ranks, Placement placement) {
  std::vector<Tensor> joined;
  joined.reserve(pieces.size() / ranks);
  bool mixed = false;
  for (size_t first = 0; first < pieces.size(); first += ranks) {
    const std::span<const Tensor> group = pieces.subspan(first, ranks);
    if (placement.is_shard()) {
      joined.push_back(concatenate(group, placement.dim_in(group[0].ndim())));
    } else {
      joined.push_back(placement.is_partial() ? combine_terms(group, placement.reduction()) : group[0]);
    }
    mixed |= joined.back().dtype() != joined.front().dtype();
  }
  // An integer average may be whole in one group and not in the next.
  if (mixed) std::transform(joined.begin(), joined.end(), joined.begin(), widened);
  return joined;
}

Shape whole_shape(std::span<const Tensor> pieces, const Layout& layout) {
  if (pieces.empty()) throw std::invalid_argument("there are no pieces");
  Shape shape = pieces[0].shape();
  if (auto problem = layout_problem(shape, {layout.mesh, layout.placements}))
    throw std::invalid_argument(*problem);
  if (std::ssize(pieces) != rank_count(layout.mesh)) {
    throw std::invalid_argument(fmt::format("mesh {} needs {} pieces, not {}", to_string(layout.mesh),
                                            rank_count(layout.mesh), pieces.size()));
  }
  for (int dim = 0; dim < shape.size(); ++dim) {
    shape[dim] = 0;
    for (int rank = 0; rank < std::ssize(pieces); ++rank) {
      bool counts = dim < pieces[rank].ndim();
      for (int axis = 0; axis < layout.mesh.size(); ++axis) {
        counts &=
            layout.placements[axis].dim_in(shape.size()) == dim || coordinate(layout.mesh, rank, axis) == 0;
      }
      if (counts) shape[dim] += pieces[rank].shape()[dim];
    }
  }
  for (int rank = 0; rank < std::ssize(pieces); ++rank) {
    const Tensor& piece = pieces[rank];
    const Shape wanted = local_shape(shape, layout, rank);
    if (piece.shape() != wanted || piece.dtype() != pieces[0].dtype()) {
      throw std::invalid_argument(fmt::format("rank {} holds {} {}, where {} {} is expected", rank,
                                              name_of(piece.dtype()), to_string(piece.shape()),
                                              name_of(pieces[0].dtype()), to_string(wanted)));
    }
  }
  return shape;
}

void require_splittable(const Shape& shape, DType dtype, const Layout& layout) {
  if (auto problem = layout_problem(shape, layout)) throw std::invalid_argument(*problem);
  for (Placement placement : layout.placements) {
    if (!placement.fits(dtype)) {
      throw std::invalid_argument(
          fmt::format("a tensor of dtype {} cannot be split as {}", name_of(dtype), to_string(placement)));
    }
  }
}

int first_replica(const Layout& layout, int rank) {
  int first = 0;
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    first *= layout.mesh[axis];
    if (!layout.placements[axis].is_replicate()) first += coordinate(layout.mesh, rank, axis);
  }
  return first;
}

}  // namespace spmdcheck::detail
