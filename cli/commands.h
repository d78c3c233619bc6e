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

/// The command line, parsed.
struct Invocation {
  std::vector<Argument> arguments;
  Options options;
  std::vector<std::string> plugins;
  bool json = false;
  std::string junit;
  detail::KernelRequest kernels;
};

ExitStatus check_command(const Invocation& invocation);
ExitStatus eval_command(const Invocation& invocation);
ExitStatus kernels_command(const Invocation& invocation);
ExitStatus ops_command(const Invocation& invocation);

}  // namespace spmdcheck::cli
