#include "spmdcheck/fuzz/detail/traced_rig.h"

#include "spmdcheck/kernels/detail/run/runner.h"
#include "spmdcheck/kernels/detail/run/workers.h"

namespace spmdcheck::detail {
namespace {

class Tracer final : public Executor {
 public:
  Tracer(std::unique_ptr<Executor> inner, std::vector<Footstep>& trace)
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
  std::vector<Footstep>& trace_;
};

}  // namespace

Rig emulator_rig(const std::string& module, Comm comm, std::vector<Footstep>* trace) {
  constexpr unsigned kSeconds = 30;
  std::unique_ptr<Executor> executor =
      isolated([&] { return std::make_unique<Runner>(Backend::emulator, comm, module); }, 1, kSeconds);
  if (trace != nullptr) executor = std::make_unique<Tracer>(std::move(executor), *trace);
  return Rig(std::move(executor), module, "");
}

}  // namespace spmdcheck::detail
