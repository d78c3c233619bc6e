#include "commands.h"
#include "flags.h"
#include "help.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry.h"

namespace spmdcheck::cli {
namespace {

/// The paths and rules, in the order given.
std::vector<Argument> arguments_of(const CLI::App& command) {
  std::vector<Argument> arguments;
  std::map<const CLI::Option*, size_t> taken;
  for (const CLI::Option* option : command.parse_order()) {
    const bool is_rule = option->get_name() == "--rule";
    if (is_rule || option->get_positional())
      arguments.push_back({option->results().at(taken[option]++), is_rule});
  }
  return arguments;
}

using Command = ExitStatus (*)(const Invocation&);

std::map<std::string, Command> add_commands(CLI::App& app, Invocation& invocation) {
  std::map<std::string, Command> commands;
  std::vector<std::pair<CLI::App*, std::vector<std::string>>> shown;
  const auto add = [&](const char* name, const char* about, const char* examples, Command command,
                       std::vector<std::string> flags) -> CLI::App& {
    commands[name] = command;
    return *shown.emplace_back(app.add_subcommand(name, about)->footer(examples), std::move(flags)).first;
  };
  const std::vector<std::string> all = {"--seed",  "--cases",  "--time",  "--jobs",
                                        "--split", "--plugin", "--junit", "--json"};

  CLI::App& check = add("check", "Judge rules and claims", kCheckExamples, check_command, all);
  add_subjects(check, invocation);
  check.add_flag("--missing", invocation.missing, "Also list the rules that hold and are left out");
  add_sharing_flags(check, invocation);
  CLI::App& gate = add("gate", "The strict check for CI", kGateExamples, gate_command, all);
  add_subjects(gate, invocation);
  add_gate_flags(gate, invocation.gate);
  add_sharing_flags(gate, invocation);
  CLI::App& prove =
      add("prove", "Prove rules and claims for all sizes and values", kProveExamples, prove_command,
          {"--seed", "--cases", "--jobs", "--split", "--plugin", "--junit", "--json"});
  add_subjects(prove, invocation);
  add_sharing_flags(prove, invocation);
  CLI::App& fuzz =
      add("fuzz", "A libFuzzer campaign, for as long as you like", kFuzzExamples, fuzz_command, all);
  add_subjects(fuzz, invocation);
  add_source_flags(fuzz, invocation.kernels);
  add_fuzz_flags(fuzz, invocation.fuzz);
  add_failures_flag(fuzz, invocation);
  add_sharing_flags(fuzz, invocation);
  CLI::App& merge = add("merge", "Join the JSON reports of a run's shards", kMergeExamples, merge_command,
                        {"--plugin", "--junit", "--json"});
  merge.add_option("FILE", "What each shard printed with --json")
      ->required()
      ->expected(1, -1)
      ->allow_extra_args();
  add_failures_flag(merge, invocation);
  add_text(merge, "--markdown", "FILE", "Also write a summary to paste into a review",
           invocation.gate.markdown);
  CLI::App& mutate =
      add("mutate", "Alter rules and kernels, and measure how many are caught", kMutateExamples,
          mutate_command, {"--seed", "--cases", "--jobs", "--split", "--plugin", "--json"});
  add_subjects(mutate, invocation, /*has_fixes=*/false);
  add_source_flags(mutate, invocation.kernels);
  add_mutate_flags(mutate, invocation.mutate);
  add("infer", "Print the rules that hold for an op", kInferExamples, infer_command,
      {"--seed", "--jobs", "--split", "--plugin", "--json"})
      .add_option("OP", "A built-in op, or a plugin's")
      ->required();
  add_plan_flags(add("plan", "Choose placements and collectives for calls", kPlanExamples, plan_command,
                     {"--split", "--plugin"}),
                 invocation.plan);
  add_kernel_flags(
      add("kernels", "Verify the built-in kernels, or your own", kKernelsExamples, kernels_command, all),
      invocation.kernels);
  add_bench_flags(add("bench", "Time the kernels that pass verification", kBenchExamples, bench_command,
                      {"--seed", "--cases", "--time", "--jobs", "--split", "--plugin", "--json"}),
                  invocation.bench);
  add_report_flags(
      add("report", "Put results on one HTML page", kReportExamples, report_command, {"--plugin"}),
      invocation.report);
  add("eval", "Print the dense result of each claim", kEvalExamples, eval_command, {"--seed", "--plugin"})
      .add_option("FILE", "A claim file; - for standard input")
      ->required();
  add("ops", "List signatures and catalog rules", kOpsExamples, ops_command, {"--plugin", "--json"})
      .add_option("OP", "Only this op");
  add("doctor", "Say which back ends and frameworks are usable here", kDoctorExamples, doctor_command,
      {"--json"})
      .add_option("PART", "Only these")
      ->expected(0, -1)
      ->allow_extra_args();
  for (const auto& [command, flags] : shown) add_common_flags(*command, invocation, flags);
  return commands;
}

/// In reverse, as CLI11 takes them. It would leave the command at `--`, so what follows that is made plain
/// here.
std::vector<std::string> words_of(int argc, char** argv) {
  std::vector<std::string> words;
  bool only_paths = false;
  for (const std::string word : std::span(argv, argc).subspan(1)) {
    if (word == "--" && !std::exchange(only_paths, true)) continue;
    words.push_back(only_paths && word.size() > 1 && word[0] == '-' ? "./" + word : word);
  }
  return {words.rbegin(), words.rend()};
}

int run(int argc, char** argv) {
  Invocation invocation;
  CLI::App app(kAbout, "spmdcheck");
  app.set_version_flag("--version", "spmdcheck " SPMDCHECK_VERSION);
  app.require_subcommand(0, 1)->footer(kExamples);
  add_common_flags(app, invocation, {});
  const std::map<std::string, Command> commands = add_commands(app, invocation);

  try {
    app.parse(words_of(argc, argv));
    if (app.get_subcommands().empty()) {
      print_error(app.help());
      return kBadInput;
    }
    if (!invocation.junit.empty() && app.get_subcommands()[0]->get_option("--junit")->get_group().empty())
      throw CLI::ValidationError("--junit",
                                 "only check, gate, prove, kernels, fuzz and merge have verdicts to report");
    if (invocation.missing && invocation.shard)
      throw CLI::ValidationError("--missing", "it needs all the rules, so leave out --shard");
    if (invocation.json && invocation.plan.explain)
      throw CLI::ValidationError("--explain", "it prints text, so leave out --json");
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::vector<std::string> extras = app.remaining();
    const bool unknown_command =
        app.get_subcommands().empty() && !extras.empty() && !extras[0].starts_with('-');
    std::vector<std::string> names;
    names.reserve(commands.size());
    for (const auto& [name, command] : commands) names.push_back(name);
    if (unknown_command && extras[0] == "audit") {
      print_error(
          "spmdcheck: audit is part of the Python package, which the wheel or `pip install .` installs.");
      return kBadInput;
    }
    const std::string cause = unknown_command ? unknown_name("command", extras[0], names) : error.what();
    print_error("spmdcheck: " + printable(cause) + "\nRun with --help for usage.");
    return kBadInput;
  }

  const CLI::App& command = *app.get_subcommands()[0];
  invocation.arguments = arguments_of(command);
  vet_outputs(invocation);
  invocation.prints_a_file = invocation.junit == "-" || invocation.gate.markdown == "-";
  for (const std::string& plugin : invocation.plugins) load_plugin(plugin);
  const ExitStatus status = commands.at(command.get_name())(invocation);
  Console::flush();
  return status;
}

}  // namespace
}  // namespace spmdcheck::cli

int main(int argc, char** argv) {
  using namespace spmdcheck;
  try {
    return cli::run(argc, argv);
  } catch (const InputError& error) {
    cli::print_error(error.what());
    return cli::kBadInput;
  } catch (const std::bad_alloc&) {
    cli::print_error("spmdcheck: out of memory");
  } catch (const std::exception& error) {
    cli::print_error("spmdcheck: " + detail::printable(error.what()));
  } catch (...) {
    cli::print_error("spmdcheck: a plugin threw something that is not a std::exception");
  }
  return cli::kFault;
}
