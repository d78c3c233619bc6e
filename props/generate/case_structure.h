#pragma once

#include "spmdcheck/props/generate/tape.h"
#include "spmdcheck/rules/claim.h"
#include "spmdcheck/rules/syntax/binding.h"

namespace spmdcheck::detail {

/// The cases of some rules for one op, one rule on each mesh axis. The last is the rule on trial.
struct Space {
  InlineVector<const Rule*, kMaxAxes> rules;
  Split split = Split::chunk;
  /// If not 0, the mesh is cut down to this many ranks.
  int most_ranks = 0;
  /// If set, it turns each call that is drawn into one that a kernel takes.
  void (*adapt)(const Op&, Sketch&) = nullptr;
  /// The most ranks on one axis.
  int widest_axis = kMaxRanks;

  const Rule& own() const { return *rules.back(); }
};

/// Only a guard that asks for large sizes gets near this, which takes about 100 MB.
inline constexpr int64_t kLargestFootprint = int64_t{1} << 22;

/// A point in a space: all of a case but its values.
struct CaseStructure {
  Tape tape;
  Sketch sketch;
  AxisRules axes;
  Binding binding;
  /// About how many elements the inputs and their pieces hold together.
  int64_t footprint = 0;

  bool applies() const { return binding.applies; }
  double distance() const { return binding.distance; }
};

/// Leaves `structure.tape` alone.
void draw_structure(const Space& space, Choices& choices, Aim aim, CaseStructure& structure);

/// What `tape` lacks comes from `fresh`, or is the simplest. `tape` must not be the structure's own.
void replay_structure(const Space& space, const Tape& tape, RandomChoices* fresh, Aim aim,
                      CaseStructure& structure);

/// The tape of the same call, in the space without the last mesh axis.
Tape tape_without_last_axis(const CaseStructure& structure);

/// The structure must apply.
Claim to_claim(const Space& space, const CaseStructure& structure);

}  // namespace spmdcheck::detail
