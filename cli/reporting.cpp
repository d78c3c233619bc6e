#include "commands.h"

namespace spmdcheck::cli {

void warn(const Invocation& invocation, const std::string& message) {
  print_error("spmdcheck: " + (invocation.gate.github ? without_workflow_commands(message, false) : message));
}

Reporting::Reporting(ReportKind kind, const Invocation& invocation, Console& console)
    : summary_{.kind = kind, .seed = invocation.options.seed}, annotates_(invocation.gate.github) {
  const bool json = invocation.json;
  const bool aside = invocation.prints_a_file;
  const Writer write = [this, &console, json, aside](std::string_view text) {
    const std::string shown = annotates_ ? without_workflow_commands(text, json) : std::string(text);
    aside ? console.tell(shown.substr(0, shown.size() - 1)) : console.write(shown);
  };
  if (!invocation.junit.empty()) reports_.push_back(junit_report(invocation.junit, kind));
  if (!invocation.gate.markdown.empty()) reports_.push_back(markdown_report(invocation.gate.markdown));
  reports_.push_back(json ? json_report(write, kind, summary_.seed)
                          : text_report(write, console.colour() && !aside));
  if (!annotates_) return;
  // GitHub reads both streams, and JSON must have standard output to itself.
  const Writer annotate = [&console, json, aside](std::string_view line) {
    json || aside ? print_error(line.substr(0, line.size() - 1)) : console.write(line);
  };
  reports_.push_back(github_report(annotate, std::string(environment("GITHUB_WORKSPACE"))));
}

void Reporting::add(const Result& result) {
  summary_.count(result);
  for (const auto& report : reports_) report->add(result);
}

ExitStatus Reporting::finish(double seconds) {
  summary_.seconds = seconds;
  for (const auto& report : reports_) report->finish(summary_);
  return summary_.failures() == 0 ? kAllHold : kNotAllHold;
}

}  // namespace spmdcheck::cli
