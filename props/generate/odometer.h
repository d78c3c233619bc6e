#pragma once

#include <vector>

#include "spmdcheck/props/drivers.h"

namespace spmdcheck::detail {

/// Counts through the choices like an odometer whose wheels depend on the ones before them.
class Odometer final : public Choices {
 public:
  struct Wheel {
    int64_t value;
    int64_t last;
  };

  /// Without `incidentals`, such choices are left at their simplest, and get no wheel.
  Odometer(const Bounds& bounds, std::vector<Wheel>& wheels, bool incidentals = true)
      : bounds_(bounds), wheels_(wheels), incidentals_(incidentals) {}

  int64_t pick(const Choice& choice) override {
    if (choice.incidental && !incidentals_) return choice.simplest;
    if (at_ == wheels_.size()) wheels_.push_back(wheel_for(choice));
    return wheels_[at_++].value;
  }

  /// Sets the wheels for the next odometer. False after the last reading.
  bool turn() {
    while (!wheels_.empty() && wheels_.back().value == wheels_.back().last) wheels_.pop_back();
    if (!wheels_.empty()) ++wheels_.back().value;
    return !wheels_.empty();
  }

 private:
  Wheel wheel_for(const Choice& choice) const {
    const auto inside = [&](int64_t value) { return std::clamp(value, choice.lo, choice.hi); };
    switch (choice.kind) {
      case ChoiceKind::ndim:
        return {choice.lo, inside(bounds_.ndim)};
      case ChoiceKind::ranks:
        return {choice.lo, inside(bounds_.ranks)};
      case ChoiceKind::size:
      case ChoiceKind::slack:
      case ChoiceKind::integer:
        return {inside(-bounds_.size), inside(bounds_.size)};
      default:
        return {choice.lo, choice.hi};
    }
  }

  const Bounds& bounds_;
  std::vector<Wheel>& wheels_;
  bool incidentals_;
  size_t at_ = 0;
};

}  // namespace spmdcheck::detail
