#include "spmdcheck/props/subjects/kernels/findings.h"

#include <utility>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/generate/values/values.h"

namespace spmdcheck::detail {
namespace {

constexpr size_t kMostFindings = 8;
constexpr int64_t kMostOfOneKind = 3;

/// Lower is graver. Any of the first may be the cause of those that follow.
int gravity(Status status) {
  constexpr std::array kOrder = {Status::bad_access, Status::data_race, Status::uninitialised_read};
  const auto place = static_cast<int>(std::find(kOrder.begin(), kOrder.end(), status) - kOrder.begin());
  return place + (status == Status::wrong_values ? 1 : 0);
}

/// What the guard would need, for a kernel that promises nothing about such values.
std::string finite_guard(const Case& c) {
  std::vector<std::string> tests;
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    const std::optional<Operand>& input = c.inputs[i];
    if (input && input->values && !is_finite(*input->values))
      tests.push_back("finite(" + c.op->inputs[i].name + ")");
  }
  return join(tests, " and ");
}

}  // namespace

bool has_finite_inputs(const Case& c) { return finite_guard(c).empty(); }

bool KernelFindings::is_full() const { return failures_.size() >= kMostFindings; }

bool KernelFindings::has_grave_one() const {
  return std::ranges::any_of(failures_, [](const Failure& each) {
    return gravity(each.cause.status) <= gravity(Status::uninitialised_read);
  });
}

bool KernelFindings::has_wrong_values_like(const Case& c) const {
  return std::ranges::any_of(failures_, [&](const Failure& each) {
    return each.cause.status == Status::wrong_values && each.cause.is_finite == has_finite_inputs(c);
  });
}

void KernelFindings::add(Attempt failure, KernelRun run, int64_t checks) {
  const Status status = run.outcome.status;
  Cause cause{status, status != Status::wrong_values || has_finite_inputs(failure.instance),
              lines_in(run.outcome.message)};
  int64_t alike = 0;
  for (const Failure& each : failures_) {
    if (each.cause == cause) return;
    alike += each.cause.status == cause.status ? 1 : 0;
  }
  if (alike < kMostOfOneKind)
    failures_.push_back({std::move(cause), std::move(failure), std::move(run), checks});
}

void KernelFindings::refute(Result& result, const KernelSubject& subject, const GuardSampler& sampler,
                            uint64_t seed) {
  const auto order = [](const Failure& each) {
    return std::pair(gravity(each.cause.status), !each.cause.is_finite);
  };
  std::stable_sort(failures_.begin(), failures_.end(),
                   [&](const Failure& a, const Failure& b) { return order(a) < order(b); });
  bool has_finite_values = false;
  for (const Failure& failure : failures_) {
    const auto is_alike = [&](const Failure& other) { return other.cause.status == failure.cause.status; };
    Result own;
    refute_kernel(own, harness_, subject, sampler, failure.attempt, failure.run, seed,
                  /*keeps_places=*/std::ranges::count_if(failures_, is_alike) > 1);
    if (!own.counterexample) continue;
    if (failure.cause.status == Status::wrong_values) {
      // Shrinking may show that the infinity or the NaN was not needed.
      const std::string guard = finite_guard(own.counterexample->shrunk);
      if (guard.empty() && std::exchange(has_finite_values, true)) continue;
      if (!has_meant_values(own.counterexample->shrunk) && subject.kernel.empty())
        own.notes.push_back("if it promises nothing about such values, add to its guard: " + guard);
    }
    if (result.counterexample) {
      result.other_findings.push_back({std::move(*own.counterexample), failure.checks, std::move(own.notes)});
    } else {
      result = std::move(own);
      result.checks = failure.checks;
    }
  }
}

}  // namespace spmdcheck::detail
