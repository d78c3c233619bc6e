// Whatever results there are, read from files and folders.
#pragma once

#include "spmdcheck/bench/dashboard/searches.h"
#include "spmdcheck/bench/timing/record.h"
#include "spmdcheck/props/report/saved_report.h"

namespace spmdcheck::detail {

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

}  // namespace spmdcheck::detail
