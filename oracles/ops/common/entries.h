// Parts that the entries of several families share.
#pragma once

#include <cmath>

#include "spmdcheck/oracles/op.h"

namespace spmdcheck::detail {

/// An input in which -inf stands for an element that is masked out.
inline InputSpec logits(std::string name) { return {.name = std::move(name), .specials = {-HUGE_VAL}}; }

/// An input that may hold either infinity.
inline InputSpec unbounded(std::string name, Domain domain = Domain::any) {
  return {.name = std::move(name), .domain = domain, .specials = {-HUGE_VAL, HUGE_VAL}};
}

/// For `Op::types`.
inline OutputTypes like_input(const TypeCall& call) { return {call.input(0)}; }

/// For `Op::compute`: the first input's elements, in order.
inline void copy_input(const OpCall& call, Outputs& out) { out[0].copy(0, call.input(0), 0, out[0].numel()); }

/// For `Op::selects`.
inline bool always(const Attrs& /*attrs*/) { return true; }

}  // namespace spmdcheck::detail
