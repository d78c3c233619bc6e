// From uses, which name dims by number, to the placements of rules, which name them in general.
#pragma once

#include <string>
#include <vector>

#include "spmdcheck/props/infer/evidence.h"

namespace spmdcheck::detail {

struct ObservedUse {
  size_t sample;
  Use use;
};

/// The telling uses of the first `count` samples, or of as many of them as about `runs` runs allow.
std::vector<ObservedUse> explore(Evidence& evidence, size_t count, int64_t runs);

/// A rule without a guard.
struct Form {
  Rule rule;
  /// At most 1, and lower the harder it is to read.
  double ease = 1;
  /// The observations that it was made from.
  std::vector<UseKey> observations;
};

/// The ways to write the observations, in the order of their text.
std::vector<Form> forms_of(Evidence& evidence, const std::vector<ObservedUse>& observations);

}  // namespace spmdcheck::detail
