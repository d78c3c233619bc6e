#include <bit>

#include "spmdcheck/fuzz/targets/makers.h"
#include "spmdcheck/fuzz/targets/structure_target.h"
#include "spmdcheck/fuzz/targets/targets.h"
#include "spmdcheck/kernels/run/run.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kStepsOfLargeCase = 12'000'000;
constexpr uint64_t kMostRepeats = 255;

KernelRequest request_of(const TargetSpec& spec) {
  KernelRequest request{.source = spec.source,
                        .op = spec.op,
                        .rule = spec.rule,
                        .guard = spec.guard,
                        .compile = spec.compile,
                        .is_strided = spec.is_strided};
  if (!spec.kernel.empty()) request.names = {spec.kernel};
  return request;
}

/// The kind of failure, and one line of the kernel that it names.
std::string cause_of(const Outcome& outcome) {
  const std::vector<std::string> lines = lines_in(outcome.message);
  return std::string(name_of(outcome.status)) + " " + (lines.empty() ? "" : lines.front());
}

/// One kernel, under each of its rules.
class KernelTarget final : public StructureTarget {
 public:
  KernelTarget(const TargetSpec& spec, const std::vector<uint8_t>& closed)
      : StructureTarget(spec, closed),
        request_(request_of(spec)),
        plan_(request_, spec.split),
        harness_(emulator_harness(
            spec.kernel.empty() ? spec.module : std::string(builtin_module(Backend::emulator)), plan_.comm,
            spec.is_strided)) {
    std::erase_if(plan_.items,
                  [&](const KernelPlan::Item& item) { return item.subject.kernel != spec.kernel; });
    for (const KernelPlan::Item& item : plan_.items) {
      subjects.push_back({item.subject.space, !item.subject.partners.empty(), item.subject.most_footprint});
      subjects.back().space.widest_axis = kWidestKernelAxis;
    }
    numbers.assign(spec.numbers.begin(), spec.numbers.end());
    numbers.insert(numbers.end(), {32, 64, 256, 1024});
  }

  void refute(std::string_view input, const Options& options, Result& result) override {
    Attempt failure = attempt_of(input);
    if (!failure.structure.applies()) return;
    KernelRun run = run_case(failure);
    if (!run.outcome.failed()) return;
    const size_t subject = subject_of(failure.space.own());
    const KernelSubject& own = plan_.items[subject].subject;
    GuardSampler sampler = sampler_of(subject);
    if (!sampler.has_leads()) sampler.add_lead(failure.structure);
    refute_kernel(result, harness_, own, sampler, std::move(failure), std::move(run), options.seed);
    if (result.counterexample) result.counterexample->replay = replay_command(request_, own.kernel);
  }

 private:
  const Case& fill(ValueGenerator& generator, uint64_t seed) const override {
    return generator.fill_harshly(seed);
  }

  KernelRun run_case(Attempt& attempt, const ReachedCode* reach = nullptr) {
    const int64_t steps = attempt.structure.footprint <= kSmallFootprint
                              ? KernelHarness::kMostSteps
                              : kStepsOfLargeCase / rank_count(attempt.instance.mesh);
    KernelRun run = harness_.run(plan_.items[0].subject.kernel, attempt.instance,
                                 {.most_steps = steps, .traces = true, .reach = reach});
    attempt.outcome = run.outcome;
    // A kernel may return early on empty tensors, whatever their dtype.
    if (!run.outcome.failed() && !run.has_output) attempt.outcome.status = Status::skipped;
    return run;
  }

  void examine(Attempt& attempt, const Features& features, InputResult& tried) override {
    const KernelRun run = run_case(attempt, &harness_.reach());
    tried.is_useful = run.fault != FaultKind::too_slow && run.fault != FaultKind::stuck;
    for (const TraceEvent& step : run.trace) {
      features.add(step.place,
                   std::bit_width(step.is_comparison ? step.amount : std::min(step.amount, kMostRepeats)));
      if (step.is_comparison && tried.is_useful) note_gap(step.place, step.amount, attempt);
    }
    if (run.outcome.failed()) tried.cause = cause_of(run.outcome);
  }

  KernelRequest request_;
  KernelPlan plan_;
  KernelHarness harness_;
};

}  // namespace

std::unique_ptr<Target> kernel_target(const TargetSpec& spec, const std::vector<uint8_t>& closed) {
  return std::make_unique<KernelTarget>(spec, closed);
}

}  // namespace spmdcheck::detail
