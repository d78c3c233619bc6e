#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "spmdcheck/props/check.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/search/search.h"
#include "spmdcheck/props/shrink/shrink.h"
#include "spmdcheck/rules/sources/sources.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {

/// How far an enumeration goes.
struct Reach {
  /// As far as gives about this many calls for each number of dims.
  int64_t calls = 400;
  /// Whether sizes up to 3 in 2 dims are covered even if that takes many more.
  bool floor = true;
  /// If set, exactly this far instead.
  std::optional<ShapeBound> fixed = {};
};

/// Every call that an op's generator can draw within some bounds, each once, whatever its dtypes.
struct SmallCalls {
  /// By rising number of dims, and so by falling size.
  std::vector<ShapeBound> bounds;
  /// For each call, the generator's choices, less the incidental ones. The fewest dims come first.
  std::vector<std::vector<int32_t>> scripts;
};

/// Throws InputError if a fixed bound has too many calls.
SmallCalls small_calls(const Op& op, const Reach& reach);

// What `gate` does to a rule besides trying random cases.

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

/// A list of accepted failures. Each line is a rule, or `label:` and a claim's label.
class KnownFailures {
 public:
  KnownFailures() = default;
  /// Every fault goes to `errors`.
  KnownFailures(const Source& source, const ErrorSink& errors);

  /// Sets `known` on a result that is listed and does not hold.
  void mark(Result& result);

  /// The entries that have started to hold, and those that matched nothing.
  std::vector<Notice> stale() const;

 private:
  struct Entry {
    int64_t line;
    std::string text;
    bool failed = false;
    bool held = false;
  };

  std::string file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace spmdcheck::detail
