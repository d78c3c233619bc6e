// What the sharded forms send, reckoned from shapes alone, for the planner to weigh.
#pragma once

#include <string_view>
#include <vector>

#include "spmdcheck/core/redistribute.h"

namespace spmdcheck::detail {

/// A call to a sharded form. Dims are wrapped.
struct FormCall {
  std::string_view op;
  /// The first input.
  Shape shape;
  DType dtype;
  Layout layout;
  /// The first output.
  Shape out_shape;
  Layout out_layout;
  /// The mesh axes that follow the kernel's own rules.
  std::vector<int> axes;
};

/// Each collective spans all of those axes, and is put down to the first. Rounds of one kind are added up.
/// How much a sort's all_to_all sends depends on the values; this gives the most.
std::vector<Collective> form_traffic(FormCall call);

}  // namespace spmdcheck::detail
