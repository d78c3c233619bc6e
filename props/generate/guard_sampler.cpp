#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/generate/guard_walk.h"

namespace spmdcheck::detail {
namespace {

/// Climbs from random structures. Later rounds look further out, a stretch at a time.
void climb_to_guard(GuardWalk& walk, int round, bool is_extra) {
  constexpr int64_t kStretch = 1024;
  walk.sample(12);
  walk.climb(/*patience=*/300, /*most_moves=*/3000);
  if (is_extra || round % 4 == 1) walk.scan(1 + kStretch * (is_extra ? round % 11 : 0), kStretch);
}

/// Only a guard of many hundreds of terms runs out of these.
int64_t affordable_structures(const Rule& rule) { return 50'000'000 / (rule.terms + 1); }

Space with_rule(Space space, const Rule* rule) {
  if (rule != nullptr) space.rules = {rule};
  return space;
}

/// The same call on `ranks`. Sizes of the value `stretched` become `length`.
Tape on_ranks(const CaseStructure& structure, int ranks, int64_t stretched, int64_t length,
              int64_t largest_other) {
  Tape tape = structure.tape;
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
int64_t longest_unsharded(const CaseStructure& structure) {
  int64_t longest = 0;
  for (size_t i = 0; i < structure.sketch.inputs.size(); ++i) {
    const Shape shape = structure.sketch.inputs[i].value_or(TensorType{}).shape;
    for (int dim = 0; dim < shape.size(); ++dim)
      longest =
          std::max(longest, structure.binding.inputs[i][0].dim_in(shape.size()) == dim ? 0 : shape[dim]);
  }
  return longest;
}

}  // namespace

GuardSampler::GuardSampler(const Space& space, uint64_t seed)
    : space_(space), unreached_(sides_of(space.own())) {
  const int rounds = static_cast<int>(std::min<size_t>(48 + 12 * unreached_.size(), 400));
  const int extra_rounds = 250 + 2 * static_cast<int>(unreached_.size());
  int64_t structures_left = affordable_structures(space.own());
  Rng rng(seed);
  for (int round = 0; round < rounds + extra_rounds && structures_left > 0; ++round) {
    const bool is_extra = round >= rounds;
    if (is_extra && has_leads() && unreached_.empty()) break;
    // The extra rounds go for the sides that are left, in turn.
    std::shared_ptr<const Rule> within;
    if (is_extra && has_leads())
      within = std::make_shared<Rule>(narrowed(space.own(), unreached_[round % unreached_.size()].test));
    const Space aimed = with_rule(space_, within.get());
    const Aim aim = round % 8 == 0 || (within && rng.percent(70)) ? kAnyWay : rng.next();
    GuardWalk walk(aimed, aim, rng);
    climb_to_guard(walk, round, is_extra);
    structures_left -= walk.offers();
    if (!walk.structure().applies()) continue;
    walk.trim();
    // A side that took extra rounds to reach gets several leads' share of the cases.
    const bool is_new = note_reach(walk.structure()) || !has_leads();
    const int copies = !is_extra ? 1 : is_new ? 8 : 0;
    leads_.insert(leads_.end(), copies, {walk.structure().tape, aim, walk.structure().footprint, within});
  }
}

bool GuardSampler::can_apply(const Space& space) {
  constexpr int kRounds = 44;
  int64_t structures_left = affordable_structures(space.own()) / 8;
  Rng rng(0);
  for (int round = 0; round < kRounds && structures_left > 0; ++round) {
    GuardWalk walk(space, kAnyWay, rng);
    climb_to_guard(walk, round, /*is_extra=*/round >= kRounds / 2);
    if (walk.structure().applies()) return true;
    structures_left -= walk.offers();
  }
  return false;
}

bool GuardSampler::note_reach(const CaseStructure& structure) {
  const AxisRule& axis = structure.axes[0];
  Scope scope = axis.scope(structure.sketch, space_.split);
  scope.placed = &structure.binding.inputs;
  return std::erase_if(unreached_,
                       [&](const GuardSide& side) { return evaluate(side.test, scope).truthy(); }) > 0;
}

int64_t GuardSampler::mean_footprint() const {
  int64_t total = 0;
  for (const Lead& lead : leads_) total += lead.footprint;
  return total / std::max<int64_t>(std::ssize(leads_), 1);
}

CaseStructure GuardSampler::find(Rng& rng) const {
  if (rng.percent(50)) {
    GuardWalk walk(space_, kAnyWay, rng);
    walk.sample(16);
    if (walk.structure().applies()) {
      walk.trim();
      return walk.take();
    }
  }
  const Lead& lead = rng.one_of(leads_);
  const Space aimed = with_rule(space_, lead.within.get());
  GuardWalk walk(aimed, lead.aim, rng);
  walk.start_at(lead.tape);
  walk.wander(14);
  if (!space_.own().numbers.empty() && rng.percent(20)) walk.outgrow();
  walk.trim();
  CaseStructure structure = walk.take();
  structure.axes[0].rule = &space_.own();
  return structure;
}

CaseStructure GuardSampler::find_on(int ranks, Rng& rng) const {
  constexpr int kTries = 6;
  constexpr int64_t kCostliest = 1 << 20;
  CaseStructure usual;
  CaseStructure wide;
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
      replay_structure(space_, on_ranks(usual, ranks, stretched, length, largest_other), nullptr, kAnyWay,
                       wide);
      if (wide.applies() && wide.footprint <= 2 * usual.footprint + 40 * int64_t{ranks} + 2000 &&
          longest_unsharded(wide) <= std::max<int64_t>(longest_unsharded(usual), 128)) {
        return wide;
      }
    }
    // A guard that ties a size to the ranks leaves no cheap case on so many.
    replay_structure(space_, on_ranks(usual, ranks, -1, 0, Choices::kLargestSize), nullptr, kAnyWay, wide);
    if (wide.applies() || space_.own().numbers.empty()) continue;
    for (const int64_t largest_other : {1, 2}) {
      replay_structure(space_, on_ranks(usual, ranks, stretched, length, largest_other), nullptr, kAnyWay,
                       wide);
      if (wide.applies() && wide.footprint <= kCostliest) return wide;
    }
  }
  return usual;
}

std::optional<CaseStructure> GuardSampler::find_in(const Space& space, Rng& rng) const {
  GuardWalk walk(space, kAnyWay, rng);
  walk.start_at(find(rng).tape);
  walk.climb(/*patience=*/16, /*most_moves=*/40);
  if (!walk.structure().applies()) return std::nullopt;
  walk.trim();
  return walk.take();
}

std::pair<Space, CaseStructure> GuardSampler::find_with(const std::vector<const Rule*>& partners,
                                                        Rng& rng) const {
  const Rule* own = &space_.own();
  for (int i = 0; i < 3 && !partners.empty(); ++i) {
    Space space = space_;
    space.rules = {};
    for (int earlier = i < 2 && rng.percent(30) ? 2 : 1; earlier > 0; --earlier) {
      space.rules.push_back(i < 2 ? rng.one_of(partners) : own);
    }
    space.rules.push_back(own);
    if (auto structure = find_in(space, rng)) return {space, std::move(*structure)};
  }
  return {space_, find(rng)};
}

}  // namespace spmdcheck::detail
