// sort and topk on many lanes at once, one in each element of a vector.
#pragma once

#include "spmdcheck/kernels/cpu/kernels.h"

namespace spmdcheck::cpu {

/// For an input whose keys fit in 32 bits. The result is always sorted. False if lanes are better taken one
/// at a time, which does not depend on the number of threads.
bool select_in_columns(const Selection& selection);

}  // namespace spmdcheck::cpu
