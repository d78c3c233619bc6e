#include "spmdcheck/props/subjects/kernels/subject.h"

namespace spmdcheck::detail {

Result labelled(Result result, const KernelHarness& harness, const Op& op, std::string rule) {
  result.rule = std::move(rule);
  result.op = op.name;
  result.backend = harness.backend();
  result.comm = harness.comm();
  return result;
}

Result replay_claim(const KernelHarness& harness, const std::string& kernel, const Claim& claim,
                    const Options& options) {
  constexpr int64_t kUsualRuns = 32;
  Result result;
  ValueGenerator generator(claim);
  for (int64_t i = 0; i < (options.cases > 0 ? options.cases : kUsualRuns); ++i) {
    const Case& c = generator.fill_harshly(i == 0 && claim.seed ? *claim.seed : derive_seed(options.seed, i));
    const KernelRun run = harness.run(kernel, c, i);
    if (run.outcome.status == Status::skipped) {
      result.notes = {run.fault == FaultKind::declined
                          ? "it does not take the dtype of " + run.outcome.message
                          : harness.readable(run.outcome.message)};
      if (run.fault == FaultKind::stuck) result.verdict = Verdict::vacuous;
      break;
    }
    ++result.checks;
    if (run.outcome.failed()) {
      refute_with(result, harness, c, run);
      break;
    }
    result.verdict = Verdict::holds;
    generator.count(result.coverage);
  }
  return labelled(std::move(result), harness, *claim.op, to_string(claim));
}

}  // namespace spmdcheck::detail
