#include "spmdcheck/kernels/detail/run/runner.h"

#include <future>
#include <thread>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/kernels/detail/packing.h"
#include "spmdcheck/kernels/detail/run/modules.h"
#include "spmdcheck/kernels/detail/run/rank_run.h"

namespace spmdcheck::detail {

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
  Ledger ledger(wire, rank_count(job.mesh));
  try {
    if (!transport) transport = comm_ == Comm::nccl ? open_nccl(backend_) : staged_transport(wire);
    Fault fault;
    reply.report =
        platform_->run({wire.rank(), derive_seed(job.schedule, wire.rank()), job.most_steps, job.traces},
                       [&](Device& device) {
                         const Communicator::Links links{device, ledger, *transport, reply.traffic};
                         Communicator world(links, job.mesh, wire.rank());
                         fault = work(device, world, reply);
                       });
    if (!reply.report.fault) reply.report.fault = std::move(fault);
  } catch (const CommError& error) {
    reply.report.fault = {FaultKind::mismatch, error.what()};
  } catch (const std::exception& error) {
    reply.report.fault = {FaultKind::broken, error.what()};
  }
  ledger.finish();
  if (comm_ != Comm::nccl || !platform_->keeps_communicators()) transport.reset();
  return reply;
}

std::vector<RankReply> Runner::run_here(const Job& job, const Work& work) {
  const int ranks = processes_ != nullptr ? 1 : rank_count(job.mesh);
  transports_.resize(std::max<size_t>(transports_.size(), ranks));
  platform_->begin(ranks);
  if (processes_ != nullptr) return {run_rank(job, *processes_, transports_[0], work)};

  const std::vector<std::unique_ptr<Wire>> wires = thread_wires(ranks);
  std::vector<RankReply> replies(ranks);
  const auto run = [&](int rank) { replies[rank] = run_rank(job, *wires[rank], transports_[rank], work); };
  std::vector<std::jthread> others;
  // No rank starts until all have a thread, or it would wait for ever for one that the system refused.
  std::promise<void> start;
  const std::shared_future<void> started = start.get_future();
  for (int rank = 1; rank < ranks; ++rank) {
    others.emplace_back([&run, started, rank] {
      try {
        started.get();
      } catch (const std::future_error&) {
        return;
      }
      run(rank);
    });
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
    return {.ranks = {}, .backend = platform_->name(), .most_ranks = std::min(most, kMaxRanks)};
  }
  const int others = processes_ != nullptr ? rank_count(job.mesh) - 1 : 0;
  for (int rank = 1; rank <= others; ++rank) processes_->send(rank, Channel::jobs, pack(job));
  Reply reply{run_here(job)};
  for (int rank = 1; rank <= others; ++rank)
    reply.ranks.push_back(unpack<RankReply>(processes_->receive(rank, Channel::jobs)));
  return reply;
}

void Runner::serve() {
  for (Bytes message; !(message = processes_->receive(0, Channel::jobs)).empty();)
    processes_->send(0, Channel::jobs, pack(run_here(unpack<Job>(message)).front()));
}

}  // namespace spmdcheck::detail
