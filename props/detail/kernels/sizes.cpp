#include "spmdcheck/props/detail/kernels/sizes.h"

namespace spmdcheck::detail {
namespace {

/// Each tier costs about ten times the last, and is drawn less often.
int64_t draw_threshold(std::span<const int64_t> numbers, Rng& rng) {
  const int64_t tier = rng.below(100);
  const int64_t most = tier < 76 ? 1024 : tier < 97 ? 16384 : Choices::kLargestSize / 2;
  const int64_t least = tier < 76 ? 0 : tier < 97 ? 1024 : 16384;
  // A grid that is capped runs out at its blocks times its threads.
  for (int i = 0; i < 4 && !numbers.empty() && rng.percent(i == 0 ? 50 : 100); ++i) {
    const int64_t number = rng.one_of(numbers) * (rng.percent(least > 0 ? 60 : 15) ? rng.one_of(numbers) : 1);
    if (number > least && number <= most) return number;
  }
  if (tier >= 97) return rng.one_of(std::array{32768, 65536});
  return tier < 76 ? rng.one_of(std::array{32, 32, 64, 64, 128, 256, 256, 512, 1024})
                   : rng.one_of(std::array{2048, 2048, 4096, 4096, 8192, 16384});
}

int64_t near(int64_t threshold, Rng& rng) {
  const int64_t multiple = threshold <= 4096 && rng.percent(20) ? rng.between(2, 3) : 1;
  const int64_t beyond = rng.between(1, std::max<int64_t>(threshold / 2, 1));
  return threshold * multiple + rng.one_of(std::array<int64_t, 8>{-1, 0, 0, 1, 1, 8, beyond, beyond});
}

/// Mostly the size along the op's own dim, or the innermost if it has none.
size_t draw_focus(const Tape& tape, const std::vector<size_t>& sizes, Rng& rng) {
  const auto dim =
      std::find_if(tape.begin(), tape.end(), [](const Step& s) { return s.choice.kind == ChoiceKind::dim; });
  const bool has_dim = dim != tape.end() && dim->choice.hi > 0;
  if (rng.percent(40)) return rng.one_of(sizes);
  size_t focus = sizes.front();
  for (const size_t at : sizes) {
    const int axis = tape[at].choice.axis;
    if (has_dim ? axis == dim->value : axis > tape[focus].choice.axis) focus = at;
  }
  return focus;
}

void redraw_counts(Tape& tape, int64_t size, std::span<const int64_t> numbers, Rng& rng) {
  for (Step& step : tape) {
    if (step.choice.kind != ChoiceKind::count || rng.percent(25)) continue;
    const int64_t threshold = numbers.empty() || rng.percent(70)
                                  ? rng.one_of(std::array{32, 32, 64, 64, 128, 256})
                                  : rng.one_of(numbers);
    step.value = rng.percent(65)   ? threshold + rng.between(-1, 1)
                 : rng.percent(50) ? size - rng.below(2)
                                   : rng.between(1, size);
  }
}

}  // namespace

bool enlarge(const Space& space, Draft& draft, std::span<const int64_t> numbers, int64_t most_footprint,
             Rng& rng) {
  constexpr int kTries = 8;
  std::vector<size_t> sizes;
  for (size_t at = 0; at < draft.tape.size(); ++at) {
    if (draft.tape[at].choice.kind == ChoiceKind::size) sizes.push_back(at);
  }
  if (sizes.empty() || rng.percent(50)) return false;
  Draft larger;
  int64_t threshold = draw_threshold(numbers, rng);
  for (int i = 0; i < kTries; ++i) {
    if (i >= kTries / 2) threshold = draw_threshold(numbers, rng);
    Tape tape = draft.tape;
    const size_t focus = draw_focus(tape, sizes, rng);
    // So that it is each rank's piece that is near the threshold.
    const int64_t size =
        near(threshold, rng) * (threshold <= 4096 && rng.percent(30) ? draft.axes.back().ranks : 1);
    for (const size_t at : sizes) tape[at].value = std::max<int64_t>(tape[at].value, 1);
    if (size <= 100 && rng.percent(30)) tape[rng.one_of(sizes)].value = near(32, rng);
    tape[focus].value = size;
    redraw_counts(tape, size, numbers, rng);

    const int64_t room =
        std::min(most_footprint, std::max<int64_t>(12'000, size * rng.one_of(std::array{2, 8, 24})));
    for (int64_t limit : {Choices::kLargestSize, int64_t{4}, int64_t{2}, int64_t{1}}) {
      for (size_t at = 0; at < tape.size(); ++at) {
        Step& step = tape[at];
        if (at != focus && is_extent(step.choice))
          step.value = std::min(step.value, step.choice.simplest + limit - 1);
      }
      replay_draft(space, tape, nullptr, kAnyWay, larger);
      if (larger.footprint <= room) break;
    }
    if (!larger.applies() || larger.footprint > most_footprint) continue;
    draft = std::move(larger);
    return true;
  }
  return false;
}

}  // namespace spmdcheck::detail
