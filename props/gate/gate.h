// What `gate` does to a rule besides trying random cases.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "spmdcheck/props/gate/small_calls.h"
#include "spmdcheck/props/search/trials.h"
#include "spmdcheck/props/shrink/shrink.h"
#include "spmdcheck/rules/syntax/diagnostic.h"

namespace spmdcheck::detail {

/// The outcome of one stage.
struct StageResult {
  Tally tally;
  std::optional<Attempt> failure;
  std::vector<std::string> notes;
  /// The saved cases that were tried.
  std::vector<std::string> files;

  /// Runs the generator's case and counts it. True if it passed.
  bool run(const ValueGenerator& generator, const Space& space, const CaseStructure& structure);
};

struct SavedCase {
  std::string path;
  Case instance;
};

/// The counterexamples to rules and claims under `folder`. It need not exist, unless it looks like a slip for
/// one that has some. That, and files that cannot be read, go to `errors`.
std::vector<SavedCase> load_saved_cases(const std::string& folder, Split split, const ErrorSink& errors);

/// Tries a rule on the saved calls and values that it applies to, with its own placements on each axis in
/// turn. A failure has no tape, and so cannot be shrunk.
StageResult replay_saved(const Rule& rule, std::span<const SavedCase> saved);

/// Tries a rule on every one of the calls that it applies to, on 2, 3 and 4 ranks, with every `d` and `e`.
StageResult exhaust(const GuardSampler& sampler, const SmallCalls& calls, uint64_t seed);

/// Seeks cases of the kinds that `coverage` lacks. There is a note for each kind that the guard and the
/// oracle allow, but that the generator does not reach.
StageResult reach_kinds(const GuardSampler& sampler, const Coverage& coverage, uint64_t seed);

class Gate {
 public:
  explicit Gate(const Reach& reach, std::vector<SavedCase> saved = {})
      : reach_(reach), saved_(std::move(saved)) {}

  /// Enumerates the calls of these rules' ops, and forgets any others.
  void prepare(std::span<const Rule> rules, int threads);

  const SmallCalls& calls_of(const Op& op) const { return calls_.at(&op); }
  std::span<const SavedCase> saved() const { return saved_; }

 private:
  Reach reach_;
  std::vector<SavedCase> saved_;
  std::map<const Op*, SmallCalls> calls_;
};

}  // namespace spmdcheck::detail
