#include <fmt/core.h>
#include <malloc.h>

#include <cstdlib>

#include "spmdcheck/bench/timing/setting.h"
#include "spmdcheck/bench/timing/timed_call.h"
#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/source/source.h"
#include "spmdcheck/props/search/search.h"

namespace spmdcheck::detail {
namespace {

constexpr double kUsualSeconds = 0.3;

/// Verification makes many large tensors, and would spend a third of its time faulting their pages in.
void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, INT32_MAX);
#endif
}

KernelRequest kernels_of(const BenchRequest& request) {
  KernelRequest kernels = request.kernels;
  const bool mine = !kernels.source.empty();
  kernels.backend = request.backend.value_or(mine ? Backend::cuda : Backend::cpu);
  require_flags(kernels.backend != Backend::emulator,
                "the emulator's speed says nothing about a kernel's, so bench takes --backend cpu or cuda");
  require_flags(!mine || kernels.backend == Backend::cuda,
                "a CUDA file is timed on a GPU, with --backend cuda");
  require_flags(request.threads == 0 || kernels.backend == Backend::cpu, "--threads is for --backend cpu");
  require_flags(kernels.comm != Comm::mpi && !under_mpirun(),
                "bench runs its ranks in one process, so it takes --comm threads or nccl, and no mpirun");
  vet(kernels);
  return kernels;
}

std::vector<Workload> chosen(std::vector<Workload> workloads, const std::vector<std::string>& names) {
  std::vector<std::string> known;
  for (const Workload& workload : workloads) {
    for (const std::string& name : {workload.name, workload.op->name}) {
      if (std::find(known.begin(), known.end(), name) == known.end()) known.push_back(name);
    }
  }
  for (const std::string& name : names) {
    if (std::find(known.begin(), known.end(), name) == known.end())
      throw InputError("spmdcheck: " + unknown_name("workload", name, known));
  }
  std::erase_if(workloads, [&](const Workload& workload) {
    const auto fits = [&](const std::string& name) {
      return name == workload.name || name == workload.op->name;
    };
    return !names.empty() && std::ranges::none_of(names, fits);
  });
  return workloads;
}

std::vector<Variant> plan_of(const BenchRequest& request, Split split, const Warn& note) {
  const bool mine = !request.kernels.source.empty();
  const std::optional<Rule> rule = mine ? std::optional(rule_of(request.kernels)) : std::nullopt;
  std::vector<Variant> plan;
  for (const Workload& workload : chosen(load_workloads(request.workloads, mine), request.names)) {
    if (rule && workload.op != rule->op) continue;
    const std::vector<Variant> variants = variants_of(workload, request, rule ? &*rule : nullptr, split);
    if (variants.empty() || variants[0].name != "base")
      note(printable(workload.name) + " is left out: the kernel's rule or guard does not cover it");
    plan.insert(plan.end(), variants.begin(), variants.end());
  }
  require_flags(!plan.empty(), "no workload is for this kernel; give some with --workloads");
  return plan;
}

/// Each planned call's timing from the first run that has one, among the runs of this machine if there are
/// any.
void choose_base(std::vector<BenchRun> runs, const std::vector<Timing>& planned, const BenchRequest& request,
                 BenchOutcome& outcome) {
  const auto timing_in = [](const BenchRun& run, const Timing& wanted) {
    const Timing* found = run.find(wanted.workload, wanted.variant, wanted.implementation);
    return found != nullptr && found->call == wanted.call ? found : nullptr;
  };
  std::erase_if(runs, [&](const BenchRun& run) {
    return std::ranges::none_of(planned, [&](const Timing& each) { return timing_in(run, each); });
  });
  if (runs.empty()) throw InputError(printable(request.compare) + ": it has timed none of these calls");
  const auto is_alike = [&](const BenchRun& run) { return setting_difference(run, outcome.run).empty(); };
  if (std::stable_partition(runs.begin(), runs.end(), is_alike) == runs.begin() && !request.any_machine) {
    throw InputError(
        fmt::format("{}: {}, so the times say nothing about the code. --any-machine compares them anyway.",
                    printable(request.compare), setting_difference(runs[0], outcome.run)));
  }
  BenchRun& base = outcome.base.emplace(runs[0]);
  base.timings.clear();
  for (const BenchRun& run : runs) {
    if (!setting_difference(run, base).empty()) continue;
    const size_t before = base.timings.size();
    for (const Timing& wanted : planned) {
      const Timing* found = timing_in(run, wanted);
      if (found != nullptr && timing_in(base, wanted) == nullptr) base.timings.push_back(*found);
    }
    if (before > 0 && base.timings.size() > before) ++outcome.earlier_bases;
  }
}

/// The first failure of each kernel on generated cases.
void verify_generated(KernelRequest kernels, const std::vector<Variant>& plan, Options options,
                      TimedCall& track, const BenchListener& listener) {
  for (const Variant& variant : plan) {
    if (kernels.source.empty()) kernels.names.push_back(variant.workload.kernel);
  }
  options.seconds = 0;
  const auto progress = [&](double done) {
    listener.status(fmt::format("verifying on generated cases: {:.0f}%", 100 * done));
  };
  for (const Result& result : verify_kernels(kernels, options, progress).value_or(std::vector<Result>{})) {
    // With few cases or one rank, a sharded rule may well have had nothing to try.
    const bool is_alone = !kernels.source.empty() || result.line == 1;
    const auto is_timed = [&](const std::string& name) { return name == result.file; };
    if ((result.verdict == Verdict::refuted || (result.verdict == Verdict::vacuous && is_alone)) &&
        (kernels.names.empty() || std::ranges::any_of(kernels.names, is_timed)))
      track.refuse(kernels.source.empty() ? result.file : "", result);
  }
}

}  // namespace

bool BenchOutcome::is_bad() const {
  const std::vector<Compared> pairs = base ? compare_runs(*base, run) : std::vector<Compared>{};
  return !run.failures.empty() ||
         std::ranges::any_of(pairs, [](const Compared& pair) { return pair.change == Change::slower; });
}

BenchOutcome run_bench(const BenchRequest& request, const Options& options, const BenchListener& listener) {
  const KernelRequest kernels = kernels_of(request);
  const Backend backend = kernels.backend;
  std::vector<Variant> plan = plan_of(request, options.split, listener.note);
  const std::vector<BenchRun> bases = request.compare.empty()
                                          ? std::vector<BenchRun>{}
                                          : runs_named(request.compare, request.history, listener.note);
  const std::string_view builtin = builtin_module(backend);
  require_stopwatch(backend);
  keep_freed_memory();

  const Comm comm = kernels.rule.empty() ? kernels.comm.value_or(Comm::threads) : Comm::nccl;
  const std::string module = kernels.source.empty()
                                 ? std::string(builtin)
                                 : compile_kernel(kernels.source, backend, kernels.compile).module;
  const int threads = backend == Backend::cpu ? thread_count(request.threads) : 0;
  std::unique_ptr<Executor> worker = timing_worker(backend, comm, module, threads);
  Executor& timer = *worker;
  const KernelHarness harness(std::move(worker), std::string(name_of(comm)));
  if (std::erase_if(plan, [&](const Variant& variant) { return variant.ranks > harness.most_ranks(); }) > 0)
    listener.note(
        fmt::format("NCCL needs a GPU for each rank, so those past {} are left out", harness.most_ranks()));

  BenchOutcome outcome{{.date = utc_now(),
                        .commit = current_commit(),
                        .build = build_text(),
                        .machine = backend == Backend::cuda ? harness.card() : processor_text(),
                        .backend = std::string(name_of(backend)),
                        .threads = threads,
                        .seed = options.seed}};
  BenchRun& run = outcome.run;
  if (const char* other = std::getenv("SPMDCHECK_CPU_KERNELS"); other != nullptr && backend == Backend::cpu)
    run.build += std::string(", kernels from ") + other;

  const std::unique_ptr<TorchProcess> torch =
      request.vs_torch ? std::make_unique<TorchProcess>(request.python, backend, threads) : nullptr;
  if (torch) run.torch = torch->version();
  const double seconds = options.seconds > 0
                             ? options.seconds / static_cast<double>(plan.size() * (torch ? 2 : 1))
                             : kUsualSeconds;
  TimedCall track({kernels, comm, options, seconds, harness, timer, torch.get(), listener.note}, outcome);
  if (!bases.empty()) {
    std::vector<Timing> planned;
    planned.reserve(plan.size());
    for (const Variant& variant : plan) planned.push_back(track.timing_of(variant));
    choose_base(bases, planned, request, outcome);
  }
  prepare_history(request.history);

  verify_generated(kernels, plan, options, track, listener);
  track.open();
  for (size_t i = 0; i < plan.size(); ++i) {
    listener.status(
        fmt::format("{} of {}: {}/{}", i + 1, plan.size(), printable(plan[i].workload.name), plan[i].name));
    track.time(plan[i]);
  }
  track.close();
  return outcome;
}

}  // namespace spmdcheck::detail
