// One case as a kernel gets it, and what comes back. Both cross between processes.
#pragma once

#include <algorithm>

#include "spmdcheck/kernels/comm/communicator.h"

namespace spmdcheck::detail {

enum class Backend : uint8_t { emulator, cpu, cuda };
enum class Comm : uint8_t { threads, mpi, nccl };

inline constexpr std::array kBackends = {Backend::emulator, Backend::cpu, Backend::cuda};
inline constexpr std::array kComms = {Comm::threads, Comm::mpi, Comm::nccl};

constexpr std::string_view name_of(Backend backend) {
  return backend == Backend::emulator ? "emulator" : backend == Backend::cpu ? "cpu" : "cuda";
}
constexpr std::string_view name_of(Comm comm) {
  return comm == Comm::threads ? "threads" : comm == Comm::mpi ? "mpi" : "nccl";
}

struct JobTensor {
  std::string name;
  bool present = false;
  DType dtype = DType::float32;
  Shape shape = {};
  Placements placements = {};
  /// An input's bytes on each rank.
  std::vector<Bytes> pieces = {};

  static void fields(auto& self, auto& visit) {
    visit(self.name, self.present, self.dtype, self.shape, self.placements, self.pieces);
  }
};

/// Of the whole.
inline int64_t bytes_of(const JobTensor& tensor) {
  return tensor.present ? numel(tensor.shape) * width_of(tensor.dtype) : 0;
}

struct JobAttr {
  std::string name;
  bool is_text = false;
  std::string text = {};
  bool is_real = false;
  double real = 0;
  int64_t integer = 0;

  static void fields(auto& self, auto& visit) {
    visit(self.name, self.is_text, self.text, self.is_real, self.real, self.integer);
  }
};

struct Job {
  /// A built-in kernel's name; empty for a user's code.
  std::string kernel;
  /// The case without its values, as JSON, for code that takes the oracle's arguments.
  std::string claim;
  /// With no axes, the job only asks what the back end is.
  Mesh mesh;
  Split split = Split::chunk;
  std::vector<JobAttr> attrs;
  std::vector<JobTensor> inputs;
  std::vector<JobTensor> outputs;
  uint64_t schedule = 0;
  /// For each rank.
  int64_t most_steps = 0;
  /// A second run shows what the first left behind, and whether a kernel is deterministic.
  int runs = 1;
  bool traces = false;
  /// In place of a worker's usual time limit, if not 0.
  unsigned seconds = 0;
  /// Packed, for an executor that does more than run the kernel. It gives the reply an `answer`.
  Bytes request;

  static void fields(auto& self, auto& visit) {
    visit(self.kernel, self.claim, self.mesh, self.split, self.attrs, self.inputs, self.outputs,
          self.schedule, self.most_steps, self.runs, self.traces, self.seconds, self.request);
  }
};

/// Of its largest tensor.
inline int64_t elements_of(const Job& job) {
  int64_t most = 0;
  for (const std::vector<JobTensor>* tensors : {&job.inputs, &job.outputs}) {
    for (const JobTensor& tensor : *tensors) most = std::max(most, tensor.present ? numel(tensor.shape) : 0);
  }
  return most;
}

struct RankReply {
  RankReport report;
  /// Of the last run.
  std::vector<Bytes> outputs;
  std::vector<Traffic> traffic;

  static void fields(auto& self, auto& visit) { visit(self.report, self.outputs, self.traffic); }
};

struct Reply {
  /// One for each rank; or just one, if the process died.
  std::vector<RankReply> ranks;
  bool died = false;
  /// The end of what it printed.
  std::string printed = {};
  /// The answer to a job with no mesh.
  std::string backend = {};
  std::string card = {};
  int most_ranks = 0;
  Bytes answer = {};

  static void fields(auto& self, auto& visit) {
    visit(self.ranks, self.died, self.printed, self.backend, self.card, self.most_ranks, self.answer);
  }
};

inline bool is_spoiled(const Reply& reply) {
  return std::ranges::any_of(reply.ranks, [](const RankReply& rank) { return rank.report.spoiled; });
}

/// The rank whose fault is the cause of the others'.
inline size_t worst_rank(const std::vector<RankReply>& ranks) {
  const auto kind = [](const RankReply& rank) { return rank.report.fault.kind; };
  return std::ranges::min_element(ranks, {}, kind) - ranks.begin();
}

inline Reply failed_with(Fault fault) {
  Reply reply{std::vector<RankReply>(1)};
  reply.ranks[0].report.fault = std::move(fault);
  return reply;
}

/// Runs jobs, here or in other processes.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  virtual Reply run(const Job& job) = 0;
  /// As Platform's.
  virtual void describe_crash(std::span<void* const> /*frames*/, std::span<char> /*text*/) {}
};

}  // namespace spmdcheck::detail
