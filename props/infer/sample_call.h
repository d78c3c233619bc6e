#pragma once

#include <map>
#include <optional>
#include <vector>

#include "spmdcheck/props/compare/execution.h"

namespace spmdcheck::detail {

/// One placement for each input and then for each output, with dims wrapped, and R for an absent input.
using Use = std::vector<Placement>;

/// One call on one mesh axis, which tells what placements work for it. It is quick and a little lenient:
/// rules are guessed from its answers, and judged elsewhere.
class SampleCall {
 public:
  SampleCall(const Op& op, Sketch call, int ranks, Split split, uint64_t seed);

  /// False if the op has no finite result for it.
  bool usable() const { return !draws_.empty(); }
  const Sketch& call() const { return call_; }
  int ranks() const { return ranks_; }
  /// Of input `slot`, or past the inputs of an output. Null for an absent input.
  const Shape* shape_of(size_t slot) const;

  /// Nothing if an output lacks the dim to shard.
  std::optional<Use> use_of(const std::vector<Placements>& inputs,
                            const std::vector<Placements>& outputs) const;

  bool holds(const Use& use);
  /// Of a use that holds: false if it may do so only because a size is 0 or 1, or if it follows from another
  /// with the same inputs, as P(max) does from R.
  bool is_telling(const Use& use);
  /// For a use that a stricter check has refuted.
  void refute(Use use) { refuted_ = std::move(use); }

  /// The telling uses that can be found in about `runs` runs, which it counts down.
  std::vector<Use> explore(int64_t& runs);

 private:
  /// For each output, the placements that it has.
  using Fits = std::vector<std::vector<Placement>>;
  struct Draw {
    Case instance;
    Outputs dense;
  };
  struct Answer {
    /// Whether no rank fails, and the outputs' shapes suit some placement.
    bool fits_shapes = false;
    Fits fits;
  };

  const Answer& answer(const Use& use);
  Answer run(const Use& use, Draw& draw) const;
  void collect(Use& use, size_t slot, std::vector<Use>& uses);
  std::vector<Use> explore_alike(int64_t& runs);
  void explore_partials(const Use& shards, int64_t& runs, std::vector<Use>& uses);

  const Op* op_;
  Sketch call_;
  int ranks_;
  Split split_;
  uint64_t seed_;
  /// Whether the ranks' calls depend on the first output's placement.
  bool states_shape_;
  std::vector<Draw> draws_;
  /// By the placements that the ranks' calls depend on.
  std::map<Use, Answer> answers_;
  Use refuted_;
};

}  // namespace spmdcheck::detail
