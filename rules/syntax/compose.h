// Rules and guards that are put together from their parts, with the text that reads back as them.
#pragma once

#include <string>
#include <vector>

#include "spmdcheck/rules/syntax/rule.h"

namespace spmdcheck::detail {

/// Takes the inputs' placements, and then the outputs'. Any that are left out are R.
Rule make_rule(const Op& op, std::vector<Pattern> patterns = {}, std::optional<Expr> guard = {});

/// With this guard in place of its own, and its placements as they were written.
Rule with_guard(Rule rule, std::optional<Expr> guard);

/// With `test` as well as its own guard.
Rule with_clause(const Rule& rule, const Expr& test);

/// The operands, of which there is at least one, joined by `and` or by `or`.
Expr joined(Expr::Kind kind, const std::vector<Expr>& operands);

Expr parenthesised(Expr expr);

/// The same for two rules that differ only in spacing, parentheses, quotes or the spelling of placements.
std::string identity_of(const Rule& rule);

}  // namespace spmdcheck::detail
