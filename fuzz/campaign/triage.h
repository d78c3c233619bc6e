// From a session that ended badly to a finding that a person can read.
#pragma once

#include "spmdcheck/fuzz/campaign/worker.h"

namespace spmdcheck::detail {

/// In a form that can be packed.
struct FuzzFinding {
  size_t subject = 0;
  /// Findings of one target that share this are one.
  std::string cause;
  /// As `result_json` gives it, with only the counterexample, notes and fix. Empty if there turns out to be
  /// no fault.
  std::string result;
  /// Why there is no fault after all.
  std::string excuse = {};

  static void fields(auto& self, auto& visit) { visit(self.subject, self.cause, self.result, self.excuse); }
};

struct Incident {
  SessionConfig config;
  /// Empty if the session ran in the program.
  std::string fuzzer;
  WorkerLimits limits;
  Ending ending;
};

/// Shrinks it, in child processes, which may take a minute.
FuzzFinding triage(const Incident& incident, const Options& options);

/// What can be said without running anything.
FuzzFinding bare_finding(const Incident& incident);

}  // namespace spmdcheck::detail
