#include <fmt/core.h>

#include <bit>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/sharded/sharded.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/infer/infer.h"
#include "spmdcheck/props/plan/plan.h"
#include "spmdcheck/props/subjects/subjects.h"
#include "spmdcheck/rules/json/json.h"

namespace spmdcheck::detail {
namespace {

bool has_plain_inputs(const Claim& call) {
  return std::ranges::all_of(call.inputs,
                             [](const auto& input) { return !input || are_plain(input->placements); });
}

/// A rule can keep a strided shard where it is, and knows nothing of turns.
Claim with_strides(Claim call) {
  for (std::optional<Operand>& input : call.inputs) {
    if (input) input->placements = with_strides_for_turns(input->type.shape, call.layout(input->placements));
  }
  return call;
}

std::optional<ShardedKernel> builtin_kernel_for(const Claim& call, const Shape& output_shape) {
  const BuiltinKernel* kernel = builtin_named(call.op->name);
  const std::optional<Operand>& first = call.inputs[0];
  if (kernel == nullptr || kernel->own_rules.empty() || !first || !has_plain_inputs(call))
    return std::nullopt;
  // The kernels run only on what can be stored in a real machine.
  if (rank_count(call.mesh) > kMaxRanks || numel(first->type.shape) > int64_t{1} << 40) return std::nullopt;
  const FormCall form{
      kernel->op, first->type.shape, first->type.dtype, call.layout({}), output_shape, call.layout({}), {}};
  return ShardedKernel{
      [kernel] {
        return Source::of_rules(std::string(kernel->name), std::string(kernel->own_rules)).all_rules();
      },
      [form](const Placements& input, const Placements& output, std::vector<int> axes) {
        FormCall placed = form;
        placed.layout.placements = input;
        placed.out_layout.placements = output;
        placed.axes = std::move(axes);
        return form_traffic(std::move(placed));
      }};
}

}  // namespace

void RuleBook::add(const std::vector<Source>& sources, const std::function<void(const Result&)>& reject) {
  for (const Source& source : sources) {
    std::vector<Rule> rules = source.all_rules();
    TimeBudget budget(options_, std::ssize(rules));
    std::vector<Result> results = judge_rules(rules, options_, budget);
    for (size_t i = 0; i < rules.size(); ++i) {
      std::vector<Rule>& kept = rules_[rules[i].op];
      results[i].file = source.name();
      if (results[i].verdict == Verdict::holds) {
        kept.push_back(std::move(rules[i]));
      } else {
        reject(results[i]);
      }
    }
  }
}

const std::vector<Rule>& RuleBook::rules_of(const Op& op) {
  const auto [entry, is_new] = rules_.try_emplace(&op);
  if (is_new) entry->second = catalog_rules(op);
  if (is_new && entry->second.empty()) entry->second = infer_rules(op, options_).rules;
  return entry->second;
}

const std::vector<Rule>& RuleBook::rules_for(const PlanRequest& request) {
  const std::vector<Rule>& plain = rules_of(*request.source.op);
  if (has_plain_inputs(request.source)) return plain;
  const auto [entry, is_new] = with_strided_.try_emplace(request.source.op, plain);
  if (!is_new) return entry->second;
  std::vector<Rule> strided;
  for (const Rule& rule : plain) {
    if (std::optional<Rule> form = strided_form(rule)) strided.push_back(std::move(*form));
  }
  TimeBudget budget(options_, std::ssize(strided));
  const std::vector<Result> results = judge_rules(strided, options_, budget, {.shrink = false});
  for (size_t i = 0; i < strided.size(); ++i) {
    if (results[i].verdict == Verdict::holds) entry->second.push_back(std::move(strided[i]));
  }
  return entry->second;
}

PlanRequest plan_request(Claim source) {
  Claim dense{source.op, source.attrs, {1}, source.split, source.inputs, {}, ""};
  for (std::optional<Operand>& input : dense.inputs) {
    if (input) input = Operand{input->type, {Placement::replicate()}, std::move(input->values)};
  }
  PlanRequest request{with_strides(std::move(source)), {}};
  for (const TensorType& output : (dense.op->types || dense.op->formula) && is_at_model_size(dense)
                                      ? stated_types(dense)
                                      : output_types(dense))
    request.output_shapes.push_back(output.shape);
  request.kernel = builtin_kernel_for(request.source, request.output_shapes[0]);
  return request;
}

Case carry_out(const Case& source, const Plan& plan) {
  Case moved = plan.claim;
  const Pieces all = split_inputs(source);
  for (size_t i = 0; i < all.size(); ++i) {
    const std::optional<Operand>& input = source.inputs[i];
    std::optional<Operand>& result = moved.inputs[i];
    if (!input || !result) continue;
    std::vector<Tensor> pieces = all[i];
    Layout layout =
        source.layout(with_strides_for_turns(input->type.shape, source.layout(input->placements)));
    for (const Move& move : plan.routes[i].moves) {
      Placements next = layout.placements;
      next[move.axis] = move.to;
      Redistribution done = redistribute(std::move(pieces), layout, next);
      std::vector<Collective> planned;
      if (const auto kind = collective_for(move.from, move.to); kind && layout.mesh[move.axis] > 1)
        planned.push_back({move.axis, *kind, move.bytes});
      if (done.collectives != planned) throw std::logic_error("a move was not as planned");
      pieces = std::move(done.pieces);
      layout.placements = next;
    }
    result->pieces = std::move(pieces);
  }
  return moved;
}

bool moves_may_round(const Case& source, const Plan& plan) {
  for (size_t i = 0; i < source.inputs.size(); ++i) {
    Placements now = source.inputs[i].value_or(Operand{}).placements;
    for (const Move& move : plan.routes[i].moves) {
      const bool divides = move.from == Placement::partial(Reduction::avg) &&
                           !std::has_single_bit(static_cast<unsigned>(source.mesh[move.axis]));
      if (move.from.is_norm()) return true;
      for (int later = move.axis + 1; divides && later < now.size(); ++later) {
        if (now[later].is_partial() && source.mesh[later] > 1) return true;
      }
      now[move.axis] = move.to;
    }
  }
  return false;
}

bool gives_dense_result(const Case& source, const Plan& plan) {
  const Case moved = carry_out(source, plan);
  const Outcome outcome = plan.needs_kernel ? Outcome{} : try_case(moved, /*generated=*/true);
  return !outcome.failed() || (outcome.status == Status::wrong_values && moves_may_round(source, plan));
}

void read_plan_requests(const Source& source, Split split, const ErrorSink& errors,
                        const std::function<void(const PlanRequest&, int64_t line)>& take) {
  if (source.holds_rules())
    return errors(printable(source.name()) + ":1:1: no claims here; plan reads .jsonl and .json files");
  source.read_claims(errors, [&](const Excerpt& text) {
    const std::optional<Claim> claim =
        load_claim(text, {.split = split, .to_plan = true, .allow_model_size = true}, /*vet=*/false, errors);
    if (!claim) return;
    std::optional<PlanRequest> request;
    try {
      request = plan_request(*claim);
    } catch (const OpError& error) {
      const ClaimFault fault = rejection(*claim->op, error);
      return errors(format_problem(text, problem_at(text.text, fault.path, fault.message)));
    }
    take(*request, text.line);
  });
}

}  // namespace spmdcheck::detail
