#pragma once

#include <string>
#include <vector>

#include "spmdcheck/props/infer/evidence.h"

namespace spmdcheck::detail {

/// A test that a guard may make.
struct Clause {
  std::string text;
  /// Below 1, and lower the less a person would think of writing it.
  double ease;
  /// A guard has at most one clause on each subject that is named.
  std::string subject = {};
};

/// What a guard for these placements might say, in the order that a person would say it. Nothing singles out
/// a size of 0 or 1, except for a broadcast; nor one value of a number, unless `special_values`.
std::vector<Clause> clauses_for(const Rule& rule, Evidence& evidence, bool special_values);

}  // namespace spmdcheck::detail
