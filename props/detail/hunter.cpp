#include "spmdcheck/props/detail/hunter.h"

#include "spmdcheck/props/detail/walker.h"

namespace spmdcheck::detail {
namespace {

void collect_sides(const Expr& expr, bool truth, std::vector<Hunter::Side>& sides) {
  if (expr.kind == Expr::Kind::negation) collect_sides(expr.args[0], !truth, sides);
  if (expr.kind != Expr::Kind::disjunction && expr.kind != Expr::Kind::conjunction) return;
  for (const Expr& arg : expr.args) {
    if (truth == (expr.kind == Expr::Kind::disjunction)) sides.push_back({&arg, truth});
    collect_sides(arg, truth, sides);
  }
}

}  // namespace

Hunter::Hunter(const Space& space, uint64_t seed) : space_(space) {
  const Rule& rule = space.own();
  constexpr int kExtraRounds = 250;
  constexpr int64_t kStretch = 1024;
  if (rule.guard) collect_sides(*rule.guard, true, unreached_);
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
    // The extra rounds look further out, a stretch at a time.
    if (round >= rounds || round % 4 == 1)
      walker.scan(1 + kStretch * (round < rounds ? 0 : round % 11), kStretch);
    drafts_left -= walker.offers();
    if (!walker.draft().applies()) continue;
    walker.trim();
    // A side that took extra rounds to reach gets several leads' share of the cases.
    const bool is_new = note_reach(walker.draft()) || !has_leads();
    const int copies = round < rounds ? 1 : is_new ? 8 : 0;
    leads_.insert(leads_.end(), copies, {walker.draft().tape, aim, walker.draft().footprint});
  }
}

bool Hunter::note_reach(const Draft& draft) {
  const AxisRule& axis = draft.axes[0];
  const Scope scope{&draft.sketch, axis.ranks, space_.split, axis.d, axis.e};
  return std::erase_if(unreached_, [&](const Side& side) {
           const Value value = evaluate(*side.expr, scope);
           return value.defined() && value.truthy() == side.truth;
         }) > 0;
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
  Walker walker(space_, lead.aim, rng);
  walker.start_at(lead.tape);
  walker.wander(14);
  if (!space_.own().numbers.empty() && rng.percent(20)) walker.outgrow();
  walker.trim();
  return walker.take();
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
