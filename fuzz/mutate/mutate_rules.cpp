#include <set>

#include "spmdcheck/fuzz/mutate/mutate.h"
#include "spmdcheck/props/gate/gate.h"
#include "spmdcheck/props/subjects/subjects.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {
namespace {

/// As `check --rule` would.
Result judge_alone(const Rule& rule, Options options, const CheckPolicy& policy) {
  options.jobs = 1;
  TimeBudget budget(options, 1);
  return judge_rules({&rule, 1}, options, budget, policy).front();
}

Result settle(Mutant& mutant, const Rule& rule, const MutationSettings& settings) {
  Result result = judge_alone(rule, settings.options, {.shrink = false});
  mutant.fate = result.verdict == Verdict::refuted ? Fate::caught
                : result.verdict == Verdict::holds ? Fate::survived
                                                   : Fate::vacuous;
  mutant.cases = result.checks;
  if (mutant.fate != Fate::caught && settings.recheck > 0) {
    Options harder = settings.options;
    harder.seed = derive_seed(harder.seed, 1);
    harder.cases = settings.recheck * std::max(harder.cases, kUsualRuleCases);
    Gate gate({.calls = kUsualRuleCases / 4, .fixed = {}});
    result = judge_alone(rule, harder, {.gate = &gate, .shrink = false});
  }
  return result;
}

void add_outcome(Mutant& mutant, const Result& result) {
  if (result.counterexample) mutant.failure = name_of(result.counterexample->outcome.status);
  if (result.counterexample && mutant.fate != Fate::caught) mutant.fate = Fate::missed;
  mutant.is_proved = result.proof && result.proof->is_proved;
}

}  // namespace

Mutation mutate_rules(const std::vector<Source>& sources, const MutationSettings& settings) {
  Mutation mutation{{}, {}, settings.recheck};
  std::vector<RuleMutant> offered;
  // A mutant that is one of the rules, or another's mutant, would only be counted twice.
  std::set<std::string> seen;
  for (const Source& source : sources) {
    const std::vector<Rule> rules = source.all_rules();
    TimeBudget budget(settings.options, std::ssize(rules));
    std::vector<Result> results =
        judge_rules(rules, settings.options, budget, {shared_cases(10 * std::ssize(rules))});
    for (size_t i = 0; i < rules.size(); ++i) {
      results[i].file = source.name();
      if (results[i].verdict != Verdict::holds) {
        mutation.unsound.push_back(std::move(results[i]));
        continue;
      }
      seen.insert(identity_of(rules[i]));
      for (RuleMutant& each : mutants_of(rules[i]))
        offered.emplace_back(std::move(each)).mutant.file = source.name();
    }
  }
  std::vector<Rule> altered;
  for (auto& [mutant, rule] : offered) {
    // That a clause is not needed is worth saying of every rule that has it.
    if (!seen.insert(identity_of(rule)).second && mutant.change != Alteration::dropped_clause) continue;
    mutation.mutants.push_back(std::move(mutant));
    altered.push_back(std::move(rule));
  }

  TimeBudget budget({}, std::ssize(mutation.mutants), settings.progress);
  // A counterexample that is not shrunk may be large, so few are kept at once.
  constexpr size_t kTogether = 128;
  for (size_t first = 0; first < altered.size(); first += kTogether) {
    std::vector<Result> results(std::min(kTogether, altered.size() - first));
    parallel_for(results.size(), thread_count(settings.options.jobs), [&](size_t i) {
      results[i] = settle(mutation.mutants[first + i], altered[first + i], settings);
      budget.advance(1);
    });
    Options options = settings.options;
    options.suggest_fixes = false;
    if (settings.proves)
      add_proofs(std::span(altered).subspan(first, results.size()), results, options, Proving::always,
                 budget);
    for (size_t i = 0; i < results.size(); ++i) add_outcome(mutation.mutants[first + i], results[i]);
  }
  return mutation;
}

}  // namespace spmdcheck::detail
