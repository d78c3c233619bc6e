#pragma once

#include <string>
#include <vector>

#include "spmdcheck/props/detail/kernels/request.h"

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

/// The command line, parsed.
struct Invocation {
  std::vector<Argument> arguments;
  Options options;
  std::vector<std::string> plugins;
  bool json = false;
  std::string junit;
  bool missing = false;
  GateFlags gate;
  PlanFlags plan;
  detail::KernelRequest kernels;
};

ExitStatus check_command(const Invocation& invocation);
ExitStatus eval_command(const Invocation& invocation);
ExitStatus gate_command(const Invocation& invocation);
ExitStatus infer_command(const Invocation& invocation);
ExitStatus kernels_command(const Invocation& invocation);
ExitStatus ops_command(const Invocation& invocation);
ExitStatus plan_command(const Invocation& invocation);

}  // namespace spmdcheck::cli
