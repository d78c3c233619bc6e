#include "spmdcheck/bench/timing/timer.h"
#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/core/support/packing.h"

namespace spmdcheck::detail {
namespace {

/// For one call on an input that is to be timed, with the copying of it.
constexpr unsigned kSecondsForACall = 300;

/// With a job that has no mesh, it asks for the Machine.
struct Request {
  Implementation implementation;
  double seconds;
};

class TimingExecutor final : public Executor {
 public:
  TimingExecutor(Backend backend, Comm comm, std::string_view module, int threads)
      : backend_(backend), comm_(comm), module_(module), own_(backend, comm, module, threads) {}

  Reply run(const Job& job) override {
    if (job.request.empty()) return own_.run(job);
    if (job.mesh.empty())
      return {.ranks = {}, .answer = pack(Machine{own_.copy_rate(), own_.instruction_set()})};
    const auto [implementation, seconds] = unpack<Request>(job.request);
    Measured measured =
        timer_for(implementation).time(job, seconds, implementation == Implementation::gather_first);
    measured.reply.answer = pack(std::pair(measured.samples, measured.scratch_bytes));
    return std::move(measured.reply);
  }

 private:
  Timer& timer_for(Implementation implementation) {
    if (implementation == Implementation::cub) {
      if (!cub_) cub_.emplace(backend_, Comm::threads, module_image("cub", bench_resources()), 0);
      return *cub_;
    }
    if (implementation == Implementation::kernel || module_ == builtin_module(backend_)) return own_;
    if (!builtin_) builtin_.emplace(backend_, comm_, builtin_module(backend_), 0);
    return *builtin_;
  }

  Backend backend_;
  Comm comm_;
  std::string_view module_;
  Timer own_;
  std::optional<Timer> builtin_;
  std::optional<Timer> cub_;
};

}  // namespace

std::unique_ptr<Executor> timing_worker(Backend backend, Comm comm, std::string_view module, int threads) {
  return isolated([&] { return std::make_unique<TimingExecutor>(backend, comm, module, threads); }, 1,
                  kSecondsForACall);
}

Machine measure_machine(Executor& worker) {
  Job job;
  job.request = pack(Request{});
  const Reply reply = worker.run(job);
  if (!reply.ranks.empty()) throw std::runtime_error(reply.ranks[0].report.fault.message);
  return unpack<Machine>(reply.answer);
}

Measured time_in(Executor& worker, Job& job, Implementation implementation, double seconds, unsigned limit) {
  job.request = pack(Request{implementation, seconds});
  job.seconds = limit;
  Measured measured{.samples = {}, .reply = worker.run(job)};
  job.request.clear();
  job.seconds = 0;
  measured.fault = measured.reply.ranks[worst_rank(measured.reply.ranks)].report.fault;
  if (!measured.fault) {
    std::tie(measured.samples, measured.scratch_bytes) =
        unpack<std::pair<Samples, int64_t>>(measured.reply.answer);
  }
  return measured;
}

}  // namespace spmdcheck::detail
