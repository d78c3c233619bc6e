#include "spmdcheck/rules/syntax/rule_text.h"

#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

std::string identity_of(const Expr& expr) {
  const auto number = expr.constant.number();
  const std::string constant = expr.constant.text() != nullptr ? json_string(*expr.constant.text())
                               : number                        ? fmt::format("{}", *number)
                                                               : "";
  return fmt::format("({} {} {} {} {} {})", static_cast<int>(expr.kind), constant, expr.input, expr.name,
                     join(expr.operators, " ", [](Operator op) { return std::string(spelling(op)); }),
                     join(expr.args, "", [](const Expr& arg) { return identity_of(arg); }));
}

}  // namespace

RuleParts cut_at_guard(const Rule& rule) {
  if (!rule.guard) return {rule.text, ""};
  // The language has no other `if`, and no string comes between it and the guard.
  const size_t at = rule.text.rfind("if", rule.guard->begin - rule.indent - 2);
  const size_t last = rule.text.find_last_not_of(" \t", at - 1);
  return {rule.text.substr(0, last + 1), rule.text.substr(rule.text.find_first_not_of(" \t", at + 2))};
}

std::string to_string(const RuleParts& parts) {
  return parts.placements + (parts.guard.empty() ? "" : " if " + parts.guard);
}

std::string placements_text(const Op& op, const std::vector<std::string>& placements) {
  const auto outputs = placements.begin() + std::ssize(op.inputs);
  return fmt::format("{}({}) -> {}", op.name, join({placements.begin(), outputs}),
                     join({outputs, placements.end()}));
}

std::string replicated_text(const Op& op) {
  return placements_text(op, std::vector<std::string>(op.inputs.size() + op.outputs.size(), "R"));
}

std::string identity_of(const Rule& rule) {
  const auto pattern = [](const Pattern& p) { return p.dim ? identity_of(*p.dim) : to_string(p.placement); };
  return rule.op->name + join(rule.inputs, ",", pattern) + ">" + join(rule.outputs, ",", pattern) +
         (rule.guard ? identity_of(*rule.guard) : "");
}

}  // namespace spmdcheck::detail
