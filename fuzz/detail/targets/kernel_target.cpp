#include <bit>

#include "spmdcheck/fuzz/detail/targets/draft_target.h"
#include "spmdcheck/fuzz/detail/targets/targets.h"
#include "spmdcheck/fuzz/detail/traced_rig.h"
#include "spmdcheck/kernels/detail/run/modules.h"
#include "spmdcheck/props/detail/kernels/agenda.h"
#include "spmdcheck/props/detail/kernels/findings.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kStepsOfLargeCase = 12'000'000;
constexpr uint64_t kMostRepeats = 255;

KernelRequest request_of(const TargetSpec& spec) {
  KernelRequest request{.source = spec.source, .op = spec.op, .rule = spec.rule, .guard = spec.guard};
  if (!spec.kernel.empty()) request.names = {spec.kernel};
  return request;
}

/// The kind of failure, and one place in the kernel that it names.
std::string cause_of(const Outcome& outcome) {
  const std::vector<std::string> places = places_in(outcome.message);
  return std::string(name_of(outcome.status)) + " " + (places.empty() ? "" : places.front());
}

/// One kernel, under each of its rules.
class KernelTarget final : public DraftTarget {
 public:
  KernelTarget(const TargetSpec& spec, const std::vector<uint8_t>& closed)
      : DraftTarget(spec, closed),
        request_(request_of(spec)),
        agenda_(request_, spec.split),
        rig_(emulator_rig(spec.kernel.empty() ? spec.module : std::string(builtin_module(Backend::emulator)),
                          agenda_.comm, &trace_)) {
    std::erase_if(agenda_.items,
                  [&](const Agenda::Item& item) { return item.subject.kernel != spec.kernel; });
    for (const Agenda::Item& item : agenda_.items) {
      subjects.push_back({item.subject.space, !item.subject.partners.empty(), item.subject.most_footprint});
      subjects.back().space.widest_axis = kWidestKernelAxis;
    }
    numbers.assign(spec.numbers.begin(), spec.numbers.end());
    numbers.insert(numbers.end(), {32, 64, 256, 1024});
  }

  void refute(std::string_view input, const Options& options, Result& result) override {
    Attempt failure = attempt_of(input);
    if (!failure.draft.applies()) return;
    KernelRun run = run_case(failure);
    if (!run.outcome.failed()) return;
    const size_t subject = subject_of(failure.space.own());
    const KernelSubject& own = agenda_.items[subject].subject;
    Hunter hunter = hunter_of(subject);
    if (!hunter.has_leads()) hunter.add_lead(failure.draft);
    refute_kernel(result, rig_, own, hunter, std::move(failure), std::move(run), options.seed);
    if (result.counterexample) result.counterexample->replay = replay_command(request_, own.kernel);
  }

 private:
  const Case& fill(Filler& filler, uint64_t seed) const override { return filler.fill_harshly(seed); }

  KernelRun run_case(Attempt& attempt) {
    trace_.clear();
    const int64_t steps = attempt.draft.footprint <= kSmallFootprint
                              ? Rig::kMostSteps
                              : kStepsOfLargeCase / rank_count(attempt.instance.mesh);
    KernelRun run = rig_.run(agenda_.items[0].subject.kernel, attempt.instance, 0, steps);
    attempt.outcome = run.outcome;
    // A kernel may return early on empty tensors, whatever their dtype.
    if (!run.outcome.failed() && !run.has_output) attempt.outcome.status = Status::skipped;
    return run;
  }

  void examine(Attempt& attempt, const Features& features, Trip& trip) override {
    const KernelRun run = run_case(attempt);
    trip.is_useful = run.fault != FaultKind::too_slow && run.fault != FaultKind::stuck;
    for (const Footstep& step : trace_) {
      features.add(step.place,
                   std::bit_width(step.is_comparison ? step.amount : std::min(step.amount, kMostRepeats)));
      if (step.is_comparison && trip.is_useful) note_gap(step.place, step.amount, attempt);
    }
    if (run.outcome.failed()) trip.cause = cause_of(run.outcome);
  }

  KernelRequest request_;
  Agenda agenda_;
  std::vector<Footstep> trace_;
  Rig rig_;
};

}  // namespace

std::unique_ptr<Target> kernel_target(const TargetSpec& spec, const std::vector<uint8_t>& closed) {
  return std::make_unique<KernelTarget>(spec, closed);
}

}  // namespace spmdcheck::detail
