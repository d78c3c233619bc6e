#include "spmdcheck/props/gate/gate.h"

namespace spmdcheck::detail {

bool StageResult::run(const ValueGenerator& generator, const Space& space, const CaseStructure& structure) {
  Outcome outcome = try_case(generator.current(), /*generated=*/true);
  if (outcome.status == Status::skipped) return false;
  ++tally.passed;
  if (outcome.failed()) {
    failure = Attempt{space, structure, generator.current(), std::move(outcome), generator.current_seed()};
    return false;
  }
  generator.count(tally.coverage);
  return true;
}

void Gate::prepare(std::span<const Rule> rules, int threads) {
  std::erase_if(calls_, [&](const auto& entry) {
    return std::ranges::none_of(rules, [&](const Rule& rule) { return rule.op == entry.first; });
  });
  std::vector<const Op*> fresh;
  for (const Rule& rule : rules) {
    if (calls_.try_emplace(rule.op).second) fresh.push_back(rule.op);
  }
  parallel_for(fresh.size(), threads,
               [&](size_t i) { calls_.at(fresh[i]) = small_calls(*fresh[i], reach_); });
}

}  // namespace spmdcheck::detail
