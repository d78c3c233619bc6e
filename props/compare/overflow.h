// What exact arithmetic leaves out: floats overflow, and integers wrap.
#pragma once

#include <optional>

#include "spmdcheck/props/case.h"

namespace spmdcheck::detail {

/// The case with each whole input overflowed or wrapped, where its terms combine to more than its dtype
/// holds.
Case with_stored_inputs(Case c);

/// Judges a case that passes in exact arithmetic again, with every result stored in its dtype. A difference
/// between finite floats is then one that rounding explains, so only the others count.
Outcome judge_in_dtypes(const Case& exact);

/// Whether the case fails there alone, and so must be shown in its dtypes.
bool fails_only_in_dtypes(const Case& c);

/// For a case that passes: a failure if its values are small, and yet the op overflows float32 on terms of
/// about a thousand that cancel.
std::optional<Outcome> overflow_of_ordinary_terms(const Case& c);

}  // namespace spmdcheck::detail
