#pragma once

#include <cfenv>
#include <functional>

#include "spmdcheck/props/compare/compare.h"

namespace spmdcheck::detail {

/// Two tensors that must agree: an assembled output and the dense one, or two replicas on the way there.
struct Comparison {
  size_t output;
  const Tensor& got;
  const Tensor& wanted;
  /// The ranks that hold the replicas, or -1.
  int rank = -1;
  int first_replica = -1;
};

/// The first piece whose shape or dtype is not that of its part of the dense result.
std::optional<Outcome> shape_fault(const Case& c, const Outputs& dense, const Pieces& outputs);

/// Assembles each output, and hands over all that must agree, always in the same order.
void for_each_comparison(const Case& c, const Outputs& dense, const Pieces& outputs,
                         const std::function<void(const Comparison&)>& take);

/// The first element from `from` on that is not equal, where NaN equals NaN and -0 equals +0; or -1.
int64_t next_difference(const Tensor& a, const Tensor& b, int64_t from = 0);

Outcome wrong_value(const Case& c, const Comparison& comparison, int64_t at);

/// Judges outputs of the right shapes that are not all equal to the dense result: is that more than rounding?
///
/// No constant can say, since cancellation leaves noise far larger than the result's last digit. So the case
/// is run again with every float nudged, and an element may differ by as much as rounding could move it at
/// that rate.
Outcome judge_differences(const Case& c, const Pieces& inputs, const Outputs& dense, const Pieces& outputs,
                          bool generated);

/// Sets how this thread rounds, such as FE_UPWARD, for as long as it lives.
class RoundingMode {
 public:
  explicit RoundingMode(int mode) { std::fesetround(mode); }
  RoundingMode(const RoundingMode&) = delete;
  RoundingMode& operator=(const RoundingMode&) = delete;
  ~RoundingMode() { std::fesetround(before_); }

 private:
  int before_ = std::fegetround();
};

}  // namespace spmdcheck::detail
