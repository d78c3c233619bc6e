#pragma once

#include "commands.h"
#include "console.h"
#include "spmdcheck/props/detail/report.h"

namespace spmdcheck::cli {

inline constexpr const char* kFailuresFolder = ".spmdcheck/failures";

/// The reports that the flags ask for.
class Reporting {
 public:
  Reporting(const Invocation& invocation, Console& console);

  void add(const Result& result);
  ExitStatus finish(double seconds);

 private:
  std::vector<std::unique_ptr<detail::Report>> reports_;
  detail::Summary summary_;
};

}  // namespace spmdcheck::cli
