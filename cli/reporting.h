#pragma once

#include "commands.h"
#include "console.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::cli {

void warn(const Invocation& invocation, const std::string& message);

/// The reports that the flags ask for.
class Reporting {
 public:
  Reporting(detail::ReportKind kind, const Invocation& invocation, Console& console);

  Reporting(const Reporting&) = delete;
  Reporting& operator=(const Reporting&) = delete;

  void add(const Result& result);
  /// For what is known only at the end.
  detail::Summary& summary() { return summary_; }
  ExitStatus finish(double seconds);

 private:
  std::vector<std::unique_ptr<detail::Report>> reports_;
  detail::Summary summary_;
  bool annotates_;
};

}  // namespace spmdcheck::cli
