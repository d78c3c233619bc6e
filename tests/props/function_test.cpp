// Callables checked against oracles, which also shows what the comparison of kernels accepts.
#include <csignal>

#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/kernels.h"
#include "support/helpers.h"

namespace spmdcheck {
namespace {

using Edit = std::function<void(const OpCall&, Outputs&)>;

/// The oracle, with its result edited.
Result check_edited(const std::string& op, const Edit& edit, const std::string& guard = "", int jobs = 0) {
  const auto function = [&](const OpCall& call) {
    Outputs result = run_op(op_named(op), call);
    edit(call, result);
    return result;
  };
  return check_function(op, function, guard, {.cases = 200, .jobs = jobs});
}

testing::AssertionResult holds(const Result& result) {
  return result.verdict == Verdict::holds ? testing::AssertionSuccess()
                                          : testing::AssertionFailure() << to_string(result);
}

void swap_elements(Outputs& outputs, int64_t a, int64_t b) {
  for (Tensor& output : outputs) {
    const Tensor before = output;
    output.copy(a, before, b);
    output.copy(b, before, a);
  }
}

void swap_first_tie(const OpCall& /*call*/, Outputs& outputs) {
  for (int64_t i = 1; i < outputs[0].numel(); ++i) {
    if (outputs[0].get(i - 1) == outputs[0].get(i)) return swap_elements(outputs, i - 1, i);
  }
}

TEST(Function, EveryOracleAgreesWithItselfOnceRounded) {
  for (const char* op :
       {"gather", "gather_backward", "scatter_add", "scatter_reduce", "topk", "topk_backward", "sort",
        "argsort", "sort_backward", "instance_norm", "instance_norm_backward"}) {
    EXPECT_TRUE(holds(check_edited(op, [](const OpCall&, Outputs&) {})));
  }
}

TEST(Function, TiesAreFreeUnlessStable) {
  EXPECT_TRUE(holds(
      check_edited("sort", swap_first_tie, "input.ndim == 1 and not stable and input.dtype != 'int64'")));
  EXPECT_TRUE(
      has(to_string(check_edited("sort", swap_first_tie, "input.ndim == 1 and input.dtype != 'int64'")),
          "a stable sort keeps"));
}

TEST(Function, AnOpOfOnesOwnStatesItsTieRule) {
  Op op = op_named("sort");
  op.name = "unstable_sort";
  op.ties = [](const Attrs& /*attrs*/) { return TieRule{}; };
  register_op(op);
  op.name = "exact_sort";
  op.ties = nullptr;
  register_op(op);
  const std::string guard = "input.ndim == 1 and input.dtype == 'float32'";
  EXPECT_TRUE(holds(check_edited("unstable_sort", swap_first_tie, guard)));
  const Result exact = check_edited("exact_sort", swap_first_tie, guard + " and finite(input)");
  EXPECT_EQ(exact.verdict, Verdict::refuted);
}

TEST(Function, OrderIsFreeUnlessSorted) {
  const Edit swap_ends = [](const OpCall& /*call*/, Outputs& outputs) {
    swap_elements(outputs, 0, outputs[0].numel() - 1);
  };
  EXPECT_TRUE(holds(check_edited("topk", swap_ends, "input.ndim == 1 and k > 0 and not sorted")));
  EXPECT_EQ(check_edited("topk", swap_ends, "input.ndim == 1 and k > 0").verdict, Verdict::refuted);
}

TEST(Function, ATieIsNoExcuseForARepeatedIndex) {
  const Edit repeat = [](const OpCall& /*call*/, Outputs& outputs) {
    if (outputs[0].get(0) == outputs[0].get(1)) outputs[1].set(1, outputs[1].get(0));
  };
  EXPECT_TRUE(
      has(to_string(check_edited("topk", repeat, "input.ndim == 1 and k > 1 and input.dtype == 'float32'")),
          "its lane has already"));
}

TEST(Function, ToleranceFollowsTheDtype) {
  const Edit drift = [](const OpCall& /*call*/, Outputs& outputs) {
    for (double& value : outputs[0].values<double>()) value *= 1 + 1e-4;
  };
  EXPECT_TRUE(holds(check_edited("instance_norm", drift, "input.dtype == 'bfloat16'")));
  EXPECT_EQ(check_edited("instance_norm", drift, "input.dtype == 'float32'").verdict, Verdict::refuted);
  EXPECT_EQ(check_edited("instance_norm_backward", drift, "input.dtype == 'float32'").verdict,
            Verdict::refuted);
  EXPECT_EQ(check_edited("scatter_add", drift, "input.dtype == 'float32'").verdict, Verdict::refuted);
}

TEST(Function, AnOpOfTheUsersGetsAMeasuredTolerance) {
  register_op(
      {.name = "function_test_total",
       .inputs = {{"input"}},
       .run =
           [](const OpCall& call) {
             Tensor total({}, call.input(0).dtype());
             for (const double value : call.input(0).values<double>()) total.set(0, total.get(0) + value);
             return outputs(total);
           },
       .draw = [](Choices& choices) { return Sketch{{TensorType{choices.shape(), DType::float32}}}; }});
  const auto summed_in = [](DType dtype) {
    return check_edited("function_test_total", [=](const OpCall& call, Outputs& outputs) {
      double total = 0;
      for (const double value : call.input(0).values<double>()) total = round_to(dtype, total + value);
      outputs[0].set(0, total);
    });
  };
  EXPECT_TRUE(holds(summed_in(DType::float32)));
  EXPECT_EQ(summed_in(DType::bfloat16).verdict, Verdict::refuted);
}

TEST(Function, ACrashIsAFindingAndIsShrunk) {
  const std::vector<std::pair<void (*)(), std::string>> deaths = {
      {[] { std::raise(SIGSEGV); }, "Segmentation fault"},
      {[] { std::exit(0); }, "ends the program"},
      {[] { throw std::runtime_error("no room"); }, "no room"}};
  for (const auto& death : deaths) {
    const Result result = check_edited(
        "argsort",
        [&](const OpCall& call, Outputs& /*outputs*/) {
          if (call.input(0).numel() >= 5) death.first();
        },
        "input.ndim == 1");
    ASSERT_TRUE(result.counterexample);
    EXPECT_EQ(result.counterexample->outcome.status, Status::crash);
    EXPECT_TRUE(has(result.counterexample->outcome.message, death.second));
    EXPECT_EQ(result.counterexample->shrunk.inputs[0]->type.shape, Shape{5});
  }
}

TEST(Function, AWrongShapeIsNamed) {
  const Edit flatten = [](const OpCall& /*call*/, Outputs& outputs) {
    outputs[0] = Tensor({outputs[0].numel()}, DType::int64);
  };
  EXPECT_TRUE(has(to_string(check_edited("argsort", flatten, "input.ndim == 2")),
                  "indices is int64 [1] and should be int64 [1, 1]"));
}

TEST(Function, ResultsDoNotDependOnThreads) {
  const Edit late = [](const OpCall& /*call*/, Outputs& outputs) {
    if (outputs[0].numel() % 97 == 65) outputs[0].set(64, 0);
  };
  const Result alone = check_edited("argsort", late, "", 1);
  EXPECT_EQ(alone.verdict, Verdict::refuted);
  EXPECT_EQ(to_string(alone), to_string(check_edited("argsort", late, "", 3)));
}

TEST(Function, BadArgumentsThrow) {
  EXPECT_TRUE(has(message_of<InputError>([] { check_function("gater", {}); }), "did you mean 'gather'"));
  EXPECT_TRUE(has(message_of<InputError>([] { check_function("gather", {}, "inpt.ndim"); }), "inpt"));
  EXPECT_TRUE(
      has(message_of<InputError>([] { check_source("absent.cu", "gather"); }), "absent.cu: cannot read"));
}

TEST(Source, IsCheckedFromTheLibraryToo) {
  EXPECT_TRUE(holds(check_source(TEST_DATA "kernels/gather.cu", "gather", "input.ndim == 1", {.cases = 64})));
}

}  // namespace
}  // namespace spmdcheck
