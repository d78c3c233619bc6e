#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "spmdcheck/props/subjects/kernels/findings.h"

namespace spmdcheck::detail {
namespace {

/// Below this, what any launch costs can pass for quadratic time.
constexpr int64_t kFewestElements = 200;
/// Steps vary with the values, and a second call doubles them.
constexpr int64_t kNearlyAllSteps = KernelHarness::kMostSteps / 4;

}  // namespace

void UnfinishedCases::learn(const KernelRun& run) {
  const auto elements = static_cast<double>(run.elements);
  const auto steps = static_cast<double>(run.steps);
  if (run.outcome.status == Status::skipped && run.fault == FaultKind::stuck)
    stuck_.push_back({elements, steps, run.outcome.message});
  if (run.outcome.status == Status::passed && run.elements >= kFewestElements && steps >= elements * elements)
    slow_.push_back({elements, steps});
}

std::optional<std::string> UnfinishedCases::doubt() const {
  const Cost* smallest = nullptr;
  for (const Cost& stuck : stuck_) {
    // The one nearest in size says most about it.
    const Cost* nearest = nullptr;
    for (const Cost& slow : slow_) {
      if (slow.elements <= stuck.elements &&
          (nearest == nullptr ||
           std::pair(slow.elements, slow.steps) > std::pair(nearest->elements, nearest->steps)))
        nearest = &slow;
    }
    const bool excused = nearest != nullptr &&
                         nearest->steps * std::pow(stuck.elements / nearest->elements, 3) >= kNearlyAllSteps;
    if (!excused && (smallest == nullptr || stuck.elements < smallest->elements)) smallest = &stuck;
  }
  if (smallest == nullptr) return std::nullopt;
  return fmt::format("it may never end: on a tensor of {:.0f} elements, {}", smallest->elements,
                     smallest->message);
}

}  // namespace spmdcheck::detail
