#include <CLI/CLI.hpp>
#include <charconv>

#include "commands.h"
#include "console.h"
#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/oracles/registry.h"

namespace spmdcheck::cli {
namespace {

constexpr const char* kAbout =
    "Checks sharding rules and CUDA kernels against a dense oracle, and refutes the wrong ones with a tiny\n"
    "counterexample.";
constexpr const char* kExamples = R"(Examples:
  spmdcheck check --rule 'gather(S(d), S(d)) -> S(d) if d != dim'
  spmdcheck check my.rules decisions.jsonl
  spmdcheck kernels --source mine.cu --op scatter_add
  spmdcheck ops topk

Exit status: 0 if everything holds, 1 if something is refuted or vacuous,
2 for bad input or usage, 3 for a fault of spmdcheck or its surroundings.)";
constexpr const char* kCheckExamples = R"(Examples:
  spmdcheck check                                   the built-in catalog
  spmdcheck check --rule 'topk(S(dim)) -> R, R'     one rule
  spmdcheck check rules/ --junit report.xml         every .rules, .jsonl and .json file in a folder
  spmdcheck check my.rules --time 10m --seed 7      a longer search, with other cases
  spmdcheck check .spmdcheck/failures               replay the saved counterexamples)";
constexpr const char* kKernelsExamples = R"(Examples:
  spmdcheck kernels                                 every built-in kernel, in the emulator
  mpirun -n 4 spmdcheck kernels topk --comm mpi     one op, with a process for each rank
  spmdcheck kernels --source mine.cu --op gather --if 'input.ndim == 2 and dim == 1'
  spmdcheck kernels --source mine.cu --rule 'topk(S(dim)) -> R, R')";

constexpr const char* kEvalExamples = R"(Example:
  echo '{"op": "sort", "inputs": [{"shape": [3], "values": [2, 0, 1]}]}' | spmdcheck eval -)";
constexpr const char* kOpsExamples = R"(Examples:
  spmdcheck ops
  spmdcheck ops gather > my.rules       start from the catalog's rules)";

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

void add_kernel_flags(CLI::App& app, detail::KernelRequest& request) {
  const auto add = [&](const std::string& name, const std::string& value, const std::string& help,
                       std::string& into) {
    app.add_option(name, into, help)->type_name(value)->check([](const std::string& text) {
      return text.empty() ? "it may not be empty" : "";
    });
  };
  app.add_option("OP", request.names, "Only the built-in kernels of these ops")->type_name("");
  add("--source", "FILE.cu", "Check your own kernel", request.source);
  add("--op", "OP", "The op that it computes", request.op);
  add("--rule", "TEXT", "For a sharded kernel, in place of --op: how its inputs and outputs are placed",
      request.rule);
  add("--if", "GUARD", "Only the cases that it supports", request.guard);
  add("--replay", "PATH", "Run saved counterexamples, or other claims, in place of a search", request.replay);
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

int run(int argc, char** argv) {
  Invocation invocation;
  CLI::App app(kAbout, "spmdcheck");
  app.set_version_flag("--version", "spmdcheck " SPMDCHECK_VERSION);
  app.require_subcommand(0, 1)->footer(kExamples);
  add_common_flags(app, invocation, {});

  CLI::App* check = app.add_subcommand("check", "Judge rules and claims")->footer(kCheckExamples);
  check->add_option("PATH", "Rule files, claim files or folders; - for standard input")
      ->expected(0, -1)
      ->allow_extra_args();
  check->add_option("--rule", "A rule to judge; may be repeated")
      ->type_name("TEXT")
      ->expected(1)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  const std::vector<std::string> all_flags = {"--seed",  "--cases",  "--time",  "--jobs",
                                              "--split", "--plugin", "--junit", "--json"};
  add_common_flags(*check, invocation, all_flags);

  CLI::App* kernels = app.add_subcommand("kernels", "Verify the built-in CUDA kernels, or your own")
                          ->footer(kKernelsExamples);
  add_kernel_flags(*kernels, invocation.kernels);
  add_common_flags(*kernels, invocation, all_flags);

  CLI::App* eval = app.add_subcommand("eval", "Print the dense result of each claim")->footer(kEvalExamples);
  eval->add_option("FILE", "A claim file; - for standard input")->required();
  add_common_flags(*eval, invocation, {"--seed", "--plugin"});

  CLI::App* ops = app.add_subcommand("ops", "List signatures and catalog rules")->footer(kOpsExamples);
  ops->add_option("OP", "Only this op");
  add_common_flags(*ops, invocation, {"--plugin", "--json"});

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) {
      print_error(app.help());
      return kBadInput;
    }
    if (!invocation.junit.empty() && !check->parsed() && !kernels->parsed())
      throw CLI::ValidationError("--junit", "only check and kernels have verdicts to report");
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::vector<std::string> extras = app.remaining();
    const bool unknown_command =
        app.get_subcommands().empty() && !extras.empty() && !extras[0].starts_with('-');
    const std::string cause =
        unknown_command ? detail::unknown_name("command", extras[0], {"check", "eval", "kernels", "ops"})
                        : error.what();
    print_error("spmdcheck: " + detail::printable(cause) + "\nRun with --help for usage.");
    return kBadInput;
  }

  invocation.arguments = arguments_of(*app.get_subcommands()[0]);
  for (const std::string& plugin : invocation.plugins) load_plugin(plugin);
  const ExitStatus status = (check->parsed()     ? check_command
                             : kernels->parsed() ? kernels_command
                             : eval->parsed()    ? eval_command
                                                 : ops_command)(invocation);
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
