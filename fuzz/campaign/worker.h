// The campaign's side of a session.
#pragma once

#include <chrono>

#include "spmdcheck/fuzz/session/session.h"

namespace spmdcheck::detail {

struct WorkerLimits {
  /// For one input.
  double seconds = 30;
  int64_t megabytes = 2000;
};

/// How a session ended.
struct Ending {
  enum class Kind : uint8_t { done, failure, crash, hang, out_of_memory };

  Kind kind = Kind::done;
  /// With no checks, unless it is done or a failure.
  SessionReport report = {};
  /// Absent if the process died between inputs.
  std::optional<std::string> input = {};
  /// Why it died; and the same without what differs between inputs.
  std::string message = {};
  std::string cause = {};
  /// Something else killed it.
  bool was_killed = false;
  int64_t runs = 0;
  int64_t peak_megabytes = 0;
  /// As libFuzzer counts them: once its corpus was read, and at the end.
  int64_t first_features = 0;
  int64_t features = 0;
};

/// The path of spmdcheck-fuzzer. Throws std::runtime_error, saying what to install, if it is absent or does
/// not run.
std::string find_fuzzer();

class SessionWorker {
 public:
  /// In the program at `fuzzer`, or if that is empty in a fork of this one.
  SessionWorker(const SessionConfig& config, const std::string& fuzzer, const WorkerLimits& limits);

  SharedState& shared() const { return *shared_; }
  /// Kills it if it is past a limit. Throws std::runtime_error if it could not even make its target, and
  /// InputError for a kernel that the emulator cannot run.
  std::optional<Ending> poll();
  Ending wait();

 private:
  using Clock = std::chrono::steady_clock;
  struct Unmapper {
    void operator()(SharedState* shared) const;
  };

  void watch();
  void explain_death(const Termination& end, const std::string& printed);

  WorkerLimits limits_;
  MemoryFile shared_file_;
  MemoryFile report_file_;
  std::unique_ptr<SharedState, Unmapper> shared_;
  std::unique_ptr<Child> child_;
  Ending ending_;
  Clock::time_point last_watch_ = Clock::now();
  double seconds_stalled_ = 0;
};

// From a session that ended badly to a finding that a person can read.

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
