#include "spmdcheck/props/kernels.h"

#include <fmt/core.h>

#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/search/search.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck {
namespace {

using namespace detail;
using Function = std::function<Outputs(const OpCall&)>;

constexpr int64_t kCases = 2000;
constexpr unsigned kSecondsEach = 10;
/// Its steps cannot be counted, so even a function that takes quadratic time must be quick at this size.
constexpr int64_t kMostFootprint = 30'000;

class FunctionExecutor final : public Executor {
 public:
  explicit FunctionExecutor(const Function& function) : function_(function) {}

  Reply run(const Job& job) override {
    if (job.mesh.empty()) return {.ranks = {}, .backend = "host", .most_ranks = 1};
    std::vector<Tensor> tensors;
    tensors.reserve(job.inputs.size());
    std::vector<const Tensor*> inputs;
    inputs.reserve(job.inputs.size());
    for (const JobTensor& input : job.inputs)
      inputs.push_back(
          input.present ? &tensors.emplace_back(decode(input.pieces[0], input.shape, input.dtype)) : nullptr);
    const Attrs attrs = parse_claim(job.claim).attrs;
    Outputs outputs;
    try {
      for (int run = 0; run < job.runs; ++run) outputs = function_({inputs, attrs});
    } catch (const std::exception& error) {
      return failed_with({FaultKind::crash, std::string("it throws an exception: ") + error.what()});
    }
    return reply_with(job, outputs);
  }

 private:
  static Reply reply_with(const Job& job, const Outputs& outputs) {
    if (outputs.size() != job.outputs.size()) {
      return failed_with({FaultKind::wrong_shape, fmt::format("it returns {} outputs, and should return {}",
                                                              outputs.size(), job.outputs.size())});
    }
    Reply reply{std::vector<RankReply>(1)};
    for (size_t o = 0; o < outputs.size(); ++o) {
      const JobTensor& wanted = job.outputs[o];
      if (outputs[o].shape() != wanted.shape || outputs[o].dtype() != wanted.dtype) {
        return failed_with(
            {FaultKind::wrong_shape,
             fmt::format("{} is {} {} and should be {} {}", wanted.name, name_of(outputs[o].dtype()),
                         to_string(outputs[o].shape()), name_of(wanted.dtype), to_string(wanted.shape))});
      }
      reply.ranks[0].outputs.push_back(encode(outputs[o]));
    }
    return reply;
  }

  const Function& function_;
};

}  // namespace

Result check_function(std::string_view op, const Function& function, std::string_view guard,
                      const Options& options) {
  const Rule rule = with_unnamed_defaults(whole_rule(op_named(op), guard));
  const int threads = thread_count(options.jobs);
  const KernelHarness harness(
      isolated([&] { return std::make_unique<FunctionExecutor>(function); }, threads, kSecondsEach), "");
  const KernelSubject subject{.kernel = "",
                              .space = {{&rule}, options.split, /*most_ranks=*/1},
                              .cases = kCases,
                              .steps = 16 * KernelHarness::kMostSteps,
                              .most_footprint = kMostFootprint};
  TimeBudget budget(options, 1);
  Result result = judge_kernel(harness, subject, options, threads, budget);
  result.file = "function";
  result.line = 1;
  save_counterexample(result, options.save_in);
  return result;
}

Result check_source(const std::string& path, std::string_view op_or_rule, std::string_view guard,
                    const Options& options) {
  if (path.empty()) throw InputError("check_source needs the path of a CUDA file");
  KernelRequest request{.source = path, .guard = std::string(guard)};
  (op_or_rule.find('(') == std::string_view::npos ? request.op : request.rule) = op_or_rule;
  return verify_kernels(request, options).value_or(std::vector<Result>(1)).front();
}

}  // namespace spmdcheck
