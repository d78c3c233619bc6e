#include <cmath>
#include <utility>

#include "spmdcheck/props/generate/generate.h"

namespace spmdcheck {
namespace {

/// A position in `percents`, which add up to 100.
template <size_t N>
int64_t weighted(Rng& rng, const std::array<int, N>& percents) {
  int64_t left = rng.below(100);
  int64_t position = 0;
  while ((left -= percents[position]) >= 0) ++position;
  return position;
}

int64_t draw_ranks(Rng& rng) { return 2 + weighted(rng, std::array{28, 20, 16, 9, 9, 9, 9}); }

}  // namespace

RandomChoices::RandomChoices(uint64_t seed, std::span<const double> mentioned)
    : rng_(seed),
      mentioned_(mentioned),
      roomy_(rng_.percent(60)),
      same_sizes_(rng_.percent(25)),
      ranks_(draw_ranks(rng_)) {}

int64_t RandomChoices::pick(const Choice& choice) {
  constexpr int kTries = 8;
  int64_t value = draw(choice);
  for (int i = 0; i < kTries && (value < choice.lo || value > choice.hi); ++i) value = draw(choice);
  value = std::clamp(value, choice.lo, choice.hi);
  if (choice.kind == ChoiceKind::ndim) ndim_ = value;
  return value;
}

int64_t RandomChoices::near_mentioned() {
  const double number = std::clamp(rng_.one_of(mentioned_), -1e9, 1e9);
  return std::llround(number) + (rng_.percent(60) ? 0 : rng_.between(-1, 1));
}

int64_t RandomChoices::draw_size() {
  // By the number of dims, so that a tensor has about a hundred elements at most.
  constexpr std::array<int64_t, kMaxDims + 1> kUsualMost = {8, 24, 10, 6, 4, 3, 2, 2, 2};
  const int64_t most = kUsualMost[ndim_];
  if (rng_.percent(1)) return 0;
  if (!mentioned_.empty() && rng_.percent(12)) return std::max<int64_t>(near_mentioned(), 1);
  if (!roomy_) return rng_.between(1, std::min<int64_t>(most, 4));
  // About one dim in a shape is long enough to give every rank a piece.
  if (rng_.below(ndim_ + 1) != 0) return rng_.between(1, most);
  if (rng_.percent(10)) return rng_.between(1, 48);
  return ranks_ * rng_.between(1, 3) + (rng_.percent(50) ? 0 : rng_.between(-1, 1));
}

int64_t RandomChoices::draw(const Choice& choice) {
  switch (choice.kind) {
    case ChoiceKind::rare:
      return rng_.percent(25) ? 1 : 0;
    case ChoiceKind::ndim:
      // A dim that is mentioned needs a tensor that has it.
      if (!mentioned_.empty() && rng_.percent(15)) return std::abs(near_mentioned()) + rng_.below(2);
      return weighted(rng_, std::array{1, 18, 30, 24, 13, 7, 3, 2, 2});
    case ChoiceKind::dim:
      return rng_.percent(15) ? choice.hi : rng_.between(choice.lo, choice.hi);
    case ChoiceKind::size:
      return draw_size();
    case ChoiceKind::slack:
      if (same_sizes_ || rng_.percent(ndim_ > 3 ? 60 : 50)) return 0;
      if (!mentioned_.empty() && rng_.percent(15)) return std::abs(near_mentioned());
      return rng_.between(1, rng_.percent(85) ? 2 : 9);
    case ChoiceKind::ranks:
      if (choice.hi > kUsualRanks && !mentioned_.empty() && rng_.percent(5)) return near_mentioned();
      // The first axis has the size that the dims were drawn to suit; the others keep the mesh small.
      if (!std::exchange(ranks_given_, true)) return ranks_;
      return rng_.percent(80) ? rng_.between(2, 3) : draw_ranks(rng_);
    case ChoiceKind::count:
    case ChoiceKind::integer:
      if (!mentioned_.empty() && rng_.percent(20)) return near_mentioned();
      if (rng_.percent(30)) return rng_.one_of(std::array{choice.simplest, choice.simplest, choice.hi});
      if (choice.kind == ChoiceKind::integer)
        return rng_.percent(50) ? rng_.between(-4, 4) : rng_.between(choice.lo, choice.hi);
      return rng_.between(rng_.percent(10) ? choice.lo : choice.simplest, choice.hi);
    default:
      return rng_.between(choice.lo, choice.hi);
  }
}

int64_t ByteChoices::pick(const Choice& choice) {
  // A byte up to 254 is a distance from the simplest value; 255 says that the next three bytes hold it.
  const auto take = [&]() -> int64_t {
    if (bytes_.empty()) return 0;
    const uint8_t byte = bytes_.front();
    bytes_ = bytes_.subspan(1);
    return byte;
  };
  int64_t offset = take();
  // A wide axis is costly, so few bytes stand for one.
  if (choice.kind == ChoiceKind::ranks && offset < 248) offset %= kUsualRanks - 1;
  if (offset == 255) {
    offset = 0;
    for (int shift = 0; shift < 24; shift += 8) offset |= take() << shift;
  }
  return choice.lo + (choice.simplest - choice.lo + offset) % (choice.hi - choice.lo + 1);
}

int64_t enumerate_choices(const Bounds& bounds, const std::function<void(Choices&)>& draw) {
  std::vector<detail::Odometer::Wheel> wheels;
  for (int64_t count = 1;; ++count) {
    detail::Odometer choices(bounds, wheels);
    draw(choices);
    if (!choices.turn()) return count;
  }
}

}  // namespace spmdcheck
