#pragma once

#include <cfenv>

namespace spmdcheck::detail {

/// Sets how this thread rounds, such as FE_UPWARD, for as long as it lives.
class RoundingMode {
 public:
  explicit RoundingMode(int mode) { std::fesetround(mode); }
  RoundingMode(const RoundingMode&) = delete;
  RoundingMode& operator=(const RoundingMode&) = delete;
  ~RoundingMode() { std::fesetround(before_); }

 private:
  int before_ = std::fegetround();
};

}  // namespace spmdcheck::detail
