#include "spmdcheck/props/detail/walker.h"

#include <cmath>

namespace spmdcheck::detail {

void Walker::start_at(const Tape& tape) {
  RandomChoices fresh(rng_.next(), space_.own().numbers);
  replay_draft(space_, tape, &fresh, aim_, draft_);
}

void Walker::sample(int tries) {
  start_at({});
  for (int i = 1; i < tries && draft_.distance() > 0; ++i) offer({});
}

void Walker::climb(int patience, int most_moves) {
  size_t focus = 0;
  int streak = 0;
  for (int stalled = 0; draft_.distance() > 0 && stalled < patience && most_moves-- > 0; ++stalled) {
    edited_ = draft_.tape;
    // The choice that last helped is likely to help again.
    if (streak-- <= 0 || focus >= edited_.size()) focus = any_step();
    mutate(edited_, focus, space_.own().numbers, rng_);
    while (streak < 0 && rng_.percent(30)) mutate(edited_, any_step(), space_.own().numbers, rng_);
    const double before = draft_.distance();
    if (offer(edited_, /*climbing=*/true) && draft_.distance() < before) {
      stalled = 0;
      streak = 5;
    }
  }
}

void Walker::scan(int64_t first, int64_t count) {
  constexpr int64_t kProbe = 8;
  for (size_t at = 0; at < draft_.tape.size(); ++at) {
    if (!is_extent(draft_.tape[at].choice)) continue;
    const int64_t original = draft_.tape[at].value;
    bool matters = false;
    for (int64_t value = first; value < first + (matters ? count : kProbe) && draft_.distance() > 0;
         ++value) {
      const double before = draft_.distance();
      matters |= !offer_with(at, value) || draft_.distance() < before;
    }
    if (draft_.distance() > 0) offer_with(at, original);
  }
}

void Walker::outgrow() {
  constexpr double kUsualSize = 8;
  const std::vector<double>& numbers = space_.own().numbers;
  const double number = numbers.empty() ? 0 : std::abs(rng_.one_of(numbers));
  if (!(number > kUsualSize && number < static_cast<double>(kLargestFootprint))) return;
  const auto bound = static_cast<int64_t>(number);
  const size_t start = any_step();
  for (size_t i = 0; i < draft_.tape.size(); ++i) {
    const size_t at = (start + i) % draft_.tape.size();
    if (is_extent(draft_.tape[at].choice) && offer_with(at, bound + rng_.between(1, bound))) break;
  }
  // Then each attribute to the number, with each option that might bring one into play.
  for (size_t at = 0; at < draft_.tape.size(); ++at) {
    const Choice choice = draft_.tape[at].choice;
    if (choice.kind != ChoiceKind::option || choice.incidental) continue;
    for (int i = 0; i < 4; ++i) offer_with(at, rng_.between(choice.lo, choice.hi));
  }
  for (size_t at = 0; at < draft_.tape.size(); ++at) {
    const ChoiceKind kind = draft_.tape[at].choice.kind;
    if ((kind == ChoiceKind::integer || kind == ChoiceKind::count) && rng_.percent(30))
      offer_with(at, bound + rng_.between(-1, 1));
  }
}

void Walker::wander(int moves) {
  for (int i = 0; i < moves; ++i) {
    edited_ = draft_.tape;
    if (rng_.percent(25)) {
      mutate(edited_, any_step(), space_.own().numbers, rng_);
    } else {
      const int share = rng_.one_of(std::array{10, 20, 50});
      std::erase_if(edited_, [&](const Step&) { return rng_.percent(share); });
    }
    offer(edited_);
  }
}

void Walker::trim() {
  constexpr int64_t kComfortable = 2500;
  if (draft_.footprint <= kComfortable) return;
  Draft untrimmed = draft_;
  trim_to(0);
  const int64_t room = draft_.footprint * rng_.one_of(std::array{3, 5, 10});
  draft_ = std::move(untrimmed);
  trim_to(std::max(room, kComfortable));
}

void Walker::trim_to(int64_t footprint) {
  for (bool shrank = true; shrank && draft_.footprint > footprint;) {
    shrank = false;
    const size_t start = any_step();
    for (size_t i = 0; i < draft_.tape.size() && draft_.footprint > footprint; ++i) {
      const size_t at = (start + i) % draft_.tape.size();
      const Step step = draft_.tape[at];
      if (!is_extent(step.choice) || step.value <= step.choice.simplest) continue;
      // An edit that saves little, such as to the slack on a long dim, only loses variety.
      const int64_t worthwhile = draft_.footprint - draft_.footprint / 10 - 1;
      shrank |= offer_with(at, (step.value + step.choice.simplest) / 2, worthwhile) ||
                offer_with(at, rng_.between(1, 8), worthwhile) ||
                offer_with(at, step.choice.simplest, worthwhile);
    }
  }
}

size_t Walker::any_step() {
  for (;;) {  // The ranks are always a real choice.
    const auto at = static_cast<size_t>(rng_.below(std::ssize(draft_.tape)));
    if (draft_.tape[at].choice.lo < draft_.tape[at].choice.hi) return at;
  }
}

bool Walker::offer_with(size_t at, int64_t value, int64_t most_footprint) {
  if (at >= draft_.tape.size()) return false;
  edited_ = draft_.tape;
  edited_[at].value = value;
  return offer(edited_, /*climbing=*/false, most_footprint);
}

bool Walker::offer(const Tape& tape, bool climbing, int64_t most_footprint) {
  RandomChoices fresh(rng_.next(), space_.own().numbers);
  replay_draft(space_, tape, &fresh, aim_, trial_);
  ++offers_;
  const bool accepted = trial_.distance() <= draft_.distance() && trial_.footprint <= most_footprint &&
                        (trial_.applies() || !draft_.applies() || climbing);
  if (accepted) std::swap(draft_, trial_);
  return accepted;
}

}  // namespace spmdcheck::detail
