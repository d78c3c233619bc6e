#pragma once

#include "spmdcheck/props/compare/execution.h"

namespace spmdcheck::detail {

/// Judges outputs of the right shapes that are not all equal to the dense result: is that more than rounding?
///
/// No constant can say, since cancellation leaves noise far larger than the result's last digit. So the case
/// is run again with every float nudged, and an element may differ by as much as rounding could move it at
/// that rate.
Outcome judge_differences(const Case& c, const Pieces& inputs, const Outputs& dense, const Pieces& outputs,
                          bool generated);

}  // namespace spmdcheck::detail
