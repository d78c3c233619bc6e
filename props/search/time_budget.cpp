#include <cmath>

#include "spmdcheck/props/search/search.h"

namespace spmdcheck::detail {

TimeBudget::TimeBudget(const Options& options, int64_t subjects, Progress progress)
    : budget_(options.seconds),
      total_(static_cast<double>(subjects)),
      unbegun_(total_),
      progress_(std::move(progress)) {}

double TimeBudget::begin(double weight) {
  if (budget_ <= 0) return HUGE_VAL;
  const std::lock_guard lock(mutex_);
  const double share = weight > 0 ? weight / std::max(unbegun_, weight) : 0;
  unbegun_ -= weight;
  const double now = elapsed();
  return now + std::max(budget_ - now, 0.0) * share;
}

void TimeBudget::advance(double weight) {
  if (!progress_) return;
  const std::lock_guard lock(mutex_);
  done_ += weight;
  progress_(std::min(std::max(done_ / total_, budget_ > 0 ? elapsed() / budget_ : 0), 1.0));
}

}  // namespace spmdcheck::detail
