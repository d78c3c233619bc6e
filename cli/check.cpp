#include "reporting.h"
#include "spmdcheck/props/detail/run.h"

namespace spmdcheck::cli {
namespace {

using detail::Source;

/// Rules given one after another are lines of one text, so that they are tried together.
std::vector<Source> sources_of(const std::vector<Argument>& arguments, const detail::ErrorSink& errors) {
  if (arguments.empty()) return Source::catalog();
  std::vector<Source> sources;
  int64_t line = 1;
  for (size_t i = 0; i < arguments.size();) {
    std::string rules;
    for (; i < arguments.size() && arguments[i].is_rule; ++i) rules += arguments[i].text + "\n";
    if (rules.empty()) {
      for (Source& source : Source::at_path(arguments[i++].text, errors))
        sources.push_back(std::move(source));
    } else {
      sources.push_back(Source::of_rules("--rule", rules, line));
      line += std::count(rules.begin(), rules.end(), '\n');
    }
  }
  return sources;
}

}  // namespace

ExitStatus check_command(const Invocation& invocation) {
  Options options = invocation.options;
  options.save_in = kFailuresFolder;
  Console console;
  const std::vector<Source> sources = sources_of(invocation.arguments, console.error_sink());
  const int64_t subjects = detail::vet_sources(sources, options, console.error_sink());
  if (console.had_errors()) return kBadInput;

  Reporting reporting(invocation, console);
  detail::Pace pace(options, subjects, [&](double fraction) { console.show_progress(fraction); });
  detail::judge_sources(sources, options, pace, [&](const Result& result) { reporting.add(result); });
  return reporting.finish(pace.elapsed());
}

}  // namespace spmdcheck::cli
