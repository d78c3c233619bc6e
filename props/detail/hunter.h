#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "spmdcheck/props/detail/draft.h"
#include "spmdcheck/props/detail/guard_sides.h"

namespace spmdcheck::detail {

/// Finds cases that a rule applies to, however narrow its guard.
///
/// It first climbs from random drafts to ones that meet the guard in each of its ways, and keeps those as
/// leads. A case is then either a fresh draft that happens to apply, or a random walk from a lead that never
/// leaves the guard.
class Hunter {
 public:
  /// The space has one rule.
  Hunter(const Space& space, uint64_t seed);
  Hunter(const Rule& rule, Split split, uint64_t seed) : Hunter({{&rule}, split}, seed) {}

  /// A quicker search, which stops at the first draft that applies.
  static bool can_apply(const Space& space);

  const Space& space() const { return space_; }
  /// False if no case was found that the rule applies to.
  bool has_leads() const { return !leads_.empty(); }
  /// The sides that no lead takes.
  const std::vector<GuardSide>& unreached() const { return unreached_; }
  int64_t mean_footprint() const;

  /// For a draft that applies, and was found by other means.
  void add_lead(const Draft& draft) { leads_.push_back({draft.tape, kAnyWay, draft.footprint}); }

  /// A draft on one axis that applies. There must be leads.
  Draft find(Rng& rng) const;
  /// The same, on about this many ranks if the guard allows it at a fair cost.
  Draft find_on(int ranks, Rng& rng) const;
  /// A draft in a space that ends in this rule, if one turns up soon.
  std::optional<Draft> find_in(const Space& space, Rng& rng) const;
  /// A draft on two or three axes, whose earlier ones have some of `partners`; but on one if there are none,
  /// or the guards cannot be met together.
  std::pair<Space, Draft> find_with(const std::vector<const Rule*>& partners, Rng& rng) const;

 private:
  struct Lead {
    Tape tape;
    Aim aim;
    int64_t footprint;
    /// If set, walks from it keep to this narrower form of the rule.
    std::shared_ptr<const Rule> within = {};
  };

  /// True if the draft reaches a side that no earlier one did.
  bool note_reach(const Draft& draft);

  Space space_;
  std::vector<Lead> leads_;
  std::vector<GuardSide> unreached_;
};

}  // namespace spmdcheck::detail
