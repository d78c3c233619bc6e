#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/subjects/kernels/request.h"
#include "spmdcheck/rules/syntax/rule_text.h"

namespace spmdcheck::detail {
namespace {

/// Faults are shown in `shown`, the end of the text, as the flag that gave it.
Rule parsed(const std::string& text, std::string_view flag, std::string_view shown) {
  if (shown.find_first_of("\r\n") != std::string_view::npos)
    throw InputError(fmt::format("{}: it must be one line", flag));
  std::vector<Problem> problems;
  if (std::optional<Rule> rule = parse_rule(text, problems)) return std::move(*rule);
  if (problems.empty()) throw InputError(fmt::format("{}: no rule here", flag));
  const size_t hidden = text.size() - shown.size();
  throw InputError(join(problems, "\n", [&](Problem problem) {
    problem.begin -= std::min(problem.begin, hidden);
    problem.end -= std::min(problem.end, hidden);
    return format_problem({flag, 1, 1, shown}, problem);
  }));
}

}  // namespace

Rule whole_rule(const Op& op, std::string_view guard) {
  const std::string text = to_string(RuleParts{replicated_text(op), std::string(guard)});
  return parsed(text, "--if", guard);
}

Rule rule_of(const KernelRequest& request) {
  if (request.rule.empty()) return whole_rule(op_named(request.op), request.guard);
  Rule rule = parsed(request.rule, "--rule", request.rule);
  if (!request.op.empty() && request.op != rule.op->name)
    throw InputError(fmt::format("--op is {}, but the rule is for {}", in_quotes(request.op), rule.op->name));
  if (request.guard.empty()) return rule;
  const auto [placements, own] = cut_at_guard(rule);
  const std::string extra = cut_at_guard(whole_rule(*rule.op, request.guard)).guard;
  const std::string text =
      placements + " if " + (own.empty() ? extra : fmt::format("({}) and ({})", own, extra));
  return parsed(text, "--rule", text);
}

void to_user_calls(const Op& op, Sketch& sketch) {
  for (const AttrSpec& spec : op.attrs) {
    const AttrValue* value = sketch.attrs.find(spec.name);
    if (spec.kind == AttrKind::optional_real && !std::holds_alternative<double>(*value)) {
      sketch.attrs.set(spec.name, 0.0);
    } else if (spec.kind == AttrKind::dims && !std::holds_alternative<int64_t>(*value)) {
      const auto* list = std::get_if<Shape>(value);
      sketch.attrs.set(spec.name, list != nullptr && !list->empty() ? list->back() : 0);
    }
  }
  for (size_t i = 0; i < sketch.inputs.size(); ++i) {
    std::optional<TensorType>& input = sketch.inputs[i];
    while (input && input->shape.size() < op.inputs[i].least_kernel_ndim) input->shape.push_back(2);
  }
}

void to_builtin_dtypes(const Op& op, Sketch& sketch) {
  for (size_t i = 0; i < sketch.inputs.size(); ++i) {
    std::optional<TensorType>& input = sketch.inputs[i];
    if (!input || is_index(op.inputs[i].domain)) continue;
    DType& dtype = input->dtype;
    dtype = dtype == DType::int64 || dtype == DType::int32 ? DType::int64
            : byte_size(dtype) == 2                        ? DType::bfloat16
                                                           : DType::float32;
  }
}

}  // namespace spmdcheck::detail
