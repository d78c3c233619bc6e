#include "commands.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::cli {

/// Rules given one after another are lines of one text, so that they are tried together.
std::vector<Source> sources_of(const std::vector<Argument>& arguments, const ErrorSink& errors) {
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

std::vector<Source> rule_files_at(const std::vector<std::string>& paths, const ErrorSink& errors) {
  std::vector<Source> sources;
  for (const std::string& path : paths) {
    std::vector<Source> found = Source::at_path(path, errors);
    if (std::erase_if(found, [](const Source& source) { return !source.holds_rules(); }) > 0 && found.empty())
      errors(printable(path) + ":1:1: no rules here, only claims");
    for (Source& source : found) {
      source.read_rules(errors, [](const Rule&) {});
      sources.push_back(std::move(source));
    }
  }
  return sources;
}

KernelRequest kernel_request_of(const Invocation& invocation) {
  KernelRequest request = invocation.kernels;
  const std::vector<Argument>& arguments = invocation.arguments;
  if (request.source.empty() && (!request.op.empty() || !request.guard.empty()))
    throw InputError("spmdcheck: --op and --if describe your own kernel, so they need --source");
  if (request.source.empty() || arguments.empty()) return request;
  if (arguments.size() > 1 || !arguments[0].is_rule)
    throw InputError(
        "spmdcheck: with --source, give no paths, and at most one --rule, which is the kernel's");
  request.rule = arguments[0].text;
  return request;
}

}  // namespace spmdcheck::cli
