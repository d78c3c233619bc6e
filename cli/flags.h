// The flags of each command. This is part of main.cpp, since CLI11 is too slow to compile twice.
#pragma once

#include <CLI/CLI.hpp>
#include <charconv>

#include "commands.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::cli {

template <class T>
T whole_number(const std::string& text, T least, T most) {
  T value{};
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, value);
  if (result.ec == std::errc() && result.ptr == end && value >= least && value <= most) return value;
  throw CLI::ValidationError("expected a whole number from " + std::to_string(least) + " to " +
                             std::to_string(most) + ", not " + in_quotes(text));
}

inline double seconds_in(const std::string& text) {
  double amount = 0;
  const char* end = text.data() + text.size();
  const std::string_view unit(std::from_chars(text.data(), end, amount).ptr, end);
  const double scale = unit.empty() || unit == "s" ? 1
                       : unit == "ms"              ? 1e-3
                       : unit == "m"               ? 60
                       : unit == "h"               ? 3600
                                                   : 0;
  if (amount * scale > 0 && amount < 1e12) return amount * scale;
  throw CLI::ValidationError("expected a time such as 30s, 10m or 8h, not " + in_quotes(text));
}

/// A flag with one value, which `take` reads.
inline CLI::Option* add_parsed(CLI::App& app, const std::string& name, const std::string& value,
                               const std::string& help, const std::function<void(const std::string&)>& take) {
  return app.add_option(name)->description(help)->type_name(value)->expected(1)->each(take);
}

/// Every command takes these, before or after its name. Its help lists only `shown`.
inline void add_common_flags(CLI::App& app, Invocation& invocation, const std::vector<std::string>& shown) {
  Options& options = invocation.options;
  const auto tidy = [&](CLI::Option* option) {
    if (std::find(shown.begin(), shown.end(), option->get_name()) == shown.end()) option->group("");
  };
  const auto add = [&](const std::string& name, const std::string& value, const std::string& help,
                       const std::function<void(const std::string&)>& take) {
    tidy(add_parsed(app, name, value, help, take)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll));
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
      [&](const std::string& text) { options.split = named<CLI::ValidationError>(kSplits, "split", text); });
  add("--plugin", "LIB.so", "Load your own ops; may be repeated",
      [&](const std::string& path) { invocation.plugins.push_back(path); });
  add("--junit", "FILE", "Also write a JUnit XML report", [&](const std::string& path) {
    if (path.empty()) throw CLI::ValidationError("expected a file's name");
    invocation.junit = path;
  });
  tidy(app.add_flag_callback("--json", [&] { invocation.json = true; }, "Print JSON"));
}

inline void add_text(CLI::App& app, const std::string& name, const std::string& value,
                     const std::string& help, std::string& into) {
  app.add_option(name, into, help)->type_name(value)->check([](const std::string& text) {
    return text.empty() ? "it may not be empty" : "";
  });
}

inline void add_source_flags(CLI::App& app, KernelRequest& request) {
  const auto add_each = [&](const char* name, const char* value, const char* help,
                            std::function<void(const std::string&)> take) {
    app.add_option(name)
        ->description(help)
        ->type_name(value)
        ->expected(1)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->check([](const std::string& text) { return text.empty() ? "it may not be empty" : ""; })
        ->each(std::move(take));
  };
  std::vector<std::string>& flags = request.compile.flags;
  add_each("--source", "FILE.cu", "Your own kernel; --rule is then its rule. Repeat it for more files",
           [&](const std::string& path) {
             (request.source.empty() ? request.source : request.compile.more_sources.emplace_back()) = path;
           });
  add_each("-I", "DIR", "A folder of headers, as for nvcc",
           [&](const std::string& text) { flags.push_back("-I" + text); });
  add_each("-D", "NAME[=VALUE]", "A macro, as for nvcc",
           [&](const std::string& text) { flags.push_back("-D" + text); });
  add_each("--nvcc-flag", "FLAG", "Any other, as in --nvcc-flag=--use_fast_math",
           [&](const std::string& text) { flags.push_back(text); });
  app.add_flag("--strided", request.is_strided, "Inputs may be views, with any strides and any start");
  add_text(app, "--op", "OP", "The op that it computes", request.op);
  add_text(app, "--if", "GUARD", "Only the cases that it supports", request.guard);
}

inline void add_kernel_flags(CLI::App& app, KernelRequest& request) {
  app.add_option("OP", request.names, "Only the built-in kernels of these ops")->type_name("");
  add_source_flags(app, request);
  add_text(app, "--rule", "TEXT",
           "For a sharded kernel, in place of --op: how its inputs and outputs are placed", request.rule);
  add_text(app, "--replay", "PATH", "Run saved counterexamples, or other claims, in place of a search",
           request.replay);
  add_text(app, "--coverage", "FILE", "Write which device code ran, as an lcov tracefile", request.coverage);
  app.add_flag("--no-fork", request.no_fork, "Run kernels in this process, for a debugger or a sanitizer");
  add_parsed(app, "--backend", "NAME", "Where kernels run: emulator (default), cpu or cuda",
             [&](const std::string& text) {
               request.backend = named<CLI::ValidationError>(kBackends, "back end", text);
             });
  add_parsed(app, "--comm", "NAME", "How ranks talk: threads (default), mpi or nccl",
             [&](const std::string& text) {
               request.comm = named<CLI::ValidationError>(kComms, "communicator", text);
             });
}

inline void add_subjects(CLI::App& app, Invocation& invocation, bool has_fixes = true) {
  app.add_option("PATH", "Rule files, claim files or folders; - for standard input")
      ->expected(0, -1)
      ->allow_extra_args();
  app.add_option("--rule", "A rule to judge; may be repeated")
      ->type_name("TEXT")
      ->expected(1)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (!has_fixes) return;
  app.add_flag_callback(
      "--no-fix", [&] { invocation.options.suggest_fixes = false; }, "Do not look for fixes");
}

inline void add_sharing_flags(CLI::App& app, Invocation& invocation) {
  add_parsed(app, "--shard", "I/N", "Do only share I of N, counted from 1; `merge` joins their JSON",
             [&](const std::string& text) {
               const size_t slash = text.find('/');
               if (slash == std::string::npos)
                 throw CLI::ValidationError("expected I/N, as in 2/8, not " + in_quotes(text));
               const int count = whole_number(text.substr(slash + 1), 1, 4096);
               // Share 0 is share N, so that a matrix that counts from 0 covers everything too.
               invocation.shard = {(whole_number(text.substr(0, slash), 0, count) + count - 1) % count,
                                   count};
             });
  app.add_flag("--no-mpi", invocation.no_mpi, "Under mpirun, do all the work in each process");
}

inline void add_failures_flag(CLI::App& app, Invocation& invocation) {
  add_text(app, "--failures", "DIR", "Save counterexamples here (default: .spmdcheck/failures)",
           invocation.gate.failures);
}

inline void add_fuzz_flags(CLI::App& app, FuzzFlags& flags) {
  add_text(app, "--corpus", "DIR", "Resume from this folder, and add to it (default: .spmdcheck/corpus)",
           flags.corpus);
  app.add_option("--only", flags.only, "Only the targets that match, as in 'kernel-*'; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  app.add_flag("--list", flags.list, "Name the targets, and stop");
  add_parsed(app, "--hang", "TIME", "One case that takes longer is a finding (default: 30s)",
             [&](const std::string& text) { flags.hang_seconds = seconds_in(text); });
  add_parsed(app, "--memory", "MB", "A worker that needs more is a finding (default: 2000)",
             [&](const std::string& text) { flags.megabytes = whole_number(text, 200, 1 << 24); });
}

inline void add_mutate_flags(CLI::App& app, MutateFlags& flags) {
  app.add_option_function<std::vector<std::string>>(
         "--kernels",
         [&](std::vector<std::string> names) {
           std::erase(names, "");
           flags.kernels = std::move(names);
         },
         "The built-in kernels, or those of these ops")
      ->type_name("OP,...")
      ->delimiter(',')
      ->expected(0, 1)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  add_parsed(app, "--recheck", "N", "Try each survivor again, N times as hard (default: 2; 0 for not at all)",
             [&](const std::string& text) { flags.recheck = whole_number(text, 0, 10'000); });
  app.add_flag("--prove", flags.prove, "Also try to prove each mutant of a rule");
}

inline void add_gate_flags(CLI::App& app, GateFlags& flags) {
  add_text(app, "--known", "FILE", "Accepted failures, one rule a line", flags.known);
  add_text(app, "--failures", "DIR", "Replay and save counterexamples here (default: .spmdcheck/failures)",
           flags.failures);
  add_text(app, "--markdown", "FILE", "Also write a summary to paste into a review", flags.markdown);
  const auto bound = [&]() -> ShapeBound& { return *(flags.bound = flags.bound.value_or(ShapeBound{2, 0})); };
  CLI::Option* size =
      add_parsed(app, "--bound", "N", "Enumerate every size up to N (default: as far as is quick)",
                 [=](const std::string& text) { bound().size = whole_number(text, 1, 1024); });
  add_parsed(app, "--dims", "N", "With --bound: in up to N dims (default: 2)", [=](const std::string& text) {
    bound().ndim = whole_number(text, 1, kMaxDims);
  })->needs(size);
  app.add_flag("--github,!--no-github", flags.github,
               "Print GitHub annotations (default: under GitHub Actions)");
  app.preparse_callback([&](size_t) { flags.github = environment("GITHUB_ACTIONS") == "true"; });
}

inline double factor_in(const std::string& text) {
  double factor = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, factor).ptr == end && factor >= 1e-9 && factor <= 1e9) return factor;
  throw CLI::ValidationError("expected a factor such as 0.1 or 5, not " + in_quotes(text));
}

/// A flag with values between commas, which replace the default ones.
template <class T, class Read>
void add_list(CLI::App& app, const std::string& name, const std::string& value, const std::string& help,
              std::vector<T>& into, const Read& read) {
  add_parsed(app, name, value, help, [&into, read](const std::string& text) {
    into.clear();
    for (const std::string& item : CLI::detail::split(text, ',')) {
      if (text != "none" && std::find(into.begin(), into.end(), read(item)) == into.end())
        into.push_back(read(item));
    }
  });
}

inline void add_bench_flags(CLI::App& app, BenchRequest& request) {
  KernelRequest& kernels = request.kernels;
  app.add_option("NAME", request.names, "Only these workloads, or those of these ops")->type_name("");
  add_parsed(app, "--backend", "NAME", "cpu (default), or cuda (the default with --source)",
             [&](const std::string& text) {
               request.backend = named<CLI::ValidationError>(kBackends, "back end", text);
             });
  add_parsed(app, "--threads", "N", "For the cpu kernels and for PyTorch (default: one for each core)",
             [&](const std::string& text) { request.threads = whole_number(text, 1, 1024); });
  add_text(app, "--workloads", "FILE", "What to time (default: ten built in)", request.workloads);
  add_source_flags(app, kernels);
  add_text(app, "--rule", "TEXT", "For a sharded kernel, in place of --op", kernels.rule);
  add_parsed(app, "--vs", "torch", "Time PyTorch too, on the same inputs", [&](const std::string& text) {
    if (text != "torch") throw CLI::ValidationError(unknown_name("baseline", text, {"torch"}));
    request.vs_torch = true;
  });
  add_text(app, "--python", "PROGRAM", "A Python that has PyTorch (default: the package's own, or python3)",
           request.python);
  add_list(app, "--sweep", "KIND,...", "Vary size, dtype, index and ranks (default: all), or none",
           request.sweeps,
           [](const std::string& text) { return named<CLI::ValidationError>(kSweeps, "sweep", text); });
  add_list(app, "--sizes", "FACTOR,...", "Of a workload's elements (default: 0.001,0.01,0.1)", request.sizes,
           factor_in);
  add_list(app, "--ranks", "N,...", "For the sharded forms (default: 2,4)", request.ranks,
           [](const std::string& text) { return whole_number(text, 2, kMaxRanks); });
  add_parsed(app, "--comm", "NAME", "How ranks talk: threads (default), or nccl with a GPU for each",
             [&](const std::string& text) {
               kernels.comm = named<CLI::ValidationError>(kComms, "communicator", text);
             });
  add_text(app, "--history", "DIR", "Add the run to this folder (default: .spmdcheck/history)",
           request.history);
  add_text(app, "--compare", "BASE", "An earlier run: its file, a history folder, or a commit",
           request.compare);
  app.add_flag("--any-machine", request.any_machine, "Compare even with another machine or thread count");
}

inline void add_report_flags(CLI::App& app, ReportFlags& flags) {
  app.add_option("PATH", "Results, or folders of them (default: .spmdcheck)")
      ->expected(0, -1)
      ->allow_extra_args();
  add_text(app, "-o,--output,--out", "FILE", "The page to write (default: spmdcheck-report.html)",
           flags.output);
  add_text(app, "--title", "TEXT", "The page's heading", flags.title);
}

inline void add_plan_flags(CLI::App& app, PlanFlags& flags) {
  app.add_option("FILE", "Claims without outputs; - for standard input")->required();
  app.add_flag("--cheapest", flags.cheapest, "Move the fewest bytes over the whole mesh, by any means");
  app.add_flag("--explain", flags.explain, "Print each plan for a person, in place of JSON");
  app.add_option("--rules", flags.rules,
                 "Check these rules, and use them in place of the catalog's; may be repeated")
      ->type_name("PATH")
      ->allow_extra_args(false);
}

}  // namespace spmdcheck::cli
