// The steps that splitting, assembling and redistributing are made of.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "spmdcheck/core/layout.h"
#include "spmdcheck/core/placement.h"
#include "spmdcheck/core/redistribute.h"
#include "spmdcheck/core/rng.h"
#include "spmdcheck/core/tensor.h"

namespace spmdcheck::detail {

struct TermStyle {
  /// A power of two. Terms differ from the value by a few times this, where the dtype allows it.
  double unit = 1;
  /// Whether no term is to repeat the value or be neutral just for variety.
  bool apart = false;
};

/// `count` tensors that combine to `whole`. Every term is exact in the dtype, so a saved case replays as it
/// ran.
std::vector<Tensor> draw_terms(const Tensor& whole, Reduction reduction, int count, Rng& rng,
                               TermStyle style = {});

/// Combines terms of one shape. Bool terms sum by OR and multiply by AND; max and min keep NaN.
/// An average of integers that is not whole comes back as float64.
Tensor combine_terms(std::span<const Tensor> terms, Reduction reduction);

/// `tensor` as float64.
Tensor widened(const Tensor& tensor);

Tensor slice(const Tensor& whole, int dim, Extent extent);

/// Writes `piece` into `whole`, from `offset` along `dim`.
void paste(Tensor& whole, const Tensor& piece, int dim, int64_t offset);

Tensor concatenate(std::span<const Tensor> pieces, int dim);

/// `split`, with a choice of terms.
std::vector<Tensor> split_in_style(const Tensor& whole, const Layout& layout, uint64_t seed, TermStyle style);

/// Undoes the last mesh axis: each run of `ranks` pieces becomes one tensor. A replica is taken from the
/// first. The shapes must fit each other.
std::vector<Tensor> join_axis(std::span<const Tensor> pieces, int ranks, Placement placement);

/// The shape of the tensor that `pieces` were split from. Throws std::invalid_argument unless they fit the
/// layout.
Shape whole_shape(std::span<const Tensor> pieces, const Layout& layout);

/// Throws std::invalid_argument unless such a tensor can be split so.
void require_splittable(const Shape& shape, DType dtype, const Layout& layout);

/// The first rank whose piece is the same as this one's by replication.
int first_replica(const Layout& layout, int rank);

// Changing a tensor's placements one mesh axis at a time, reckoned from shapes alone.

/// Nothing for a change that each rank makes by itself.
std::optional<CollectiveKind> collective_for(Placement from, Placement to);

/// Whether an earlier axis cannot take or give up `outer` while a later one is placed as `inner`.
bool blocks(Placement inner, Placement outer);

Placements with_wrapped_dims(Placements placements, int ndim);

/// What a change along one axis sends, counted as `Collective::bytes` is. Dims must be wrapped.
int64_t bytes_to_move(const Shape& shape, DType dtype, const Layout& from, int axis, Placement to);

struct Move {
  int axis;
  Placement from;
  Placement to;
  int64_t bytes;
};

struct Route {
  std::vector<Move> moves;
  int64_t bytes = 0;
};

/// The order of slices, gathers and reductions that moves fewest bytes; if `direct`, also of all_to_alls and
/// reduce_scatters. Nothing if a Partial would have to be made. Dims must be wrapped.
std::optional<Route> cheapest_route(const Shape& shape, DType dtype, const Layout& from, const Placements& to,
                                    bool direct);

}  // namespace spmdcheck::detail
