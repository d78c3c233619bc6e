#include "spmdcheck/props/detail/gate/gate.h"

#include "spmdcheck/props/detail/judge_rules.h"

namespace spmdcheck::detail {

bool Finding::run(const Filler& filler, const Space& space, const Draft& draft) {
  Outcome outcome = try_case(filler.current(), /*generated=*/true);
  if (outcome.status == Status::skipped) return false;
  ++tally.passed;
  if (outcome.failed()) {
    failure = Attempt{space, draft, filler.current(), std::move(outcome)};
    return false;
  }
  filler.count(tally.coverage);
  return true;
}

GateEffort gate_effort(int64_t rules, std::optional<ShapeBound> fixed) {
  constexpr int64_t kCasesInAll = 800'000;
  constexpr int64_t kFewestCases = 2000;
  const int64_t cases = std::clamp(kCasesInAll / std::max<int64_t>(rules, 1), kFewestCases, kUsualRuleCases);
  return {{.calls = cases / 4, .fixed = fixed}, cases};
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
