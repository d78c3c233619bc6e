// Running a kernel on a case.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <set>

#include "spmdcheck/core/support/resources.h"
#include "spmdcheck/kernels/backend/ptx_kernel.h"
#include "spmdcheck/kernels/comm/comm.h"
#include "spmdcheck/kernels/sharded/sharded.h"
#include "spmdcheck/kernels/source/source.h"

namespace spmdcheck::detail {

// One case as a kernel gets it, and what comes back. Both cross between processes.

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

/// In elements.
struct View {
  int64_t start;
  Shape strides;
};

struct JobTensor {
  std::string name;
  bool present = false;
  DType dtype = DType::float32;
  Shape shape = {};
  Placements placements = {};
  /// An input's bytes on each rank. In a sampled case, only the first few.
  std::vector<Bytes> pieces = {};
  /// If there are any, each of `pieces` is the storage that its view is of.
  std::vector<View> views = {};
  /// An input that the kernel may change. Its bytes come back after the outputs'.
  bool is_written = false;

  static void fields(auto& self, auto& visit) {
    visit(self.name, self.present, self.dtype, self.shape, self.placements, self.pieces, self.views,
          self.is_written);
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
  Emulation emulation;
  /// In place of a worker's usual time limit, if not 0.
  unsigned seconds = 0;
  /// Packed, for an executor that does more than run the kernel. It gives the reply an `answer`.
  Bytes request;

  static void fields(auto& self, auto& visit) {
    visit(self.kernel, self.claim, self.mesh, self.split, self.attrs, self.inputs, self.outputs,
          self.schedule, self.most_steps, self.runs, self.emulation, self.seconds, self.request);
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
  std::vector<CoveragePoint> points = {};
  Bytes answer = {};

  static void fields(auto& self, auto& visit) {
    visit(self.ranks, self.died, self.printed, self.backend, self.card, self.most_ranks, self.points,
          self.answer);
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

/// One rank's pieces of a job's tensors on its device, for as many launches as are wanted.
class RankCall {
 public:
  /// A user's kernel is given a communicator if `with_nccl`.
  RankCall(const Job& job, Device& device, Communicator& world, bool with_nccl);

  /// Null for a user's kernel.
  const BuiltinKernel* builtin() const { return builtin_; }

  /// Fresh ones, which hold poison. It must come before the first launch.
  void place_outputs();
  /// In place, so that the next launch cannot rely on what the last one wrote.
  void poison_outputs();
  /// It does not wait for the device.
  Fault launch();
  /// The same, with `run_gathered` in place of a built-in kernel's sharded form.
  Fault launch_gathered();
  Fault collect(std::vector<Bytes>& outputs) const;
  Fault check_inputs() const;

 private:
  struct Placed {
    Placed(const Job& job, const std::vector<JobTensor>& tensors, Device& device, int rank);

    std::deque<DeviceBuffer> buffers;
    std::vector<Piece> pieces;
    std::vector<Layout> layouts;
  };

  Fault launch(bool gathers_first);

  const Job& job_;
  Device& device_;
  Communicator& world_;
  const BuiltinKernel* builtin_;
  void* entry_;
  ncclComm* comm_;
  std::vector<AttrData> attrs_;
  Placed inputs_;
  std::unique_ptr<Placed> outputs_;
};

/// Runs the job's kernel, and leaves the outputs in `reply`, or returns what went wrong.
Fault run_on_device(const Job& job, Device& device, Communicator& world, bool with_nccl, RankReply& reply);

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

/// Runs jobs in `count` child processes, for as many threads at once. A process that crashes, exits or
/// takes more than `seconds` over a job gives that job a fault, and is replaced. What it prints is kept out
/// of this program's output.
///
/// Each process calls `start` for the executor that it runs jobs with. This forks, so call it while no other
/// thread is at work.
std::unique_ptr<Executor> isolated(const std::function<std::unique_ptr<Executor>()>& start, int count,
                                   unsigned seconds);

/// Runs NCCL jobs of up to two ranks on one GPU. NCCL allows that only to ranks that seem to be on different
/// hosts, so the second is a process that this forks, and they talk over loopback.
///
/// Call it in a worker that has not yet used CUDA. If the other process dies, the worker dies the same way.
std::unique_ptr<Executor> two_ranks_on_one_gpu(std::string_view module);

// The back ends, loaded when first asked for. Each function throws std::runtime_error, saying what to do, if
// the build left its back end out or the machine cannot run it.

/// Modules by their names; by their paths, the headers that kernels need and the built-in kernels' sources.
std::span<const Resource> resources();
inline std::string_view resource(std::string_view name) { return resource(name, resources()); }

/// libspmdcheck_NAME.so if the folder SPMDCHECK_MODULES has one, and otherwise the build's, or empty.
std::string_view module_image(std::string_view name, std::span<const Resource> among);

/// The image of the built-in kernels. For the emulator they are compiled, or found in the cache.
std::string_view builtin_module(Backend backend);
void require_backend(Backend backend);
/// Throws std::runtime_error if this program lacks it, or the machine lacks a library that it needs.
void load_module(std::string_view name);

std::unique_ptr<Platform> open_platform(Backend backend, std::string_view module);
std::unique_ptr<PtxKernels> open_ptx_kernels();
std::unique_ptr<Transport> open_nccl(Backend backend);
/// Once in a process.
std::unique_ptr<Wire> open_mpi();

/// Whether mpirun or the like started this process.
bool under_mpirun();

}  // namespace spmdcheck::detail
