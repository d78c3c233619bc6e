#pragma once

#include <span>
#include <vector>

#include "spmdcheck/core/layout.h"
#include "spmdcheck/core/layout/terms.h"
#include "spmdcheck/core/tensor.h"

namespace spmdcheck::detail {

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

}  // namespace spmdcheck::detail
