#include "spmdcheck/fuzz/targets/targets.h"
#include "spmdcheck/kernels/run/run.h"

namespace spmdcheck::detail {
namespace {

class Tracer final : public Executor {
 public:
  Tracer(std::unique_ptr<Executor> inner, std::vector<std::string>& lines)
      : inner_(std::move(inner)), lines_(lines) {}

  Reply run(const Job& job) override {
    Job traced = job;
    traced.emulation.traces = true;
    Reply reply = inner_->run(traced);
    for (const RankReply& rank : reply.ranks)
      lines_.insert(lines_.end(), rank.report.new_host_lines.begin(), rank.report.new_host_lines.end());
    return reply;
  }

 private:
  std::unique_ptr<Executor> inner_;
  std::vector<std::string>& lines_;
};

}  // namespace

KernelHarness emulator_harness(const std::string& module, Comm comm, bool is_strided,
                               std::vector<std::string>* host_lines) {
  constexpr unsigned kSeconds = 30;
  std::unique_ptr<Executor> executor =
      isolated([&] { return std::make_unique<Runner>(Backend::emulator, comm, module); }, 1, kSeconds);
  if (host_lines != nullptr) executor = std::make_unique<Tracer>(std::move(executor), *host_lines);
  return KernelHarness(std::move(executor), "", is_strided);
}

}  // namespace spmdcheck::detail
