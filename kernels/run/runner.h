#pragma once

#include <set>

#include "spmdcheck/kernels/run/job.h"

namespace spmdcheck::detail {

/// Runs a job's ranks: as threads of this process, or each in a process of its own.
class Runner final : public Executor {
 public:
  /// What a rank does with its device.
  using Work = std::function<Fault(Device&, Communicator&, RankReply&)>;

  /// With `processes`, rank 0 of them calls `run`, and the others call `serve`.
  Runner(Backend backend, Comm comm, std::string_view module, Wire* processes = nullptr);
  ~Runner() override;

  Reply run(const Job& job) override;
  void describe_crash(std::span<void* const> frames, std::span<char> text) override {
    platform_->describe_crash(frames, text);
  }

  /// Runs this process's rank of each job, until rank 0's Runner is gone.
  void serve();

  /// Runs any work on the job's mesh. With `processes`, each of them that is in the mesh must call this, and
  /// gets its own rank's reply.
  std::vector<RankReply> run_here(const Job& job, const Work& work);

 private:
  std::vector<RankReply> run_here(const Job& job);
  std::vector<RankReply> run_on_threads(const Job& job, const Work& work);
  bool uses_real_nccl() const { return backend_ == Backend::cuda && comm_ == Comm::nccl; }
  RankReply run_rank(const Job& job, Wire& wire, std::unique_ptr<Transport>& transport, const Work& work);

  Backend backend_;
  Comm comm_;
  Wire* processes_;
  std::unique_ptr<Platform> platform_;
  std::vector<std::unique_ptr<Transport>> transports_;
  /// The numbers of ranks that have had a job.
  std::set<int> greeted_;
  /// What every later job gets.
  Fault spoiled_;
};

}  // namespace spmdcheck::detail
