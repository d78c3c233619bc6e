#include "spmdcheck/props/generate/guard_walk.h"

#include <cmath>

namespace spmdcheck::detail {

void GuardWalk::start_at(const Tape& tape) {
  RandomChoices fresh(rng_.next(), space_.own().numbers);
  replay_structure(space_, tape, &fresh, aim_, structure_);
}

void GuardWalk::sample(int tries) {
  start_at({});
  for (int i = 1; i < tries && structure_.distance() > 0; ++i) offer({});
}

void GuardWalk::climb(int patience, int most_moves) {
  size_t focus = 0;
  int streak = 0;
  for (int stalled = 0; structure_.distance() > 0 && stalled < patience && most_moves-- > 0; ++stalled) {
    edited_ = structure_.tape;
    // The choice that last helped is likely to help again.
    if (streak-- <= 0 || focus >= edited_.size()) focus = any_step();
    mutate(edited_, focus, space_.own().numbers, rng_);
    while (streak < 0 && rng_.percent(30)) mutate(edited_, any_step(), space_.own().numbers, rng_);
    const double before = structure_.distance();
    if (offer(edited_, /*climbing=*/true) && structure_.distance() < before) {
      stalled = 0;
      streak = 5;
    }
  }
}

void GuardWalk::scan(int64_t first, int64_t count) {
  constexpr int64_t kProbe = 8;
  for (size_t at = 0; at < structure_.tape.size(); ++at) {
    if (!is_extent(structure_.tape[at].choice)) continue;
    const int64_t original = structure_.tape[at].value;
    bool matters = false;
    for (int64_t value = first; value < first + (matters ? count : kProbe) && structure_.distance() > 0;
         ++value) {
      const double before = structure_.distance();
      matters |= !offer_with(at, value) || structure_.distance() < before;
    }
    if (structure_.distance() > 0) offer_with(at, original);
  }
}

void GuardWalk::outgrow() {
  constexpr double kUsualSize = 8;
  const std::vector<double>& numbers = space_.own().numbers;
  const double number = numbers.empty() ? 0 : std::abs(rng_.one_of(numbers));
  if (!(number > kUsualSize && number < static_cast<double>(kLargestFootprint))) return;
  const auto bound = static_cast<int64_t>(number);
  const size_t start = any_step();
  for (size_t i = 0; i < structure_.tape.size(); ++i) {
    const size_t at = (start + i) % structure_.tape.size();
    if (is_extent(structure_.tape[at].choice) && offer_with(at, bound + rng_.between(1, bound))) break;
  }
  // Then each attribute to the number, with each option that might bring one into play.
  for (size_t at = 0; at < structure_.tape.size(); ++at) {
    const Choice choice = structure_.tape[at].choice;
    if (choice.kind != ChoiceKind::option || choice.incidental) continue;
    for (int i = 0; i < 4; ++i) offer_with(at, rng_.between(choice.lo, choice.hi));
  }
  for (size_t at = 0; at < structure_.tape.size(); ++at) {
    const ChoiceKind kind = structure_.tape[at].choice.kind;
    if ((kind == ChoiceKind::integer || kind == ChoiceKind::count) && rng_.percent(30))
      offer_with(at, bound + rng_.between(-1, 1));
  }
}

void GuardWalk::wander(int moves) {
  for (int i = 0; i < moves; ++i) {
    edited_ = structure_.tape;
    if (rng_.percent(25)) {
      mutate(edited_, any_step(), space_.own().numbers, rng_);
    } else {
      const int share = rng_.one_of(std::array{10, 20, 50});
      std::erase_if(edited_, [&](const Step&) { return rng_.percent(share); });
    }
    offer(edited_);
  }
}

void GuardWalk::trim() {
  constexpr int64_t kComfortable = 2500;
  if (structure_.footprint <= kComfortable) return;
  CaseStructure untrimmed = structure_;
  trim_to(0);
  const int64_t room = structure_.footprint * rng_.one_of(std::array{3, 5, 10});
  structure_ = std::move(untrimmed);
  trim_to(std::max(room, kComfortable));
}

void GuardWalk::trim_to(int64_t footprint) {
  for (bool shrank = true; shrank && structure_.footprint > footprint;) {
    shrank = false;
    const size_t start = any_step();
    for (size_t i = 0; i < structure_.tape.size() && structure_.footprint > footprint; ++i) {
      const size_t at = (start + i) % structure_.tape.size();
      const Step step = structure_.tape[at];
      if (!is_extent(step.choice) || step.value <= step.choice.simplest) continue;
      // An edit that saves little, such as to the slack on a long dim, only loses variety.
      const int64_t worthwhile = structure_.footprint - structure_.footprint / 10 - 1;
      shrank |= offer_with(at, (step.value + step.choice.simplest) / 2, worthwhile) ||
                offer_with(at, rng_.between(1, 8), worthwhile) ||
                offer_with(at, step.choice.simplest, worthwhile);
    }
  }
}

size_t GuardWalk::any_step() {
  for (;;) {  // The ranks are always a real choice.
    const auto at = static_cast<size_t>(rng_.below(std::ssize(structure_.tape)));
    if (structure_.tape[at].choice.lo < structure_.tape[at].choice.hi) return at;
  }
}

bool GuardWalk::offer_with(size_t at, int64_t value, int64_t most_footprint) {
  if (at >= structure_.tape.size()) return false;
  edited_ = structure_.tape;
  edited_[at].value = value;
  return offer(edited_, /*climbing=*/false, most_footprint);
}

bool GuardWalk::offer(const Tape& tape, bool climbing, int64_t most_footprint) {
  RandomChoices fresh(rng_.next(), space_.own().numbers);
  replay_structure(space_, tape, &fresh, aim_, trial_);
  ++offers_;
  const bool accepted = trial_.distance() <= structure_.distance() && trial_.footprint <= most_footprint &&
                        (trial_.applies() || !structure_.applies() || climbing);
  if (accepted) std::swap(structure_, trial_);
  return accepted;
}

}  // namespace spmdcheck::detail
