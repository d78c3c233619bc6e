#include "spmdcheck/props/subjects/kernels/aimed_cases.h"

#include "spmdcheck/props/subjects/kernels/sizes.h"

namespace spmdcheck::detail {

void aim_at_comparisons(const Space& space, const FindStructure& find, const RunStructure& run,
                        const std::function<bool()>& is_wanted, uint64_t seed) {
  constexpr int kProbes = 12;
  constexpr int64_t kProbeSize = 37;
  constexpr size_t kMostAims = 24;
  Rng rng(seed);
  std::set<std::pair<int, int64_t>> aims;
  for (int probe = 0; probe < kProbes && is_wanted(); ++probe) {
    const CaseStructure structure = find(rng);
    const std::vector<size_t> positions = sizes_on(structure.tape);
    if (positions.empty()) continue;
    const size_t position = rng.one_of(positions);
    const uint64_t value_seed = rng.next();
    const auto run_at = [&](int64_t size, bool traces) {
      std::optional<CaseStructure> resized = with_only_size(space, structure.tape, position, size);
      return resized ? run(std::move(*resized), value_seed, traces) : std::vector<TraceEvent>{};
    };
    const std::vector<TraceEvent> first = run_at(kProbeSize, true);
    for (const int64_t size : tying_sizes(first, run_at(kProbeSize + 1, true), kProbeSize)) {
      if (aims.size() == kMostAims || !aims.emplace(structure.tape[position].choice.axis, size).second)
        continue;
      run_at(size, false);
      run_at(size + 1, false);
    }
  }
}

void try_sampled_cases(Result& result, const KernelHarness& harness, const std::string& kernel,
                       const GuardSampler& sampler, const FindStructure& find, uint64_t seed) {
  constexpr int kTries = 240;
  constexpr int kEnough = 18;
  constexpr int64_t kMostSteps = 24'000'000;
  Rng rng(seed);
  int64_t steps = 0;
  for (int number = 0, tried = 0; number < kTries && tried < kEnough && steps < kMostSteps; ++number) {
    const std::optional<Claim> claim = draw_sampled(sampler, find(rng), number, rng);
    if (!claim) continue;
    const KernelRun run = harness.run_sampled(kernel, *claim);
    ++tried;
    steps += run.steps;
    if (!run.outcome.failed()) continue;
    result.notes.clear();
    result.coverage = {};
    ++result.checks;
    return refute_with(result, *claim, run);
  }
}

}  // namespace spmdcheck::detail
