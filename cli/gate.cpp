#include <filesystem>

#include "commands.h"
#include "spmdcheck/props/gate/gate.h"

namespace spmdcheck::cli {
namespace {

/// The list is taken out of `sources`, in case it lies in a folder among them.
KnownFailures known_failures(const std::string& path, std::vector<Source>& sources, const ErrorSink& errors) {
  if (path.empty()) return {};
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    throw InputError("--known: expected a file, not a folder");
  const auto is_the_list = [&](const Source& source) {
    return std::filesystem::equivalent(source.name(), path, ignored);
  };
  if (!std::ranges::all_of(sources, is_the_list)) std::erase_if(sources, is_the_list);
  const std::vector<Source> list = Source::at_path(path, errors);
  return list.empty() ? KnownFailures() : KnownFailures(list[0], errors);
}

}  // namespace

ExitStatus gate_command(const Invocation& invocation) {
  const GateFlags& flags = invocation.gate;
  const Options& options = invocation.options;
  Console console;
  std::vector<Source> sources = sources_of(invocation.arguments, console.error_sink());
  KnownFailures known = known_failures(flags.known, sources, console.error_sink());
  const int64_t subjects = vet_sources(sources, options, console.error_sink());
  std::vector<SavedCase> saved =
      load_saved_cases(flags.failures, options.split, [&](const std::string& error) {
        console.error_sink()(flags.github ? without_workflow_commands(error, false) : error);
      });
  if (console.had_errors()) return kBadInput;

  std::set<std::string> files;
  for (const SavedCase& each : saved) files.insert(each.path);
  std::error_code ignored;
  const SavedFolder folder{flags.failures, std::filesystem::exists(flags.failures, ignored),
                           std::ssize(files)};
  const int64_t cases = shared_cases(subjects);
  Gate gate({.calls = cases / 4, .fixed = flags.bound}, std::move(saved));
  return judge_and_report(
      invocation, console,
      {.kind = ReportKind::gate,
       .sources = sources,
       .subjects = subjects,
       .policy = {.cases = cases, .gate = &gate, .every_kind = true, .proving = Proving::always},
       .observe = [&](Result& result) { known.mark(result); },
       .conclude =
           [&](Summary& summary) {
             summary.stale = known.stale();
             summary.saved = folder;
           }});
}

}  // namespace spmdcheck::cli
