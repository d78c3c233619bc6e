#include <fmt/core.h>

#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck::detail {
namespace {

using Item = KernelPlan::Item;

void fit_to(const KernelHarness& harness, Item& item) {
  int& most = item.subject.space.most_ranks;
  item.is_whole = most == 1;
  if (harness.most_ranks() < (most > 0 ? most : kMaxRanks)) most = harness.most_ranks();
  // An axis of one rank tests nothing.
  if (most > 0 && most < 4) item.subject.partners.clear();
  if (item.claim && rank_count(item.claim->mesh) > harness.most_ranks()) {
    throw InputError(fmt::format("{}:{}: the claim needs {} ranks, and there are {}", printable(item.file),
                                 item.line, rank_count(item.claim->mesh), harness.most_ranks()));
  }
}

}  // namespace

std::optional<std::vector<Result>> verify_kernels(const KernelRequest& request, const Options& options,
                                                  const TimeBudget::Progress& progress,
                                                  const std::function<void()>& ready) {
  KernelPlan plan(request, options.split);
  std::vector<Item>& items = plan.items;
  const Comm comm = plan.comm;
  const bool on_gpu = request.backend == Backend::cuda;
  const CompiledKernel compiled = request.source.empty()
                                      ? CompiledKernel{std::string(builtin_module(request.backend)), {}}
                                      : compile_kernel(request.source, request.backend, request.compile);

  const bool in_processes = comm == Comm::mpi || (comm == Comm::nccl && on_gpu && under_mpirun());
  const std::unique_ptr<Wire> processes = in_processes ? open_mpi() : nullptr;
  const auto start = [&] {
    return std::make_unique<Runner>(request.backend, comm, compiled.module, processes.get());
  };
  if (processes && processes->rank() > 0) {
    start()->serve();
    return std::nullopt;
  }
  const bool here = processes || request.no_fork;
  const int threads = here || on_gpu ? 1 : thread_count(options.jobs);
  const bool has_comm = request.source.empty() || comm == Comm::nccl;
  const unsigned seconds = on_gpu ? 120 : 30;
  std::unique_ptr<Executor> executor = here ? start() : isolated(start, threads, seconds);
  if (!here && on_gpu && comm == Comm::nccl && executor->run({}).most_ranks == 1) {
    executor.reset();
    executor = isolated([&] { return two_ranks_on_one_gpu(compiled.module); }, 1, seconds);
  }
  const KernelHarness harness(std::move(executor), has_comm ? std::string(name_of(comm)) : "",
                              request.is_strided);
  for (Item& item : items) fit_to(harness, item);
  if (!request.source.empty() && !items[0].claim) {
    items[0].line = compiled.line;
    items[0].subject.numbers = compiled.numbers;
  }
  if (ready) ready();

  // With many subjects each thread takes whole ones, unless a time has to be shared out in turn.
  const int across = std::ssize(items) >= int64_t{2} * threads && options.seconds == 0 ? threads : 1;
  TimeBudget budget(options, std::ssize(items), progress);
  std::vector<Result> results(items.size());
  parallel_for(items.size(), across, [&](size_t i) {
    const Item& item = items[i];
    Result& result = results[i];
    result = item.claim ? replay_claim(harness, item.subject.kernel, *item.claim, options)
                        : judge_kernel(harness, item.subject, options, threads / across, budget);
    result.file = item.file;
    result.line = item.line;
    if (harness.most_ranks() == 1 && !item.claim && !item.is_whole) {
      if (result.verdict == Verdict::holds) result.verdict = Verdict::vacuous;
      result.dtypes.clear();
      result.notes.emplace_back("only one rank is available, so nothing was sharded");
    }
    if (item.claim) result.label = item.subject.kernel;
    const std::string replay =
        replay_command(request, item.subject.kernel, processes ? processes->size() : 0);
    if (result.counterexample) result.counterexample->replay = replay;
    for (OtherFinding& other : result.other_findings) other.counterexample.replay = replay;
    save_counterexample(result, options.save_in);
  });
  if (!request.coverage.empty()) write_file(request.coverage, lcov_text(harness.points(), harness.reach()));
  return results;
}

}  // namespace spmdcheck::detail
