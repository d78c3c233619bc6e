#include "spmdcheck/props/drivers.h"
#include "spmdcheck/props/infer/evidence.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kMostElements = 400;
constexpr int kTries = 12;

class SmallChoices final : public Choices {
 public:
  SmallChoices(uint64_t seed, bool tiny)
      : rng_(seed), tiny_(tiny), ranks_(rng_.one_of(std::array{2, 2, 2, 3, 3, 4})) {}

  int64_t pick(const Choice& choice) override { return std::clamp(draw(choice), choice.lo, choice.hi); }

 private:
  int64_t draw(const Choice& choice) {
    if (choice.incidental && rng_.percent(35)) return choice.simplest;
    switch (choice.kind) {
      case ChoiceKind::rare:
        return rng_.percent(tiny_ ? 30 : 15) ? 1 : 0;
      case ChoiceKind::ndim:
        return ndim_ = tiny_ ? rng_.one_of(std::array{0, 1, 1, 1, 2, 2, 2, 3, 3})
                             : std::max<int64_t>(choice.lo + rng_.below(3),
                                                 rng_.one_of(std::array{1, 2, 2, 3, 3, 4}));
      case ChoiceKind::size:
        if (tiny_) return rng_.one_of(std::array{0, 1, 1, 1, 2, 2, 3, 4});
        if (rng_.below(ndim_ + 1) > 1) return rng_.between(2, 3);
        return std::max<int64_t>(ranks_ * rng_.between(1, 2) + (rng_.percent(60) ? 0 : rng_.between(-1, 1)),
                                 2);
      case ChoiceKind::slack:
        return rng_.percent(65) ? 0 : rng_.between(1, 3);
      case ChoiceKind::count:
        return rng_.between(std::min<int64_t>(tiny_ ? 0 : 2, choice.hi), choice.hi);
      case ChoiceKind::integer:
        return rng_.between(std::clamp<int64_t>(-3, choice.lo, choice.hi),
                            std::clamp<int64_t>(4, choice.lo, choice.hi));
      case ChoiceKind::ranks:
        return ranks_;
      default:
        return rng_.between(choice.lo, choice.hi);
    }
  }

  Rng rng_;
  bool tiny_;
  int64_t ranks_;
  int64_t ndim_ = 1;
};

/// The first that is small enough, or else the smallest.
template <class MakeChoices>
Site small_site(const Op& op, uint64_t seed, const MakeChoices& make) {
  Site best;
  for (int i = 0; i < kTries && (i == 0 || elements_in(best.call) > kMostElements); ++i) {
    auto choices = make(derive_seed(seed, i));
    Sketch call = draw_sketch(op, choices);
    if (i == 0 || elements_in(call) < elements_in(best.call)) best = {std::move(call), choices.ranks()};
  }
  return best;
}

}  // namespace

int64_t elements_in(const Sketch& call) {
  int64_t elements = 0;
  for (const auto& input : call.inputs) elements += input ? volume(input->shape) : 0;
  return elements;
}

Site plain_site(const Op& op, uint64_t seed) {
  return small_site(op, seed, [](uint64_t own) { return SmallChoices(own, false); });
}

Site awkward_site(const Op& op, uint64_t seed) {
  return seed % 2 == 0 ? small_site(op, seed, [](uint64_t own) { return SmallChoices(own, true); })
                       : small_site(op, seed, [](uint64_t own) { return RandomChoices(own); });
}

}  // namespace spmdcheck::detail
