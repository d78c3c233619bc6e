#pragma once

#include <functional>
#include <optional>

#include "spmdcheck/props/compare/execution.h"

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

}  // namespace spmdcheck::detail
