#include <fmt/core.h>

#include "spmdcheck/props/generate/generate.h"

namespace spmdcheck::detail {
namespace {

using Kind = Expr::Kind;

bool is_negative(const Expr& number) { return number.constant.number().value_or(0) < 0; }

/// Ruling out a negative dim rules out nothing, which is never what was meant.
bool is_negative_dim(const Expr& name, const Expr& number) {
  const bool is_dim =
      name.kind == Kind::dim || name.kind == Kind::new_dim || name.kind == Kind::d || name.kind == Kind::e;
  return is_dim && is_negative(number);
}

void add_items(const Expr& chain, bool truth, std::vector<GuardSide>& sides) {
  const auto add = [&](const Expr& left, const Expr& item) {
    sides.push_back({{.kind = Kind::comparison, .args = {left, item}, .operators = {Operator::equal}},
                     fmt::format("{} == {} is true", left.text(), item.text())});
  };
  for (size_t i = 0; i < chain.operators.size(); ++i) {
    const Expr& left = chain.args[i];
    const Expr& right = chain.args[i + 1];
    const Operator relation = chain.operators[i];
    if (relation == (truth ? Operator::not_equal : Operator::equal) &&
        (is_negative_dim(left, right) || is_negative_dim(right, left)))
      add(left, right);
    if (relation == (truth ? Operator::not_in : Operator::in) && right.kind == Kind::dims &&
        is_negative(left)) {
      sides.push_back({{.kind = Kind::comparison, .args = {left, right}, .operators = {Operator::in}},
                       fmt::format("{} in dims is true", left.text())});
    }
    if (relation < Operator::in || right.kind != Kind::tuple) continue;
    for (const Expr& item : right.args) {
      if (truth == (relation == Operator::in) || is_negative_dim(left, item)) add(left, item);
    }
  }
}

void add_sides(const Expr& expr, bool truth, std::vector<GuardSide>& sides) {
  if (expr.kind == Kind::negation) add_sides(expr.args[0], !truth, sides);
  if (expr.kind == Kind::comparison) add_items(expr, truth, sides);
  if (expr.kind != Kind::disjunction && expr.kind != Kind::conjunction) return;
  for (const Expr& arg : expr.args) {
    if (truth == (expr.kind == Kind::disjunction)) {
      sides.push_back({truth ? arg : Expr{.kind = Kind::negation, .args = {arg}},
                       fmt::format("{} is {}", arg.text(), truth)});
    }
    add_sides(arg, truth, sides);
  }
}

}  // namespace

std::vector<GuardSide> sides_of(const Rule& rule) {
  std::vector<GuardSide> sides;
  if (rule.guard) add_sides(*rule.guard, true, sides);
  return sides;
}

Rule narrowed(Rule rule, const Expr& test) {
  if (rule.guard) {
    rule.guard = Expr{.kind = Kind::conjunction, .args = {std::move(*rule.guard), test}};
  } else {
    rule.guard = test;
  }
  return rule;
}

}  // namespace spmdcheck::detail
