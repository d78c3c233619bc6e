#include "spmdcheck/bench/timing/timer.h"
#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/bench/timing/workloads.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/source/source.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"
#include "support/helpers.h"

namespace spmdcheck::detail {
namespace {

Timing timing_with(std::vector<double> samples) {
  return {.name = "w/base",
          .workload = "w",
          .op = "sort",
          .implementation = kBuiltIn,
          .variant = "base",
          .samples = std::move(samples)};
}

TEST(Comparison, TellsAChangeFromNoise) {
  const Timing before = timing_with({1.00, 1.01, 1.02, 1.03, 1.04});
  const auto change = [&](std::vector<double> samples) {
    return change_between(before, timing_with(std::move(samples)));
  };
  EXPECT_EQ(change({1.05, 1.06, 1.07, 1.08, 5}), Change::same);
  EXPECT_EQ(change({1.20, 1.21, 1.22, 1.23, 1.24}), Change::slower);
  EXPECT_EQ(change({2, 3, 4, 6, 9}), Change::slower);
  EXPECT_EQ(change({0.80, 0.81, 0.82, 0.83, 2}), Change::faster);
  EXPECT_EQ(change({1.01, 1.5, 1.6, 1.7, 1.8}), Change::too_noisy);
  EXPECT_EQ(change({0.5, 0.7, 1.02, 1.4, 2}), Change::too_noisy);
  EXPECT_EQ(change({2, 2, 2}), Change::too_noisy);
}

TEST(Comparison, BlamesTheMachineIfItsCopyRateFellAsFar) {
  BenchRun before;
  before.copy_rate = 10;
  before.timings = {timing_with({1, 1, 1, 1, 1})};
  BenchRun now = before;
  now.timings = {timing_with({1.3, 1.3, 1.3, 1.3, 1.3})};
  EXPECT_EQ(compare_runs(before, now).at(0).change, Change::slower);
  now.copy_rate = 8;
  EXPECT_EQ(compare_runs(before, now).at(0).change, Change::too_noisy);
  now.timings[0].call = "another";
  EXPECT_TRUE(compare_runs(before, now).empty());
}

Workload named(const std::string& name) {
  const std::vector<Workload> all = load_workloads("", false);
  return *std::find_if(all.begin(), all.end(), [&](const Workload& each) { return each.name == name; });
}

Workload at_scale(const std::string& name, double factor) {
  return scaled(named(name), factor).value_or(Workload{});
}

TEST(Workloads, ScaleTheFirstDimAndThenTheNext) {
  EXPECT_EQ(call_text(at_scale("scatter_add/hot", 5)),
            "scatter_add(float32 [327680], half_on_one_slot [41943040], float32 [41943040], dim=0)");
  EXPECT_EQ(at_scale("topk/vocab", 0.001).shapes[0], (Shape{1, 8208}));
  EXPECT_EQ(at_scale("topk/vocab", 1e-6).attrs.get<int64_t>("k"), 8);
  EXPECT_EQ(call_text(at_scale("instance_norm/image", 1.0 / 32)),
            "instance_norm(float32 [1, 64, 32, 128], float32 [64], float32 [64], eps=1e-05)");
  EXPECT_FALSE(scaled(named("sort/long"), 17));
}

Tensor input_of(const Workload& workload, int input) {
  return case_of(workload, 1).inputs[input].value_or(Operand{}).values.value_or(Tensor({}, DType::int64));
}

TEST(Workloads, HaveTheInputsThatTheyName) {
  const Tensor hot = input_of(at_scale("scatter_add/hot", 0.01), 1);
  const std::span<const int64_t> slots = hot.values<int64_t>();
  EXPECT_NEAR(static_cast<double>(std::count(slots.begin(), slots.end(), 0)) / slots.size(), 0.5, 0.01);
  EXPECT_EQ(*std::max_element(slots.begin(), slots.end()), 654);

  const Tensor rows = input_of(at_scale("gather/rows", 0.01), 1);
  for (int64_t i = 0; i < rows.numel(); ++i) ASSERT_EQ(rows.get(i), rows.get(i - i % 512));
  EXPECT_NE(rows.get(0), rows.get(512));

  const Tensor keys = input_of(at_scale("sort/long", 0.02), 0);
  std::array<double, 5> moments{};
  for (const double key : keys.values<double>()) {
    ASSERT_EQ(key, static_cast<float>(key));
    for (int power = 1; power < 5; ++power)
      moments[power] += std::pow(key, power) / static_cast<double>(keys.numel());
  }
  for (int power = 1; power < 5; ++power)
    EXPECT_NEAR(moments[power], (std::array{0, 0, 1, 0, 3}[power]), 0.1);
}

std::string variants_for(const BenchRequest& request, const std::string& workload) {
  const Rule rule = rule_of(request.kernels);
  std::vector<std::string> names;
  for (const Variant& variant : variants_of(named(workload), request, &rule, Split::chunk))
    names.push_back(variant.name);
  return join(names);
}

TEST(Variants, KeepToAUsersGuardAndRule) {
  BenchRequest request{.kernels = {.source = "a.cu", .op = "topk", .guard = "input.shape[0] >= 3000"},
                       .sweeps = {Sweep::size, Sweep::ranks}};
  EXPECT_EQ(variants_for(request, "topk/experts"), "base, size:0.1");
  EXPECT_EQ(variants_for(request, "topk/vocab"), "");
  request.kernels.rule = "topk(S(dim)) -> R, R";
  EXPECT_EQ(variants_for(request, "topk/experts"), "base, ranks:2, ranks:4, size:0.1");
}

// The emulator stands in for a GPU, so this shows what is run and nothing about its speed.
TEST(Timer, RunsAUsersShardedKernelOnEveryRank) {
  if (bench_resource("stopwatch").empty() || resource("emulator").empty())
    GTEST_SKIP() << "they were not built";
  const BenchRequest request{.kernels = {.source = "a.cu", .rule = "topk(S(dim)) -> R, R"}, .ranks = {3}};
  const Rule rule = rule_of(request.kernels);
  const Workload workload = read_workloads(
      "w", R"([{"name": "w", "op": "topk", "attrs": {"k": 2}, "shapes": [[2, 20]]}])", true)[0];
  Case c = case_of(workload, 0);
  variants_of(workload, request, &rule, Split::chunk).at(1).place(c, Split::chunk);
  const Outputs dense = dense_outputs(c);
  Job job = job_of(c, dense);
  job.most_steps = INT64_MAX;
  const CompiledKernel kernel =
      compile_kernel(TEST_DATA "../../examples/kernels/sharded_topk.cu", Backend::emulator);
  const Measured measured = Timer(Backend::emulator, Comm::nccl, kernel.module, 0).time(job, 0.001);
  ASSERT_EQ(measured.fault.message, "");
  EXPECT_GE(measured.samples.seconds.size(), 5);
  EXPECT_EQ(accept_outputs(c, dense, outputs_of(job, measured.reply)).message, "");
}

}  // namespace
}  // namespace spmdcheck::detail
