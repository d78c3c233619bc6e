#pragma once

#include <vector>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/core/tensor.h"
#include "spmdcheck/oracles/op.h"
#include "spmdcheck/props/coverage.h"

namespace spmdcheck::detail {

/// Fills a tensor with small values that its dtype holds exactly, in a style drawn at random.
void draw_values(Tensor& tensor, Domain domain, Rng& rng);
/// Signs and a few twos, so that a product of any length stays in range.
void draw_units(Tensor& tensor, Domain domain, Rng& rng);
/// Whole numbers of either sign from 1 to 9; true for bool.
void draw_digits(Tensor& tensor, Domain domain, Rng& rng);

/// The nearest value to `value` that is in the domain, and that the dtype holds.
double fitted(double value, Domain domain, DType dtype);

constexpr bool may_collide(Domain domain) { return is_index(domain) && domain != Domain::distinct_index; }

/// What an index tensor points into, and how the ranks share it.
struct IndexPlan {
  int lane_dim = 0;
  int64_t slots = 0;
  /// Where each rank's part of a lane starts, and then the lane's length. Empty parts are left out.
  std::vector<int64_t> parts;
  /// The first and last slot of each piece of the indexed dim.
  std::vector<int64_t> edges;
};

void draw_indices(Tensor& index, const IndexPlan& plan, IndexPattern pattern, Rng& rng);

/// Whether any lane along `dim` holds a value twice.
bool repeats_in_a_lane(const Tensor& tensor, int dim);

}  // namespace spmdcheck::detail
