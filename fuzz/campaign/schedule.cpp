#include "spmdcheck/fuzz/campaign/schedule.h"

#include <algorithm>
#include <cmath>

namespace spmdcheck::detail {
namespace {

constexpr double kShortest = 0.3;
constexpr double kLongest = 30;
constexpr double kFirst = 2;
/// A target that gains nothing gets this share of the time of one that gains a feature a second.
constexpr double kLeastWeight = 1.0 / 16;

}  // namespace

Schedule::Schedule(size_t targets, double core_seconds)
    : accounts_(targets),
      longest_(core_seconds > 0
                   ? std::clamp(core_seconds / 4 / static_cast<double>(targets), kShortest, kLongest)
                   : kLongest) {}

std::optional<size_t> Schedule::next(size_t start, const std::function<bool(size_t)>& is_open) const {
  std::optional<size_t> best;
  for (size_t i = 0; i < accounts_.size(); ++i) {
    const size_t target = (start + i) % accounts_.size();
    if ((!best || accounts_[target].debt < accounts_[*best].debt) && is_open(target)) best = target;
  }
  return best;
}

double Schedule::begin(size_t target) {
  Account& account = accounts_[target];
  const double seconds = std::min(kFirst * std::exp2(std::min(account.slices, 8)), longest_);
  account.debt += seconds;
  return seconds;
}

void Schedule::end(size_t target, double planned, double seconds, int64_t gained) {
  Account& account = accounts_[target];
  const double rate = static_cast<double>(gained) / std::max(seconds, kShortest);
  // One barren slice halves the weight, and does not end it.
  account.weight = std::clamp(std::max(std::sqrt(rate), account.weight / 2), kLeastWeight, 2.0);
  account.debt += seconds / account.weight - planned;
  ++account.slices;
}

}  // namespace spmdcheck::detail
