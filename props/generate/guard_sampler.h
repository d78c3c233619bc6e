#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "spmdcheck/props/generate/case_structure.h"
#include "spmdcheck/props/generate/guard_sides.h"

namespace spmdcheck::detail {

/// Finds cases that a rule applies to, however narrow its guard.
///
/// It first climbs from random structures to ones that meet the guard in each of its ways, and keeps those as
/// leads. A case is then either a fresh structure that happens to apply, or a random walk from a lead that
/// never leaves the guard.
class GuardSampler {
 public:
  /// The space has one rule.
  GuardSampler(const Space& space, uint64_t seed);
  GuardSampler(const Rule& rule, Split split, uint64_t seed) : GuardSampler({{&rule}, split}, seed) {}

  /// A quicker search, which stops at the first structure that applies.
  static bool can_apply(const Space& space);

  const Space& space() const { return space_; }
  /// False if no case was found that the rule applies to.
  bool has_leads() const { return !leads_.empty(); }
  /// The sides that no lead takes.
  const std::vector<GuardSide>& unreached() const { return unreached_; }
  int64_t mean_footprint() const;

  /// For a structure that applies, and was found by other means.
  void add_lead(const CaseStructure& structure) {
    leads_.push_back({structure.tape, kAnyWay, structure.footprint});
  }

  /// A structure on one axis that applies. There must be leads.
  CaseStructure find(Rng& rng) const;
  /// The same, on about this many ranks if the guard allows it at a fair cost.
  CaseStructure find_on(int ranks, Rng& rng) const;
  /// A structure in a space that ends in this rule, if one turns up soon.
  std::optional<CaseStructure> find_in(const Space& space, Rng& rng) const;
  /// A structure on two or three axes, whose earlier ones have some of `partners`; but on one if there are
  /// none, or the guards cannot be met together.
  std::pair<Space, CaseStructure> find_with(const std::vector<const Rule*>& partners, Rng& rng) const;

 private:
  struct Lead {
    Tape tape;
    Aim aim;
    int64_t footprint;
    /// If set, walks from it keep to this narrower form of the rule.
    std::shared_ptr<const Rule> within = {};
  };

  /// True if the structure reaches a side that no earlier one did.
  bool note_reach(const CaseStructure& structure);

  Space space_;
  std::vector<Lead> leads_;
  std::vector<GuardSide> unreached_;
};

}  // namespace spmdcheck::detail
