// From uses, which name dims by number, to the placements of rules, which name them in general.
#pragma once

#include <string>
#include <vector>

#include "spmdcheck/props/detail/infer/evidence.h"

namespace spmdcheck::detail {

struct Sighting {
  size_t specimen;
  Use use;
};

/// The telling uses of the first `count` specimens, or of as many of them as about `runs` runs allow.
std::vector<Sighting> explore(Evidence& evidence, size_t count, int64_t runs);

/// A rule without a guard, as text.
struct Form {
  std::string placements;
  /// At most 1, and lower the harder it is to read.
  double ease = 1;
  /// The sightings that it was made from.
  std::vector<UseKey> sightings;
};

/// The ways to write the sightings, in the order of their text.
std::vector<Form> forms_of(Evidence& evidence, const std::vector<Sighting>& sightings);

}  // namespace spmdcheck::detail
