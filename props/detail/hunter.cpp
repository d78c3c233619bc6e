#include "spmdcheck/props/detail/hunter.h"

namespace spmdcheck::detail {
namespace {

/// A draft, and the moves that may replace it with one at least as near to its aim.
class Walker {
 public:
  Walker(const Space& space, Aim aim, Rng& rng) : space_(space), aim_(aim), rng_(rng) {}

  void start_at(const Tape& tape) {
    RandomChoices fresh(rng_.next(), space_.own().numbers);
    replay_draft(space_, tape, &fresh, aim_, draft);
  }

  /// Starts at the nearest of some fresh drafts.
  void sample(int tries) {
    start_at({});
    for (int i = 1; i < tries && draft.distance() > 0; ++i) offer({});
  }

  /// Mutates until the aim is met, or `patience` moves in a row bring it no nearer.
  void climb(int patience, int most_moves) {
    size_t focus = 0;
    int streak = 0;
    for (int stalled = 0; draft.distance() > 0 && stalled < patience && most_moves-- > 0; ++stalled) {
      edited_ = draft.tape;
      // The choice that last helped is likely to help again.
      if (streak-- <= 0 || focus >= edited_.size()) focus = any_step();
      mutate(edited_, focus, space_.own().numbers, rng_);
      while (streak < 0 && rng_.percent(30)) mutate(edited_, any_step(), space_.own().numbers, rng_);
      const double before = draft.distance();
      if (offer(edited_, /*climbing=*/true) && draft.distance() < before) {
        stalled = 0;
        streak = 5;
      }
    }
  }

  /// Redraws whatever the guard leaves free.
  void wander(int moves) {
    for (int i = 0; i < moves; ++i) {
      edited_ = draft.tape;
      if (rng_.percent(25)) {
        mutate(edited_, any_step(), space_.own().numbers, rng_);
      } else {
        const int share = rng_.one_of(std::array{10, 20, 50});
        std::erase_if(edited_, [&](const Step&) { return rng_.percent(share); });
      }
      offer(edited_);
    }
  }

  /// Makes a large draft as small as the guard lets it be, or small enough.
  void trim() {
    constexpr int64_t kComfortable = 2500;
    for (bool shrank = true; shrank && draft.footprint > kComfortable;) {
      shrank = false;
      const size_t start = any_step();
      for (size_t i = 0; i < draft.tape.size() && draft.footprint > kComfortable; ++i) {
        const size_t at = (start + i) % draft.tape.size();
        const Step step = draft.tape[at];
        if (!is_extent(step.choice) || step.value <= step.choice.simplest) continue;
        for (int64_t value :
             {step.value / 2, std::min(rng_.between(1, 8), step.value - 1), step.choice.simplest}) {
          edited_ = draft.tape;
          edited_[at].value = std::max(value, step.choice.simplest);
          if (!offer(edited_)) continue;
          shrank = true;
          break;
        }
      }
    }
  }

  Draft draft;
  int64_t offers = 0;

 private:
  size_t any_step() {
    for (;;) {  // The ranks are always a real choice.
      const auto at = static_cast<size_t>(rng_.below(std::ssize(draft.tape)));
      if (draft.tape[at].choice.lo < draft.tape[at].choice.hi) return at;
    }
  }

  /// Only a climb may pass from a draft that the rule applies to, to one that it does not.
  bool offer(const Tape& tape, bool climbing = false) {
    RandomChoices fresh(rng_.next(), space_.own().numbers);
    replay_draft(space_, tape, &fresh, aim_, trial_);
    ++offers;
    const bool accepted =
        trial_.distance() <= draft.distance() && (trial_.applies() || !draft.applies() || climbing);
    if (accepted) std::swap(draft, trial_);
    return accepted;
  }

  const Space& space_;
  Aim aim_;
  Rng& rng_;
  Draft trial_;
  Tape edited_;
};

void collect_sides(const Expr& expr, std::vector<const Expr*>& sides) {
  if (expr.kind != Expr::Kind::disjunction && expr.kind != Expr::Kind::conjunction) return;
  for (const Expr& arg : expr.args) {
    if (expr.kind == Expr::Kind::disjunction) sides.push_back(&arg);
    collect_sides(arg, sides);
  }
}

}  // namespace

Hunter::Hunter(const Rule& rule, Split split, uint64_t seed) : space_{{&rule}, split} {
  constexpr int kExtraRounds = 250;
  if (rule.guard) collect_sides(*rule.guard, unreached_);
  const int rounds = static_cast<int>(std::min<size_t>(48 + 12 * unreached_.size(), 400));
  // Only a guard of many hundreds of terms runs out of these.
  int64_t drafts_left = 50'000'000 / (rule.terms + 1);
  Rng rng(seed);
  for (int round = 0; round < rounds + kExtraRounds && drafts_left > 0; ++round) {
    if (round >= rounds && has_leads() && unreached_.empty()) break;
    const Aim aim = round % 8 == 0 ? kAnyWay : rng.next();
    Walker walker(space_, aim, rng);
    walker.sample(12);
    walker.climb(/*patience=*/300, /*most_moves=*/3000);
    drafts_left -= walker.offers;
    if (!walker.draft.applies()) continue;
    walker.trim();
    // A side that took extra rounds to reach gets several leads' share of the cases.
    const bool is_new = note_reach(walker.draft) || !has_leads();
    const int copies = round < rounds ? 1 : is_new ? 8 : 0;
    leads_.insert(leads_.end(), copies, {walker.draft.tape, aim, walker.draft.footprint});
  }
}

bool Hunter::note_reach(const Draft& draft) {
  const AxisRule& axis = draft.axes[0];
  const Scope scope{&draft.sketch, axis.ranks, space_.split, axis.d, axis.e};
  return std::erase_if(unreached_, [&](const Expr* side) { return evaluate(*side, scope).truthy(); }) > 0;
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
    if (walker.draft.applies()) {
      walker.trim();
      return std::move(walker.draft);
    }
  }
  const Lead& lead = rng.one_of(leads_);
  Walker walker(space_, lead.aim, rng);
  walker.start_at(lead.tape);
  walker.wander(14);
  walker.trim();
  return std::move(walker.draft);
}

std::optional<Draft> Hunter::find_in(const Space& space, Rng& rng) const {
  Walker walker(space, kAnyWay, rng);
  walker.start_at(find(rng).tape);
  walker.climb(/*patience=*/16, /*most_moves=*/40);
  if (!walker.draft.applies()) return std::nullopt;
  walker.trim();
  return std::move(walker.draft);
}

}  // namespace spmdcheck::detail
