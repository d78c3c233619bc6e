// Claims that are too large to run: their shapes are judged as they are, and their values by a proof or else
// by a smaller claim.
#include <fmt/core.h>

#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/infer/infer.h"
#include "spmdcheck/props/prove/prove.h"
#include "spmdcheck/props/shrink/shrink.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck::detail {
namespace {

/// A claim of this footprint takes about a second.
constexpr int64_t kQuickFootprint = 1 << 20;

ProofAttempt proof_of(const Claim& claim) {
  const ProofJob job{claim.op, [&] { return attempt_proof(claim); }};
  return run_proofs({&job, 1}, 1)[0];
}

Result searched(const Claim& claim, Options options) {
  options.seconds = 0;
  TimeBudget budget(options, 1);
  return search_claims({{claim, 0}}, options, budget).front();
}

std::string sizes_text(const Claim& claim) {
  return shapes_text(claim) + " on mesh " + to_string(claim.mesh);
}

/// `small` has become `fixed`. The same change to `claim`, unless it needs a factor that only `small` has.
std::optional<Claim> scaled_up(Claim claim, const Claim& small, const Claim& fixed) {
  std::map<int64_t, int64_t> factors = {{1, 1}};
  const std::vector<PlacedShape> before = placed_shapes(small);
  const std::vector<PlacedShape> after = placed_shapes(claim);
  for (size_t i = 0; i < before.size(); ++i) {
    for (int axis = 0; axis < claim.mesh.size(); ++axis)
      factors.emplace(before[i].placements[axis].factor(), after[i].placements[axis].factor());
    for (int dim = 0; dim < before[i].shape.size(); ++dim)
      factors.emplace(before[i].shape[dim], after[i].shape[dim]);
  }
  bool is_known = true;
  const auto scaled = [&](Placements placements) {
    for (Placement& each : placements) {
      const int64_t factor = factors[each.factor()];
      is_known &= factor > 0 && factor <= INT32_MAX;
      if (is_known && each.is_strided())
        each = Placement::strided(each.dim(), static_cast<int>(factor)).with_turn(each.turn());
    }
    return placements;
  };
  std::ranges::transform(fixed.outputs, claim.outputs.begin(), scaled);
  for (size_t i = 0; i < claim.inputs.size(); ++i) {
    if (std::optional<Operand>& input = claim.inputs[i])
      input->placements = scaled(fixed.inputs[i].value_or(Operand{}).placements);
  }
  const auto misfits = [&](const PlacedShape& each) {
    return layout_problem(each.shape, claim.layout(each.placements)).has_value();
  };
  return is_known && std::ranges::none_of(placed_shapes(claim), misfits) ? std::optional(claim)
                                                                         : std::nullopt;
}

void add_fix(Result& result, const Claim& claim, const Claim& small, Options options) {
  const std::optional<Claim> small_fix = fixed_claim(small, options);
  const std::optional<Claim> fix = small_fix ? scaled_up(claim, small, *small_fix) : std::nullopt;
  if (!fix) return;
  options.suggest_fixes = false;
  if (const Result judged = judge_at_model_size(*fix, options).result; judged.verdict == Verdict::holds) {
    result.fix = judged.rule;
    result.fix_proof = judged.proof;
  }
}

}  // namespace

bool is_at_model_size(const Claim& claim) {
  const auto has_values = [](const std::optional<Operand>& input) { return input && input->values; };
  if (claim.refutes_kernel || std::ranges::any_of(claim.inputs, has_values)) return false;
  // A seed names values at the claim's own size, and without a formula nothing says that size does not
  // matter.
  return !can_run(claim, claim.seed ? INT64_MAX : claim.op->formula ? kQuickFootprint : kLargestReplayed);
}

Counterexample unlisted_counterexample(const Claim& claim, Outcome outcome, const std::string& more) {
  return {.shrunk = claim, .outcome = std::move(outcome), .table = call_table(claim) + more};
}

ModelSizeResult judge_at_model_size(const Claim& claim, const Options& options) {
  const Outcome of_shapes = judge_shapes(claim);
  const ProofAttempt attempt = of_shapes.failed() ? ProofAttempt() : proof_of(claim);
  Result result;
  std::optional<Claim> small;
  for (const Claim& each : scaled_down(claim)) {
    Result own = searched(each, options);
    // One that is proved where the claim has a gap, or the reverse, has lost what matters. Where both are
    // proved, the search still counts: it tries infinities.
    const bool is_unlike =
        attempt.proof.is_proved
            ? own.verdict == Verdict::vacuous ||
                  (own.verdict == Verdict::refuted && !proof_of(each).proof.is_proved)
            : own.verdict == Verdict::holds &&
                  (of_shapes.failed() || (attempt.has_gap && proof_of(each).proof.is_proved));
    if (is_unlike || (small && own.verdict == Verdict::vacuous)) continue;
    result = std::move(own);
    small = each;
    if (attempt.proof.is_proved || result.verdict == Verdict::refuted) break;
  }
  const bool is_settled = attempt.proof.is_proved || of_shapes.failed() || result.verdict == Verdict::refuted;
  if (!is_settled && can_run(claim, result.verdict == Verdict::holds ? kLargestReplayed : INT64_MAX)) {
    result = searched(claim, options);
    small.reset();
  } else if (!is_settled && !small) {
    result.notes.emplace_back("it is too large to run, and no smaller claim was found that is like it");
  }
  result.rule = to_string(claim);
  result.op = claim.op->name;
  result.label = claim.label;
  result.is_claim = true;
  result.smaller_claim = small;
  if (attempt.proof.is_proved && !small) result.verdict = Verdict::holds;
  if (of_shapes.failed() && !result.counterexample) {
    result.verdict = Verdict::refuted;
    result.counterexample = unlisted_counterexample(claim, of_shapes);
  }
  if (result.verdict != Verdict::refuted) {
    result.proof = attempt.proof;
    return {result, {}};
  }
  Outcome at_full_size = of_shapes;
  if (!of_shapes.failed() && result.counterexample) {
    const Outcome& seen = result.counterexample->outcome;
    at_full_size = {seen.status, attempt.place.empty() || seen.status != Status::wrong_values
                                     ? ""
                                     : "the solver finds a wrong value in " + attempt.place};
  }
  if (small) {
    result.notes = {"this is a smaller case of the same fault; the claim has " + sizes_text(claim)};
    if (!at_full_size.message.empty()) result.notes.push_back("at that size, " + at_full_size.message);
    if (options.suggest_fixes) add_fix(result, claim, *small, options);
  }
  return {result, at_full_size};
}

}  // namespace spmdcheck::detail
