// The strings that a guard may compare a dtype or an option with.
#pragma once

#include <vector>

#include "spmdcheck/rules/syntax/diagnostic.h"
#include "spmdcheck/rules/syntax/expr.h"

namespace spmdcheck::detail {

/// The literal strings in `left relation right` that the other side can never be, or hold. An op's options
/// are those that its generator draws.
std::vector<Problem> unknown_strings(const Op& op, const Expr& left, Operator relation, const Expr& right);

}  // namespace spmdcheck::detail
