#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace spmdcheck::detail {

/// Shares a campaign's time, in slices, so that targets that still gain coverage get most of it and none
/// starves.
class Schedule {
 public:
  /// `core_seconds` is what there is to share, or 0 for no end.
  Schedule(size_t targets, double core_seconds);

  /// The target that has had least for what it gains. Ties go to the first from `start` on.
  std::optional<size_t> next(size_t start, const std::function<bool(size_t)>& is_open) const;
  /// Charges a target for its next slice, and returns the seconds that this may last.
  double begin(size_t target);
  /// Puts the charge right.
  void end(size_t target, double planned, double seconds, int64_t gained);

 private:
  struct Account {
    /// Seconds had, each divided by the weight of its time.
    double debt = 0;
    double weight = 1;
    int slices = 0;
  };

  std::vector<Account> accounts_;
  double longest_;
};

}  // namespace spmdcheck::detail
