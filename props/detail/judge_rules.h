#pragma once

#include <span>
#include <vector>

#include "spmdcheck/props/detail/pace.h"
#include "spmdcheck/rules/detail/rule.h"

namespace spmdcheck::detail {

/// Judges each rule alone on one axis, and then those that hold together on two and three. `file` is left
/// empty.
std::vector<Result> judge_rules(std::span<const Rule> rules, const Options& options, Pace& pace);

}  // namespace spmdcheck::detail
