// sort and topk on many lanes at once, one in each element of a vector.
#pragma once

#include "spmdcheck/kernels/cpu/kernels.h"

namespace spmdcheck::cpu {

/// False if lanes are better taken one at a time. It does not depend on the number of threads.
bool suits_columns(const Selection& selection);
/// For an input whose keys fit in 32 bits. The result is always sorted.
void select_in_columns(const Selection& selection);

}  // namespace spmdcheck::cpu
