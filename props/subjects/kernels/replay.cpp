#include "spmdcheck/props/subjects/kernels/kernels.h"

namespace spmdcheck::detail {
namespace {

/// A kernel under a claim. Each run has its own schedule, and its own values where the claim leaves them
/// open.
class Replays final : public Subject {
 public:
  Replays(const KernelHarness& harness, const std::string& kernel, const Claim& claim, const Options& options)
      : harness_(harness), kernel_(kernel), claim_(claim), options_(options), generator_(claim) {}

  std::optional<Trial> next_trial() override {
    constexpr int64_t kUsualRuns = 32;
    if (last_) return std::nullopt;
    const int64_t runs = options_.cases > 0 ? options_.cases : kUsualRuns;
    return Trial{runs, runs, 1, [this](int64_t begin, int64_t end, Tally& tally) {
                   for (int64_t i = begin; i < end && run(i, tally); ++i) generator_.count(tally.coverage);
                 }};
  }

  void learn(const Tally& tally) override { tally_ = tally; }

  Result result() override {
    const KernelRun run = last_.value_or(KernelRun{});
    Result result;
    result.checks = tally_.failure ? *tally_.failure + 1 : tally_.passed;
    result.coverage = tally_.coverage;
    if (tally_.passed > 0 && run.fault != FaultKind::stuck) result.verdict = Verdict::holds;
    if (tally_.failure) refute_with(result, generator_.current(), run);
    if (run.outcome.status == Status::skipped) {
      result.notes = {run.fault == FaultKind::declined
                          ? "it does not take the dtype of " + run.outcome.message
                          : readable(run.outcome.message)};
    }
    return labelled(std::move(result), harness_, *claim_.op, to_string(claim_));
  }

 private:
  /// Whether it passed.
  bool run(int64_t i, Tally& tally) {
    const uint64_t seed = i == 0 && claim_.seed ? *claim_.seed : derive_seed(options_.seed, i);
    const KernelRun& run = last_.emplace(
        harness_.run(kernel_, generator_.fill_harshly(seed), {.salt = static_cast<uint64_t>(i)}));
    return tally.count(i, run.outcome) && run.outcome.status == Status::passed;
  }

  const KernelHarness& harness_;
  const std::string& kernel_;
  const Claim& claim_;
  const Options& options_;
  ValueGenerator generator_;
  std::optional<KernelRun> last_;
  Tally tally_;
};

}  // namespace

Result labelled(Result result, const KernelHarness& harness, const Op& op, std::string rule) {
  result.rule = std::move(rule);
  result.op = op.name;
  result.backend = harness.backend();
  result.comm = harness.comm();
  return result;
}

Result replay_claim(const KernelHarness& harness, const std::string& kernel, const Claim& claim,
                    const Options& options) {
  if (!claim.is_sampled)
    return search(std::make_unique<Replays>(harness, kernel, claim, options), /*threads=*/1);
  const KernelRun run = harness.run_sampled(kernel, claim);
  Result result;
  result.checks = run.outcome.status == Status::skipped ? 0 : 1;
  if (run.outcome.failed()) {
    refute_with(result, claim, run);
  } else {
    result.verdict = result.checks > 0 ? Verdict::holds : Verdict::vacuous;
    result.notes = {result.checks > 0 ? "the case is too large to store, so only its offsets were checked"
                                      : readable(run.outcome.message)};
  }
  return labelled(std::move(result), harness, *claim.op, to_string(claim));
}

}  // namespace spmdcheck::detail
