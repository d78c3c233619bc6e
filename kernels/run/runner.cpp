#include <fmt/core.h>

#include <future>
#include <thread>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/kernels/backend/memory_limit.h"
#include "spmdcheck/kernels/run/pending_fault.h"
#include "spmdcheck/kernels/run/run.h"

namespace spmdcheck::detail {
namespace {

/// Ends a wait for the device that NCCL or another rank has made hopeless.
void require_hope(Transport& transport, Ledger& ledger) {
  Fault fault = transport.poll();
  if (const std::optional<int> rank = ledger.failed_rank(); rank && !fault)
    fault = {FaultKind::cut_off, fmt::format("rank {} failed", *rank)};
  if (!fault) return;
  transport.abort();
  throw FaultError(fault.kind, fault.message);
}

/// NCCL connects at its first collective. If that were the kernel's, a failure would look like a wrong
/// result.
void greet(Device& device, Communicator& world) {
  std::vector<int32_t> ranks(world.size(), -1);
  const DeviceBuffer own(device, std::vector<int32_t>{world.rank()});
  const DeviceBuffer all(device, ranks);
  world.nccl();
  try {
    world.all_gather(own.data(), all.data(), 1, DType::int32);
    device.download(ranks.data(), all.data(), ranks.size() * sizeof(int32_t));
  } catch (const FaultError& error) {
    throw FaultError(FaultKind::broken, std::string("NCCL cannot start: ") + error.what());
  }
  if (!std::ranges::equal(ranks, world.members()))
    throw FaultError(FaultKind::broken, "NCCL has started, but nothing passes between the ranks");
}

}  // namespace

Runner::Runner(Backend backend, Comm comm, std::string_view module, Wire* processes)
    : backend_(backend), comm_(comm), processes_(processes) {
  // First, since a user's module may need NCCL, and it should be the same one.
  if (comm == Comm::nccl) open_nccl(backend);
  platform_ = open_platform(backend, module);
}

Runner::~Runner() {
  for (int rank = 1; processes_ != nullptr && processes_->rank() == 0 && rank < processes_->size(); ++rank)
    processes_->send(rank, Channel::jobs, {});
}

RankReply Runner::run_rank(const Job& job, Wire& wire, std::unique_ptr<Transport>& transport,
                           const Work& work) {
  RankReply reply;
  RankReport& report = reply.report;
  Ledger ledger(wire, rank_count(job.mesh));
  // Only there can a rank wait for another where the ledger does not see it.
  const bool may_block = uses_real_nccl() && rank_count(job.mesh) > 1;
  RankSetup setup{job.emulation, wire.rank(), derive_seed(job.schedule, wire.rank()), job.most_steps,
                  elements_of(job)};
  if (may_block) setup.while_waiting = [&] { require_hope(*transport, ledger); };
  try {
    if (!transport) transport = comm_ == Comm::nccl ? open_nccl(backend_) : staged_transport(wire);
    Fault fault;
    report = platform_->run(setup, [&](Device& device) {
      const Communicator::Links links{device, ledger, *transport, reply.traffic};
      Communicator world(links, job.mesh, wire.rank());
      if (may_block && !greeted_.contains(world.size())) greet(device, world);
      reply.traffic.clear();
      fault = work(device, world, reply);
      // After an error, NCCL's kernels may end with their work undone.
      if (may_block && !fault) fault = transport->poll();
    });
    if (!report.fault) report.fault = std::move(fault);
  } catch (const CommError& error) {
    report.fault = {FaultKind::mismatch, error.what()};
  } catch (const std::bad_alloc&) {
    report.fault = {FaultKind::broken, out_of_memory_text()};
  } catch (const std::exception& error) {
    report.fault = {FaultKind::broken, error.what()};
  }
  const bool strands_others = may_block && report.fault;
  std::optional<PendingFault> words;
  if (strands_others) words.emplace(report.fault);
  ledger.finish(strands_others);
  // The ranks' communicators may now be at different calls.
  report.spoiled |=
      strands_others && report.fault.kind != FaultKind::declined && report.fault.kind != FaultKind::mismatch;
  if (comm_ != Comm::nccl || !platform_->keeps_communicators()) transport.reset();
  return reply;
}

std::vector<RankReply> Runner::run_here(const Job& job, const Work& work) {
  const int ranks = processes_ != nullptr ? 1 : rank_count(job.mesh);
  transports_.resize(std::max<size_t>(transports_.size(), ranks));
  platform_->begin(ranks);
  std::vector<RankReply> replies = processes_ != nullptr
                                       ? std::vector{run_rank(job, *processes_, transports_[0], work)}
                                       : run_on_threads(job, work);
  greeted_.insert(rank_count(job.mesh));
  return replies;
}

std::vector<RankReply> Runner::run_on_threads(const Job& job, const Work& work) {
  const int ranks = rank_count(job.mesh);
  const std::vector<std::unique_ptr<Wire>> wires = thread_wires(ranks);
  std::vector<RankReply> replies(ranks);
  const auto run = [&](int rank) { replies[rank] = run_rank(job, *wires[rank], transports_[rank], work); };
  std::vector<std::jthread> others;
  // No rank starts until all have a thread, or it would wait for ever for one that the system refused.
  std::promise<void> start;
  const std::shared_future<void> started = start.get_future();
  const auto run_once_started = [&run, started](int rank) {
    try {
      started.get();
    } catch (const std::future_error&) {
      return;
    }
    run(rank);
  };
  try {
    for (int rank = 1; rank < ranks; ++rank) others.emplace_back(run_once_started, rank);
  } catch (const std::system_error& error) {
    throw std::runtime_error(has_memory_limit()
                                 ? out_of_memory_text()
                                 : std::string("cannot start a rank's thread: ") + error.what());
  }
  start.set_value();
  run(0);
  others.clear();
  return replies;
}

std::vector<RankReply> Runner::run_here(const Job& job) {
  return run_here(job, [&](Device& device, Communicator& world, RankReply& reply) {
    return run_on_device(job, device, world, comm_ == Comm::nccl, reply);
  });
}

Reply Runner::run(const Job& job) {
  if (job.mesh.empty()) {
    // NCCL refuses two ranks of one process on one GPU.
    const int most = processes_ != nullptr ? processes_->size()
                     : comm_ == Comm::nccl ? platform_->devices()
                                           : kMaxRanks;
    return {.ranks = {},
            .backend = platform_->name(),
            .card = platform_->card(),
            .most_ranks = std::min(most, kMaxRanks),
            .points = platform_->coverage_points()};
  }
  if (spoiled_) return failed_with(spoiled_);
  const int others = processes_ != nullptr ? rank_count(job.mesh) - 1 : 0;
  for (int rank = 1; rank <= others; ++rank) processes_->send(rank, Channel::jobs, pack(job));
  Reply reply{run_here(job)};
  for (int rank = 1; rank <= others; ++rank)
    reply.ranks.push_back(unpack<RankReply>(processes_->receive(rank, Channel::jobs)));
  if (backend_ == Backend::cuda && is_spoiled(reply)) {
    // A worker is now replaced. Where there is none, a finding must outlast the cases that follow it.
    const bool was_finding = reply.ranks[worst_rank(reply.ranks)].report.fault.kind > FaultKind::declined;
    spoiled_ = {was_finding ? FaultKind::not_run : FaultKind::broken,
                "an earlier case has left this process unable to use the GPU"};
  }
  return reply;
}

void Runner::serve() {
  for (Bytes message; !(message = processes_->receive(0, Channel::jobs)).empty();)
    processes_->send(0, Channel::jobs, pack(run_here(unpack<Job>(message)).front()));
}

}  // namespace spmdcheck::detail
