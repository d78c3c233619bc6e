#pragma once

#include <string>
#include <vector>

#include "spmdcheck/bench/timing/request.h"
#include "spmdcheck/props/search/share.h"
#include "spmdcheck/props/subjects/kernels/request.h"

namespace spmdcheck::cli {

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
  std::optional<detail::Share> shard;
  bool no_mpi = false;
  GateFlags gate;
  FuzzFlags fuzz;
  MutateFlags mutate;
  PlanFlags plan;
  ReportFlags report;
  detail::BenchRequest bench;
  detail::KernelRequest kernels;
};

ExitStatus bench_command(const Invocation& invocation);
ExitStatus check_command(const Invocation& invocation);
ExitStatus eval_command(const Invocation& invocation);
ExitStatus fuzz_command(const Invocation& invocation);
ExitStatus gate_command(const Invocation& invocation);
ExitStatus infer_command(const Invocation& invocation);
ExitStatus kernels_command(const Invocation& invocation);
ExitStatus merge_command(const Invocation& invocation);
ExitStatus mutate_command(const Invocation& invocation);
ExitStatus ops_command(const Invocation& invocation);
ExitStatus plan_command(const Invocation& invocation);
ExitStatus report_command(const Invocation& invocation);

}  // namespace spmdcheck::cli
