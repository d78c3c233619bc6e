// A session is one process that fuzzes one target for a while. This is the code that runs in it.
#pragma once

#include <atomic>

#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/process.h"
#include "spmdcheck/fuzz/targets/targets.h"

namespace spmdcheck::detail {

/// The program and its fuzzer exchange packed structs, so they must agree on this.
inline constexpr std::string_view kFuzzerProtocol = "spmdcheck-fuzzer 3";

/// What a campaign has learnt about a target.
struct TargetState {
  std::vector<uint8_t> closed;
  /// Those of failures that need no second report.
  std::vector<std::string> causes = {};
  /// The fingerprints of inputs that have been through triage.
  std::vector<uint64_t> shunned = {};

  static void fields(auto& self, auto& visit) { visit(self.closed, self.causes, self.shunned); }
};

struct SessionConfig {
  TargetSpec target;
  TargetState state;
  std::vector<std::string> plugins = {};
  uint64_t seed = 0;
  /// These are run first.
  std::vector<std::string> inputs = {};
  /// Then, in the program: each subject's first cases.
  bool sweeps = false;
  /// Or in the fuzzer: libFuzzer with these arguments, for so many runs past its corpus or until it is
  /// stopped.
  std::vector<std::string> arguments = {};
  int64_t runs = INT64_MAX;

  static void fields(auto& self, auto& visit) {
    visit(self.target, self.state, self.plugins, self.seed, self.inputs, self.sweeps, self.arguments,
          self.runs);
  }
};

/// Memory that a session shares with the campaign, which can read it whatever becomes of the process.
struct SharedState {
  enum class Phase : uint8_t { starting, drawing, running };
  enum class Thrown : uint8_t { nothing, exception, out_of_memory, worker_killed };

  std::atomic<Phase> phase;
  std::atomic<int64_t> runs;
  /// Once libFuzzer has read its corpus.
  std::atomic<bool> is_loaded;
  std::atomic<bool> must_stop;
  size_t input_size;
  std::array<char, kLongestInput> input;
  Thrown thrown;
  std::array<char, 1024> exception_text;

  /// Runs `work`. If an exception leaves it, this notes which, and aborts.
  void abort_on_exception(const std::function<void()>& work);
};

/// Of one subject.
struct Checks {
  int64_t count = 0;
  Coverage coverage = {};

  void add(const Checks& more) {
    count += more.count;
    coverage += more.coverage;
  }
  static void fields(auto& self, auto& visit) {
    auto& [uneven, empty, colliding, tied, meshes, patterns] = self.coverage;
    visit(self.count, uneven, empty, colliding, tied, meshes, patterns);
  }
};

struct SessionReport {
  std::vector<Checks> checks;
  /// Of the input in the shared state, if that failed in a new way.
  std::string cause = {};
  size_t subject = 0;
  Status status = Status::passed;
  std::string message = {};
  /// Why the emulator cannot run the kernel, if it cannot.
  std::string refusal = {};

  static void fields(auto& self, auto& visit) {
    visit(self.checks, self.cause, self.subject, self.status, self.message, self.refusal);
  }
};

class FuzzSession {
 public:
  /// The report goes to the file `report`. An exception in a target aborts the process.
  FuzzSession(const SessionConfig& config, SharedState& shared, int report, Features features = Features());

  Target& target() { return *target_; }
  /// The config's inputs, and then its sweep.
  void begin();
  /// Whether the input may join the corpus. At a new failure, or if told to stop, it ends the session.
  bool run(std::string_view input);
  /// Writes the report, and ends the process.
  [[noreturn]] void end();

 private:
  const SessionConfig& config_;
  SharedState& shared_;
  int report_file_;
  Features features_;
  std::unique_ptr<Target> target_;
  SessionReport report_;
  /// Stored inputs were counted when they were new.
  bool sweeping_ = false;
};

/// A fork in a process group of its own, which ends when its parent does, and whose output is kept.
class Child {
 public:
  /// It aborts if an exception leaves `work`.
  explicit Child(const std::function<std::string()>& work);

  Process& process() { return process_; }
  /// What `work` returned; and all that it printed.
  std::string answer() const { return contents_of(answer_.descriptor()); }
  std::string printed() const { return contents_of(printed_.descriptor()); }

 private:
  MemoryFile answer_;
  MemoryFile printed_;
  Process process_;
};

/// Between polls.
void nap();

}  // namespace spmdcheck::detail
