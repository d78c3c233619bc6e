#include <fmt/core.h>

#include <filesystem>

#include "commands.h"
#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::cli {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> inputs_of(const Invocation& invocation) {
  std::vector<std::string> inputs = invocation.plugins;
  inputs.insert(inputs.end(), {invocation.gate.known, invocation.kernels.source, invocation.kernels.replay});
  const std::vector<std::string>& sources = invocation.kernels.compile.more_sources;
  inputs.insert(inputs.end(), sources.begin(), sources.end());
  for (const Argument& argument : invocation.arguments) {
    if (!argument.is_rule) inputs.push_back(argument.text);
  }
  return inputs;
}

void vet_file(const Invocation& invocation, std::string_view flag, const std::string& path,
              std::string_view kind, std::string_view marker) {
  if (path.empty()) return;
  if (path == "-" && invocation.json)
    throw InputError(fmt::format("spmdcheck: {} - and --json cannot both have standard output", flag));
  require_replaceable(flag, path, kind, marker, inputs_of(invocation));
}

void vet_folder(std::string_view flag, const std::string& path) {
  if (path == "-")
    throw InputError(fmt::format("spmdcheck: {}: expected a folder, which standard output is not", flag));
}

}  // namespace

void vet_outputs(const Invocation& invocation) {
  const std::string& markdown = invocation.gate.markdown;
  vet_file(invocation, "--junit", invocation.junit, "a JUnit report", "<testsuite");
  vet_file(invocation, "--markdown", markdown, "a summary that spmdcheck wrote", "### spmdcheck: ");
  vet_file(invocation, "--coverage", invocation.kernels.coverage, "an lcov tracefile", "TN:");
  std::error_code ignored;
  const auto place = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  if (!markdown.empty() && !invocation.junit.empty() && place(markdown) == place(invocation.junit) &&
      !fs::is_character_file(markdown, ignored))
    throw InputError("spmdcheck: --junit and --markdown cannot both write to " + printable(markdown));
  vet_folder("--failures", invocation.gate.failures);
  vet_folder("--corpus", invocation.fuzz.corpus);
  vet_folder("--history", invocation.bench.history);
}

}  // namespace spmdcheck::cli
