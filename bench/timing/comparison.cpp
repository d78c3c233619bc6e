#include <fmt/core.h>

#include <algorithm>

#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

/// With fewer, samples that do not overlap may well be luck.
constexpr size_t kLeastSamples = 5;

/// Noise only ever adds time, so a real change moves the best time as well as the median, and leaves the
/// middle halves of the samples apart.
bool is_clearly_longer(const Timing& a, const Timing& b) {
  return a.median() > (1 + kLeastChange) * b.median() && a.quantile(0) > (1 + kLeastChange) * b.quantile(0) &&
         a.quantile(0.25) > b.quantile(0.75) && a.quantile(0) > b.median();
}

}  // namespace

std::string_view name_of(Change change) {
  constexpr std::array<std::string_view, 4> kNames = {"faster", "slower", "same", "too noisy"};
  return kNames[static_cast<size_t>(change)];
}

Change change_between(const Timing& before, const Timing& now) {
  if (std::min(before.samples.size(), now.samples.size()) < kLeastSamples) return Change::too_noisy;
  if (is_clearly_longer(now, before)) return Change::slower;
  if (is_clearly_longer(before, now)) return Change::faster;
  const double ratio = std::max(now.median() / before.median(), before.median() / now.median());
  return ratio <= 1 + kLeastChange && std::max(before.spread(), now.spread()) <= 2 * kLeastChange
             ? Change::same
             : Change::too_noisy;
}

std::vector<Compared> compare_runs(const BenchRun& before, const BenchRun& now) {
  // A machine whose own copy rate has moved explains as much of a change in the same direction.
  const double drift = setting_difference(before, now).empty() ? before.copy_rate / now.copy_rate : 1;
  std::vector<Compared> pairs;
  for (const Timing& timing : now.timings) {
    const Timing* earlier = before.find(timing.workload, timing.variant, timing.implementation);
    if (timing.is_baseline() || !timing.error.empty() || earlier == nullptr || earlier->call != timing.call)
      continue;
    Compared& pair = pairs.emplace_back(Compared{earlier, &timing, change_between(*earlier, timing)});
    if ((pair.change == Change::slower && pair.ratio() <= drift * (1 + kLeastChange)) ||
        (pair.change == Change::faster && pair.ratio() >= drift / (1 + kLeastChange)))
      pair.change = Change::too_noisy;
  }
  return pairs;
}

std::string setting_difference(const BenchRun& before, const BenchRun& now) {
  if (before.backend != now.backend)
    return fmt::format("the back end was {} and is {}", before.backend, now.backend);
  if (before.machine != now.machine)
    return fmt::format("the machine was '{}' and is '{}'", printable(before.machine), printable(now.machine));
  if (before.threads != now.threads)
    return fmt::format("the threads were {} and are {}", before.threads, now.threads);
  return "";
}

}  // namespace spmdcheck::detail
