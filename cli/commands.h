#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/core/support/progress.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/share/share.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"
#include "spmdcheck/props/subjects/subjects.h"
#include "spmdcheck/rules/sources/sources.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::cli {

using namespace detail;

/// Standard output and error. Colour and the progress bar appear only on a terminal.
class Console : public ProgressLine {
 public:
  Console();

  bool colour() const { return colour_; }

  /// These two throw std::system_error, so that a full disk is not taken for success.
  void write(std::string_view text);
  static void flush();

  /// A line on standard error.
  void tell(std::string_view message);

  /// Prints each error as it comes.
  ErrorSink error_sink();
  bool had_errors() const { return had_errors_; }

 private:
  bool colour_;
  bool had_errors_ = false;
};

/// Empty if it is not set.
std::string_view environment(const char* name);

void print_error(std::string_view message);

enum ExitStatus : uint8_t { kAllHold = 0, kNotAllHold = 1, kBadInput = 2, kFault = 3 };

struct Argument {
  std::string text;
  /// Given with --rule, and not a path or a name.
  bool is_rule = false;
};

inline constexpr const char* kFailuresFolder = ".spmdcheck/failures";

struct GateFlags {
  std::string known;
  std::string failures = kFailuresFolder;
  std::string markdown;
  std::optional<ShapeBound> bound;
  bool github = false;
};

struct PlanFlags {
  std::vector<std::string> rules;
  bool cheapest = false;
  bool explain = false;
};

struct FuzzFlags {
  std::string corpus = ".spmdcheck/corpus";
  std::vector<std::string> only;
  bool list = false;
  std::optional<double> hang_seconds;
  std::optional<int64_t> megabytes;
};

struct MutateFlags {
  /// The built-in kernels of these ops, or all of them for none.
  std::optional<std::vector<std::string>> kernels;
  int recheck = 2;
  bool prove = false;
};

struct ReportFlags {
  std::string output = "spmdcheck-report.html";
  std::string title;
};

/// The command line, parsed.
struct Invocation {
  std::vector<Argument> arguments;
  Options options;
  std::vector<std::string> plugins;
  bool json = false;
  std::string junit;
  /// Standard output is taken by a report for "-", so the text goes to standard error.
  bool prints_a_file = false;
  bool missing = false;
  std::optional<Share> shard;
  bool no_mpi = false;
  GateFlags gate;
  FuzzFlags fuzz;
  MutateFlags mutate;
  PlanFlags plan;
  ReportFlags report;
  BenchRequest bench;
  KernelRequest kernels;
};

ExitStatus bench_command(const Invocation& invocation);
ExitStatus check_command(const Invocation& invocation);
ExitStatus doctor_command(const Invocation& invocation);
ExitStatus eval_command(const Invocation& invocation);
ExitStatus fuzz_command(const Invocation& invocation);
ExitStatus gate_command(const Invocation& invocation);
ExitStatus infer_command(const Invocation& invocation);
ExitStatus kernels_command(const Invocation& invocation);
ExitStatus merge_command(const Invocation& invocation);
ExitStatus mutate_command(const Invocation& invocation);
ExitStatus ops_command(const Invocation& invocation);
ExitStatus plan_command(const Invocation& invocation);
ExitStatus prove_command(const Invocation& invocation);
ExitStatus report_command(const Invocation& invocation);

/// The catalog if there are no arguments.
std::vector<Source> sources_of(const std::vector<Argument>& arguments, const ErrorSink& errors);

/// The rule files at these paths, vetted.
std::vector<Source> rule_files_at(const std::vector<std::string>& paths, const ErrorSink& errors);

/// For a command that takes rules or else a kernel: with --source, --rule is the kernel's. Throws InputError.
KernelRequest kernel_request_of(const Invocation& invocation);

/// Throws InputError if an output flag would overwrite an input, another output, or a file of another kind.
void vet_outputs(const Invocation& invocation);

void warn(const Invocation& invocation, const std::string& message);

/// The reports that the flags ask for.
class Reporting {
 public:
  Reporting(ReportKind kind, const Invocation& invocation, Console& console);

  Reporting(const Reporting&) = delete;
  Reporting& operator=(const Reporting&) = delete;

  void add(const Result& result);
  /// For what is known only at the end.
  Summary& summary() { return summary_; }
  ExitStatus finish(double seconds);

 private:
  std::vector<std::unique_ptr<Report>> reports_;
  Summary summary_;
  bool annotates_;
};

struct Judging {
  ReportKind kind;
  /// Vetted.
  const std::vector<Source>& sources;
  int64_t subjects;
  CheckPolicy policy;
  /// Only in the process that reports: each result before it is reported, and then the summary.
  std::function<void(Result&)> observe = {};
  std::function<void(Summary&)> conclude = {};
};

/// What `check`, `gate` and `prove` share. With --shard or under mpirun, this process judges only its part.
ExitStatus judge_and_report(const Invocation& invocation, Console& console, const Judging& judging);

/// Stands for all that decides a run's results, given that of its rules and claims. Never 0.
uint64_t run_digest(const Invocation& invocation, std::string_view command, uint64_t inputs);

}  // namespace spmdcheck::cli
