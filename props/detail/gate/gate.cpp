#include "spmdcheck/props/detail/gate/gate.h"

namespace spmdcheck::detail {

bool Finding::run(const Filler& filler, const Space& space, const Draft& draft) {
  Outcome outcome = try_case(filler.current(), /*generated=*/true);
  if (outcome.status == Status::skipped) return false;
  ++tally.passed;
  if (outcome.failed()) {
    failure = Attempt{space, draft, filler.current(), std::move(outcome), filler.current_seed()};
    return false;
  }
  filler.count(tally.coverage);
  return true;
}

void Gate::prepare(std::span<const Rule> rules, int threads) {
  std::erase_if(calls_, [&](const auto& entry) {
    return std::none_of(rules.begin(), rules.end(), [&](const Rule& rule) { return rule.op == entry.first; });
  });
  std::vector<const Op*> fresh;
  for (const Rule& rule : rules) {
    if (calls_.try_emplace(rule.op).second) fresh.push_back(rule.op);
  }
  parallel_for(fresh.size(), threads,
               [&](size_t i) { calls_.at(fresh[i]) = small_calls(*fresh[i], reach_); });
}

}  // namespace spmdcheck::detail
