#include "reporting.h"

namespace spmdcheck::cli {

Reporting::Reporting(const Invocation& invocation, Console& console)
    : summary_{.seed = invocation.options.seed} {
  const detail::Writer write = [&console](std::string_view text) { console.write(text); };
  if (!invocation.junit.empty()) reports_.push_back(detail::junit_report(invocation.junit));
  reports_.push_back(invocation.json ? detail::json_report(write, summary_.seed)
                                     : detail::text_report(write, console.colour()));
}

void Reporting::add(const Result& result) {
  summary_.count(result);
  for (const auto& report : reports_) report->add(result);
}

ExitStatus Reporting::finish(double seconds) {
  summary_.seconds = seconds;
  for (const auto& report : reports_) report->finish(summary_);
  return summary_.refuted + summary_.vacuous == 0 ? kAllHold : kNotAllHold;
}

}  // namespace spmdcheck::cli
