#pragma once

#include "spmdcheck/oracles/op.h"

namespace spmdcheck::detail {

/// A call, and the size of a mesh axis to try it on.
struct Site {
  Sketch call;
  int ranks;
};

/// Of a call's inputs, with each empty dim counted as 1.
int64_t elements_in(const Sketch& call);

/// A small call with no sizes of 0 or 1 unless the generator asks for them. What holds there is no accident.
Site plain_site(const Op& op, uint64_t seed);

/// A small call with awkward sizes, where wrong guards show.
Site awkward_site(const Op& op, uint64_t seed);

}  // namespace spmdcheck::detail
