#include <CLI/CLI.hpp>
#include <charconv>

#include "commands.h"
#include "console.h"
#include "help.h"
#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/oracles/registry.h"

namespace spmdcheck::cli {
namespace {

template <class T>
T whole_number(const std::string& text, T least, T most) {
  T value{};
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, value);
  if (result.ec == std::errc() && result.ptr == end && value >= least && value <= most) return value;
  throw CLI::ValidationError("expected a whole number from " + std::to_string(least) + " to " +
                             std::to_string(most) + ", not " + detail::in_quotes(text));
}

double seconds_in(const std::string& text) {
  double amount = 0;
  const char* end = text.data() + text.size();
  const std::string_view unit(std::from_chars(text.data(), end, amount).ptr, end);
  const double scale = unit.empty() || unit == "s" ? 1
                       : unit == "ms"              ? 1e-3
                       : unit == "m"               ? 60
                       : unit == "h"               ? 3600
                                                   : 0;
  if (amount * scale > 0 && amount < 1e12) return amount * scale;
  throw CLI::ValidationError("expected a time such as 30s, 10m or 8h, not " + detail::in_quotes(text));
}

template <class T, size_t Count>
T named(const std::array<T, Count>& all, const std::string& flag, std::string_view what,
        const std::string& text) {
  for (const T each : all) {
    if (name_of(each) == text) return each;
  }
  throw CLI::ValidationError(flag + detail::unknown_name(what, text, detail::names_of(all)));
}

/// Every command takes these, before or after its name. Its help lists only `shown`.
void add_common_flags(CLI::App& app, Invocation& invocation, const std::vector<std::string>& shown) {
  Options& options = invocation.options;
  const auto tidy = [&](CLI::Option* option) {
    if (std::find(shown.begin(), shown.end(), option->get_name()) == shown.end()) option->group("");
  };
  const auto add = [&](const std::string& name, const std::string& value, const std::string& help,
                       const std::function<void(const std::string&)>& take) {
    tidy(app.add_option(name, help)
             ->type_name(value)
             ->expected(1)
             ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
             ->each(take));
  };
  add("--seed", "N", "Picks the cases; the same seed gives the same results (default: 0)",
      [&](const std::string& text) { options.seed = whole_number<uint64_t>(text, 0, UINT64_MAX); });
  add("--cases", "N", "Cases for each rule, claim or kernel (default: up to 10000, 1000 and 2000)",
      [&](const std::string& text) { options.cases = whole_number<int64_t>(text, 1, INT64_MAX); });
  add("--time", "30s|10m|8h", "Search for this long in all; with --cases, for at most this long",
      [&](const std::string& text) { options.seconds = seconds_in(text); });
  add("--jobs", "N", "Threads (default: one for each core)",
      [&](const std::string& text) { options.jobs = whole_number(text, 1, 1024); });
  add("--split", "NAME", "How a dim is dealt to ranks: chunk (default), balanced or paddle",
      [&](const std::string& text) { options.split = named(kSplits, "", "split", text); });
  add("--plugin", "LIB.so", "Load your own ops; may be repeated",
      [&](const std::string& path) { invocation.plugins.push_back(path); });
  add("--junit", "FILE", "Also write a JUnit XML report", [&](const std::string& path) {
    if (path.empty()) throw CLI::ValidationError("expected a file's name");
    invocation.junit = path;
  });
  tidy(app.add_flag_callback("--json", [&] { invocation.json = true; }, "Print JSON"));
}

void add_text(CLI::App& app, const std::string& name, const std::string& value, const std::string& help,
              std::string& into) {
  app.add_option(name, into, help)->type_name(value)->check([](const std::string& text) {
    return text.empty() ? "it may not be empty" : "";
  });
}

void add_kernel_flags(CLI::App& app, detail::KernelRequest& request) {
  app.add_option("OP", request.names, "Only the built-in kernels of these ops")->type_name("");
  add_text(app, "--source", "FILE.cu", "Check your own kernel", request.source);
  add_text(app, "--op", "OP", "The op that it computes", request.op);
  add_text(app, "--rule", "TEXT",
           "For a sharded kernel, in place of --op: how its inputs and outputs are placed", request.rule);
  add_text(app, "--if", "GUARD", "Only the cases that it supports", request.guard);
  add_text(app, "--replay", "PATH", "Run saved counterexamples, or other claims, in place of a search",
           request.replay);
  app.add_flag("--no-fork", request.no_fork, "Run kernels in this process, for a debugger or a sanitizer");
  app.add_option_function<std::string>(
         "--backend",
         [&](const std::string& text) {
           request.backend = named(detail::kBackends, "--backend: ", "back end", text);
         },
         "Where kernels run: emulator (default) or cuda")
      ->type_name("NAME");
  app.add_option_function<std::string>(
         "--comm",
         [&](const std::string& text) {
           request.comm = named(detail::kComms, "--comm: ", "communicator", text);
         },
         "How ranks talk: threads (default), mpi or nccl")
      ->type_name("NAME");
}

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

void add_subjects(CLI::App& app, Invocation& invocation) {
  app.add_option("PATH", "Rule files, claim files or folders; - for standard input")
      ->expected(0, -1)
      ->allow_extra_args();
  app.add_option("--rule", "A rule to judge; may be repeated")
      ->type_name("TEXT")
      ->expected(1)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  app.add_flag_callback(
      "--no-fix", [&] { invocation.options.suggest_fixes = false; }, "Do not look for fixes");
}

void add_gate_flags(CLI::App& app, GateFlags& flags) {
  add_text(app, "--known", "FILE", "Accepted failures, one rule a line", flags.known);
  add_text(app, "--failures", "DIR", "Replay and save counterexamples here (default: .spmdcheck/failures)",
           flags.failures);
  add_text(app, "--markdown", "FILE", "Also write a summary to paste into a review", flags.markdown);
  const auto bound = [&]() -> ShapeBound& { return *(flags.bound = flags.bound.value_or(ShapeBound{2, 0})); };
  CLI::Option* size =
      app.add_option("--bound", "Enumerate every size up to N (default: as far as is quick)")
          ->type_name("N")
          ->expected(1)
          ->each([=](const std::string& text) { bound().size = whole_number(text, 1, 1024); });
  app.add_option("--dims", "With --bound: in up to N dims (default: 2)")
      ->type_name("N")
      ->expected(1)
      ->needs(size)
      ->each([=](const std::string& text) { bound().ndim = whole_number(text, 1, kMaxDims); });
  app.add_flag("--github,!--no-github", flags.github,
               "Print GitHub annotations (default: under GitHub Actions)");
  app.preparse_callback([&](size_t) { flags.github = environment("GITHUB_ACTIONS") == "true"; });
}

void add_plan_flags(CLI::App& app, PlanFlags& flags) {
  app.add_option("FILE", "Claims without outputs; - for standard input")->required();
  app.add_flag("--cheapest", flags.cheapest, "Move the fewest bytes over the whole mesh, by any means");
  app.add_flag("--explain", flags.explain, "Print each plan for a person, in place of JSON");
  app.add_option("--rules", flags.rules,
                 "Check these rules, and use them in place of the catalog's; may be repeated")
      ->type_name("PATH")
      ->allow_extra_args(false);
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
  CLI::App& gate = add("gate", "The strict check for CI", kGateExamples, gate_command, all);
  add_subjects(gate, invocation);
  add_gate_flags(gate, invocation.gate);
  add("infer", "Print the rules that hold for an op", kInferExamples, infer_command,
      {"--seed", "--jobs", "--split", "--plugin", "--json"})
      .add_option("OP", "A built-in op, or a plugin's")
      ->required();
  add_plan_flags(add("plan", "Choose placements and collectives for calls", kPlanExamples, plan_command,
                     {"--split", "--plugin"}),
                 invocation.plan);
  add_kernel_flags(
      add("kernels", "Verify the built-in CUDA kernels, or your own", kKernelsExamples, kernels_command, all),
      invocation.kernels);
  add("eval", "Print the dense result of each claim", kEvalExamples, eval_command, {"--seed", "--plugin"})
      .add_option("FILE", "A claim file; - for standard input")
      ->required();
  add("ops", "List signatures and catalog rules", kOpsExamples, ops_command, {"--plugin", "--json"})
      .add_option("OP", "Only this op");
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
      throw CLI::ValidationError("--junit", "only check, gate and kernels have verdicts to report");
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
          "spmdcheck: audit is part of the Python package, which `pip install .` in a checkout installs.");
      return kBadInput;
    }
    const std::string cause =
        unknown_command ? detail::unknown_name("command", extras[0], names) : error.what();
    print_error("spmdcheck: " + detail::printable(cause) + "\nRun with --help for usage.");
    return kBadInput;
  }

  const CLI::App& command = *app.get_subcommands()[0];
  invocation.arguments = arguments_of(command);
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
