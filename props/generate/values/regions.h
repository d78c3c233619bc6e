// The parts of a tensor in which special values are planted.
#pragma once

#include <span>

#include "spmdcheck/core/layout.h"
#include "spmdcheck/core/rng.h"
#include "spmdcheck/core/tensor.h"

namespace spmdcheck::detail {

/// The elements of a tensor that one rank holds.
class Block {
 public:
  /// The piece of some rank, and never an empty one. The tensor must have elements.
  static Block of_any_rank(const Shape& shape, const Layout& layout, Rng& rng);

  int64_t count() const { return count_; }
  /// The offset in the tensor of the block's `i`th element.
  int64_t offset(int64_t i) const;

 private:
  Shape whole_;
  /// Its positions along each dim.
  std::array<std::vector<int64_t>, kMaxDims> indices_;
  int64_t count_ = 0;
};

/// Sets some elements to items of `values`: one, a scattering, a run in some lanes or in all, whole lanes,
/// one rank's piece, or nearly all. A run mostly starts or ends its lane, as padding and causal masks do.
void plant(Tensor& tensor, std::span<const double> values, int lane_dim, const Layout& layout, Rng& rng);

/// Sets part of one rank's piece, so that ranks differ in how many they have.
void plant_in_one_piece(Tensor& tensor, std::span<const double> values, const Layout& layout, Rng& rng);

/// Mostly the first or the last of `size` places.
int64_t edge_or_any(int64_t size, Rng& rng);

}  // namespace spmdcheck::detail
