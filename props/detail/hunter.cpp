#include "spmdcheck/props/detail/hunter.h"

#include "spmdcheck/props/detail/walker.h"

namespace spmdcheck::detail {
namespace {

/// Climbs from random drafts. Later rounds look further out, a stretch at a time.
void climb_to_guard(Walker& walker, int round, bool is_extra) {
  constexpr int64_t kStretch = 1024;
  walker.sample(12);
  walker.climb(/*patience=*/300, /*most_moves=*/3000);
  if (is_extra || round % 4 == 1) walker.scan(1 + kStretch * (is_extra ? round % 11 : 0), kStretch);
}

/// Only a guard of many hundreds of terms runs out of these.
int64_t affordable_drafts(const Rule& rule) { return 50'000'000 / (rule.terms + 1); }

Space with_rule(Space space, const Rule* rule) {
  if (rule != nullptr) space.rules = {rule};
  return space;
}

/// The same call on `ranks`. Sizes of the value `stretched` become `length`.
Tape on_ranks(const Draft& draft, int ranks, int64_t stretched, int64_t length, int64_t largest_other) {
  Tape tape = draft.tape;
  for (Step& step : tape) {
    if (step.choice.kind == ChoiceKind::ranks) {
      step.value = ranks;
    } else if (step.choice.kind == ChoiceKind::size && step.value == stretched) {
      step.value = length;
    } else if (is_extent(step.choice)) {
      step.value = std::min(step.value, largest_other);
    }
  }
  return tape;
}

/// The longest dim that is left whole.
int64_t longest_unsharded(const Draft& draft) {
  int64_t longest = 0;
  for (size_t i = 0; i < draft.sketch.inputs.size(); ++i) {
    const Shape shape = draft.sketch.inputs[i].value_or(TensorType{}).shape;
    for (int dim = 0; dim < shape.size(); ++dim)
      longest = std::max(longest, draft.binding.inputs[i][0].dim_in(shape.size()) == dim ? 0 : shape[dim]);
  }
  return longest;
}

}  // namespace

Hunter::Hunter(const Space& space, uint64_t seed) : space_(space), unreached_(sides_of(space.own())) {
  const int rounds = static_cast<int>(std::min<size_t>(48 + 12 * unreached_.size(), 400));
  const int extra_rounds = 250 + 2 * static_cast<int>(unreached_.size());
  int64_t drafts_left = affordable_drafts(space.own());
  Rng rng(seed);
  for (int round = 0; round < rounds + extra_rounds && drafts_left > 0; ++round) {
    const bool is_extra = round >= rounds;
    if (is_extra && has_leads() && unreached_.empty()) break;
    // The extra rounds go for the sides that are left, in turn.
    std::shared_ptr<const Rule> within;
    if (is_extra && has_leads())
      within = std::make_shared<Rule>(narrowed(space.own(), unreached_[round % unreached_.size()].test));
    const Space aimed = with_rule(space_, within.get());
    const Aim aim = round % 8 == 0 || (within && rng.percent(70)) ? kAnyWay : rng.next();
    Walker walker(aimed, aim, rng);
    climb_to_guard(walker, round, is_extra);
    drafts_left -= walker.offers();
    if (!walker.draft().applies()) continue;
    walker.trim();
    // A side that took extra rounds to reach gets several leads' share of the cases.
    const bool is_new = note_reach(walker.draft()) || !has_leads();
    const int copies = !is_extra ? 1 : is_new ? 8 : 0;
    leads_.insert(leads_.end(), copies, {walker.draft().tape, aim, walker.draft().footprint, within});
  }
}

bool Hunter::can_apply(const Space& space) {
  constexpr int kRounds = 44;
  int64_t drafts_left = affordable_drafts(space.own()) / 8;
  Rng rng(0);
  for (int round = 0; round < kRounds && drafts_left > 0; ++round) {
    Walker walker(space, kAnyWay, rng);
    climb_to_guard(walker, round, /*is_extra=*/round >= kRounds / 2);
    if (walker.draft().applies()) return true;
    drafts_left -= walker.offers();
  }
  return false;
}

bool Hunter::note_reach(const Draft& draft) {
  const AxisRule& axis = draft.axes[0];
  const Scope scope{&draft.sketch, axis.ranks, space_.split, axis.d, axis.e};
  return std::erase_if(unreached_,
                       [&](const GuardSide& side) { return evaluate(side.test, scope).truthy(); }) > 0;
}

int64_t Hunter::mean_footprint() const {
  int64_t total = 0;
  for (const Lead& lead : leads_) total += lead.footprint;
  return total / std::max<int64_t>(std::ssize(leads_), 1);
}

Draft Hunter::find(Rng& rng) const {
  if (rng.percent(50)) {
    Walker walker(space_, kAnyWay, rng);
    walker.sample(16);
    if (walker.draft().applies()) {
      walker.trim();
      return walker.take();
    }
  }
  const Lead& lead = rng.one_of(leads_);
  const Space aimed = with_rule(space_, lead.within.get());
  Walker walker(aimed, lead.aim, rng);
  walker.start_at(lead.tape);
  walker.wander(14);
  if (!space_.own().numbers.empty() && rng.percent(20)) walker.outgrow();
  walker.trim();
  Draft draft = walker.take();
  draft.axes[0].rule = &space_.own();
  return draft;
}

Draft Hunter::find_on(int ranks, Rng& rng) const {
  constexpr int kTries = 6;
  constexpr int64_t kCostliest = 1 << 20;
  Draft usual;
  Draft wide;
  for (int i = 0; i < kTries; ++i) {
    if (i >= kTries / 2 && ranks >= 8 * Choices::kUsualRanks) ranks /= 4;
    usual = find(rng);
    const std::vector<size_t> sizes = sizes_on(usual.tape);
    // Without a longer dim, most ranks get an empty piece.
    int64_t stretched = -1;
    for (const size_t at : sizes) {
      if (usual.tape[at].choice.axis == usual.axes[0].d) stretched = usual.tape[at].value;
    }
    if (!sizes.empty() && !(space_.own().uses_d && rng.percent(80)))
      stretched = usual.tape[rng.one_of(sizes)].value;
    if (rng.percent(40)) stretched = -1;
    // It keeps its pieces and its remainder, or leaves the last rank one element.
    const int old = usual.axes[0].ranks;
    const int64_t piece = std::max<int64_t>(stretched / old, 1);
    const int64_t length = rng.percent(20) ? (piece + 1) * (ranks - 1) + 1 : piece * ranks + stretched % old;
    for (const int64_t largest_other : {Choices::kLargestSize, int64_t{3}, int64_t{2}, int64_t{1}}) {
      replay_draft(space_, on_ranks(usual, ranks, stretched, length, largest_other), nullptr, kAnyWay, wide);
      if (wide.applies() && wide.footprint <= 2 * usual.footprint + 40 * int64_t{ranks} + 2000 &&
          longest_unsharded(wide) <= std::max<int64_t>(longest_unsharded(usual), 128)) {
        return wide;
      }
    }
    // A guard that ties a size to the ranks leaves no cheap case on so many.
    replay_draft(space_, on_ranks(usual, ranks, -1, 0, Choices::kLargestSize), nullptr, kAnyWay, wide);
    if (wide.applies() || space_.own().numbers.empty()) continue;
    for (const int64_t largest_other : {1, 2}) {
      replay_draft(space_, on_ranks(usual, ranks, stretched, length, largest_other), nullptr, kAnyWay, wide);
      if (wide.applies() && wide.footprint <= kCostliest) return wide;
    }
  }
  return usual;
}

std::optional<Draft> Hunter::find_in(const Space& space, Rng& rng) const {
  Walker walker(space, kAnyWay, rng);
  walker.start_at(find(rng).tape);
  walker.climb(/*patience=*/16, /*most_moves=*/40);
  if (!walker.draft().applies()) return std::nullopt;
  walker.trim();
  return walker.take();
}

std::pair<Space, Draft> Hunter::find_with(const std::vector<const Rule*>& partners, Rng& rng) const {
  const Rule* own = &space_.own();
  for (int i = 0; i < 3 && !partners.empty(); ++i) {
    Space space = space_;
    space.rules = {};
    for (int earlier = i < 2 && rng.percent(30) ? 2 : 1; earlier > 0; --earlier) {
      space.rules.push_back(i < 2 ? rng.one_of(partners) : own);
    }
    space.rules.push_back(own);
    if (auto draft = find_in(space, rng)) return {space, std::move(*draft)};
  }
  return {space_, find(rng)};
}

}  // namespace spmdcheck::detail
