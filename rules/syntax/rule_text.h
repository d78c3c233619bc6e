// Rules as text: taking one apart, and putting one together.
#pragma once

#include <string>
#include <vector>

#include "spmdcheck/rules/syntax/rule.h"

namespace spmdcheck::detail {

struct RuleParts {
  /// As in "gather(R, S(dim)) -> S(dim)".
  std::string placements;
  /// Empty if there is none.
  std::string guard;
};

RuleParts cut_at_guard(const Rule& rule);
std::string to_string(const RuleParts& parts);

/// Takes the inputs' placements, and then the outputs'.
std::string placements_text(const Op& op, const std::vector<std::string>& placements);
/// With every placement R.
std::string replicated_text(const Op& op);

/// The same for two rules that differ only in spacing, parentheses, quotes or the spelling of placements.
std::string identity_of(const Rule& rule);

}  // namespace spmdcheck::detail
