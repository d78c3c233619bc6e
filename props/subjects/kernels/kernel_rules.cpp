#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"

namespace spmdcheck::detail {
namespace {

/// Throws InputError unless `parse` gives something for a flag's text.
template <class Parse>
auto parsed(std::string_view flag, std::string_view text, const Parse& parse) {
  if (text.find_first_of("\r\n") != std::string_view::npos)
    throw InputError(fmt::format("{}: it must be one line", flag));
  std::vector<Problem> problems;
  if (auto found = parse(text, problems)) return std::move(*found);
  if (problems.empty()) throw InputError(fmt::format("{}: no rule here", flag));
  throw InputError(join(problems, "\n",
                        [&](const Problem& problem) { return format_problem({flag, 1, 1, text}, problem); }));
}

Expr guard_in(const Op& op, std::string_view text) {
  return parsed("--if", text, std::bind_front(parse_expr, std::cref(op)));
}

}  // namespace

Rule whole_rule(const Op& op, std::string_view guard) {
  return guard.empty() ? make_rule(op) : make_rule(op, {}, guard_in(op, guard));
}

Rule with_unnamed_defaults(Rule rule, std::string_view source) {
  for (const AttrSpec& attr : rule.op->attrs) {
    const auto names_it = [&](std::string_view text) {
      return text.find(attr.name) != std::string_view::npos;
    };
    if (attr.is_opt_in && attr.fallback && !names_it(rule.text) && !names_it(source))
      rule = with_clause(rule, guard_in(*rule.op, attr.name + " == " + to_string(*attr.fallback)));
  }
  return rule;
}

Rule rule_of(const KernelRequest& request) {
  if (request.rule.empty()) return whole_rule(op_named(request.op), request.guard);
  Rule rule = parsed("--rule", request.rule, parse_rule);
  if (!request.op.empty() && op_named(request.op).name != rule.op->name)
    throw InputError(fmt::format("--op is {}, but the rule is for {}", in_quotes(request.op), rule.op->name));
  if (request.guard.empty()) return rule;
  const Expr extra = guard_in(*rule.op, request.guard);
  if (!rule.guard) return with_guard(rule, extra);
  return with_guard(rule,
                    joined(Expr::Kind::conjunction, {parenthesised(*rule.guard), parenthesised(extra)}));
}

void to_user_calls(const Op& op, Sketch& sketch) {
  for (const AttrSpec& spec : op.attrs) {
    const AttrValue* value = sketch.attrs.find(spec.name);
    if (spec.kind == AttrKind::optional_real && !std::holds_alternative<double>(*value)) {
      sketch.attrs.set(spec.name, 1.0);
    } else if (spec.kind == AttrKind::integers && std::holds_alternative<std::monostate>(*value)) {
      sketch.attrs.set(spec.name, int64_t{1});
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
