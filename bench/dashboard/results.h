// Saved results, and what the page takes from them.
#pragma once

#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/core/support/json.h"
#include "spmdcheck/props/check.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {

// The results of `audit` and `mutate`, which have formats of their own.

class JsonNode;

/// It is read straight into what the page takes, so that a fault anywhere skips the whole file.
struct SavedAudit {
  std::string name;
  Json json;
};

struct SavedMutation {
  std::string name;
  Json json;
  /// What did not hold before it was altered.
  std::vector<Result> unsound;
};

// These throw JsonFault.

SavedAudit audit_of(const std::string& name, const JsonNode& root);
SavedMutation mutation_of(const std::string& name, const JsonNode& root);

// Whatever results there are, read from files and folders.

inline constexpr const char* kResultsFolder = ".spmdcheck";

struct SavedRun {
  std::string name;
  BenchRun run;
};

struct SavedResults {
  /// Of check, gate, kernels and fuzz.
  std::vector<SavedReport> reports;
  std::vector<SavedAudit> audits;
  std::vector<SavedMutation> mutations;
  /// The oldest first.
  std::vector<SavedRun> runs;
  /// Every file that holds a result, whether it was used, damaged or a copy of another.
  std::vector<std::string> files;
  /// For each file that was skipped, "file:line:column: cause".
  std::vector<std::string> skipped;

  bool empty() const { return reports.empty() && audits.empty() && mutations.empty() && runs.empty(); }
};

/// A path is a file, a folder, or `-` for standard input. Throws InputError for one that does not exist.
SavedResults read_results(const std::vector<std::string>& paths);

// A kernel that is wrong shows no number.

inline constexpr const char* kWithheld = "the kernel is wrong, so its time is withheld";

/// Puts `kWithheld` in place of each timing of a kernel that stands refuted, or that `bench` refuted at that
/// commit. Then takes from each run the failures that a later run shows to be mended.
void withhold_wrong_timings(SavedResults& results);

// The rules, claims and kernels that were judged: each once, however many runs judged it.

/// A list with the worst verdict on each, the coverage of its longest search, and its counterexamples.
Json verdicts_json(const std::vector<const SavedReport*>& reports);

// The history of benchmark runs, machine by machine.

/// Whether both ran at one commit, with no files changed.
bool is_same_code(const BenchRun& a, const BenchRun& b);

/// A list with an entry for each machine, back end and thread count, the last to run first. Each has every
/// base timing and the latest of each sweep, and says how the latest differ from those of earlier code.
Json speed_json(const std::vector<SavedRun>& runs);

}  // namespace spmdcheck::detail
