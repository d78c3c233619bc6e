#include "spmdcheck/fuzz/targets/targets.h"
#include "spmdcheck/kernels/run/run.h"

namespace spmdcheck::detail {
namespace {

class Tracer final : public Executor {
 public:
  Tracer(std::unique_ptr<Executor> inner, std::vector<TraceEvent>& trace)
      : inner_(std::move(inner)), trace_(trace) {}

  Reply run(const Job& job) override {
    Job traced = job;
    traced.traces = true;
    Reply reply = inner_->run(traced);
    for (const RankReply& rank : reply.ranks)
      trace_.insert(trace_.end(), rank.report.trace.begin(), rank.report.trace.end());
    return reply;
  }

 private:
  std::unique_ptr<Executor> inner_;
  std::vector<TraceEvent>& trace_;
};

}  // namespace

KernelHarness emulator_harness(const std::string& module, Comm comm, std::vector<TraceEvent>* trace) {
  constexpr unsigned kSeconds = 30;
  std::unique_ptr<Executor> executor =
      isolated([&] { return std::make_unique<Runner>(Backend::emulator, comm, module); }, 1, kSeconds);
  if (trace != nullptr) executor = std::make_unique<Tracer>(std::move(executor), *trace);
  return KernelHarness(std::move(executor), module, "");
}

}  // namespace spmdcheck::detail
