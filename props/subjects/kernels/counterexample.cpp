#include <fmt/core.h>

#include "spmdcheck/core/support/process.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/subjects/kernels/findings.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"

namespace spmdcheck::detail {
namespace {

// In steps, which unlike time are the same on every run.
constexpr int64_t kShapeBudget = 100'000'000;
constexpr int64_t kValueBudget = 40'000'000;

constexpr int64_t kStepsPerCall = 1'000'000;

/// Runs cases for the shrinker until its budget is spent, and remembers the last that failed.
class Retrier {
 public:
  Retrier(const KernelHarness& harness, const KernelSubject& subject, Case failure, KernelRun run,
          bool keeps_places)
      : failure(std::move(failure)),
        run(std::move(run)),
        harness_(harness),
        subject_(subject),
        keeps_places_(keeps_places) {}

  /// The shrinker offers a call again after each of its successes, which a kernel is too slow to humour.
  CaseRunner runner(int64_t budget, int64_t steps_per_call) {
    budget_ = budget;
    spent_.clear();
    return {.run =
                [this, steps_per_call](const Case& c, bool /*generated*/) {
                  int64_t& spent = spent_[outline(c)];
                  if (budget_ <= 0 || spent >= steps_per_call || (stays_finite() && !has_finite_inputs(c)))
                    return Outcome{Status::skipped};
                  KernelRun next =
                      harness_.run(subject_.kernel, c, {.reach = run.needs_unoptimised ? nullptr : &reach_});
                  reach_ += next.reach;
                  budget_ -= next.steps;
                  spent += next.steps;
                  if (!next.outcome.failed()) return next.outcome;
                  if (next.outcome.status != run.outcome.status ||
                      (keeps_places_ && lines_in(next.outcome.message) != lines_in(run.outcome.message))) {
                    return Outcome{Status::skipped};
                  }
                  failure = c;
                  run = std::move(next);
                  return run.outcome;
                },
            .fill = &ValueGenerator::fill_harshly,
            .is_plain = nullptr,
            // The budget in steps is the one that counts.
            .shape_budget = 24'000'000,
            .value_budget = 12'000'000,
            .has_sparse_faults = true};
  }

  /// Makes `run` that of `c`, if that fails again. On a GPU it may not.
  void settle_on(const Case& c) {
    if (to_json(c) != to_json(failure)) runner(1, 1).run(c, true);
  }

  Case failure;
  KernelRun run;

 private:
  /// Wrong values on finite inputs must not give way to a lesser fault.
  bool stays_finite() const {
    return run.outcome.status == Status::wrong_values && has_finite_inputs(failure);
  }

  static uint64_t outline(const Case& c) {
    std::string text = to_string(c) + to_string(c.mesh);
    for (const auto& [name, value] : c.attrs) text += to_string(value) + ",";
    for (const auto& input : c.inputs)
      text += input ? to_string(input->type.shape).append(name_of(input->type.dtype)) : "";
    return fingerprint(text);
  }

  const KernelHarness& harness_;
  const KernelSubject& subject_;
  bool keeps_places_;
  ReachedCode reach_;
  int64_t budget_ = 0;
  std::map<uint64_t, int64_t> spent_;
};

}  // namespace

void refute_with(Result& result, Case c, const KernelRun& run, std::string variables) {
  Outcome outcome = run.outcome;
  outcome.lines = lines_in(outcome.message);
  outcome.message = readable(outcome.message);
  const bool unexplained =
      outcome.status == Status::wrong_values || outcome.status == Status::unwritten_output;
  for (const Hint& hint : run.hints) {
    if (unexplained || !hint.is_routine) result.notes.push_back(readable(hint.text));
  }
  if (!run.printed.empty()) result.notes.push_back("it printed last: " + last_line(run.printed));
  std::string table = kernel_table(c, variables, outcome.rank, run.outputs);
  result.verdict = Verdict::refuted;
  result.counterexample = {.shrunk = std::move(c),
                           .outcome = std::move(outcome),
                           .variables = std::move(variables),
                           .table = std::move(table),
                           .kernel_outputs = run.outputs};
}

void refute_kernel(Result& result, const KernelHarness& harness, const KernelSubject& subject,
                   const GuardSampler& sampler, Attempt failure, KernelRun run, uint64_t seed,
                   bool keeps_places) {
  if (!subject.shrinks) return refute_with(result, std::move(failure.instance), run);
  const bool affordable = run.steps < 4 * KernelHarness::kMostSteps;
  Retrier retrier(harness, subject, failure.instance, std::move(run), keeps_places);
  const CaseRunner shapes =
      retrier.runner(affordable ? kShapeBudget + 2 * retrier.run.steps : 0, kStepsPerCall);
  failure = blame(std::move(failure), shapes);
  const Rule& rule = failure.space.own();
  std::optional<GuardSampler> other;
  if (&rule != &sampler.space().own()) {
    Space alone = failure.space;
    alone.rules = {&rule};
    other.emplace(alone, seed);
    result.notes.push_back("the kernel fails already under " + rule.text);
  }
  const Attempt best = shrink_shapes(std::move(failure), other ? *other : sampler, seed, shapes);
  const Claim open = to_claim(best.space, best.structure);
  retrier.settle_on(is_too_large_to_list(best.instance)
                        ? best.instance
                        : simplify_values(best.instance, ValueGenerator(open),
                                          retrier.runner(affordable ? kValueBudget : 0, INT64_MAX)));
  retrier.failure.label = "a kernel's fault, under " + rule.text;
  retrier.failure.refutes_kernel = true;
  std::optional<Claim> recipe = recipe_for(retrier.failure, open, best.value_seed, /*is_kernel=*/true);
  refute_with(result, std::move(retrier.failure), retrier.run,
              variables_text(best.structure.axes.back(), best.structure.sketch));
  if (result.counterexample) result.counterexample->recipe = std::move(recipe);
}

}  // namespace spmdcheck::detail
