#include "spmdcheck/oracles/registry.h"

#include "support/helpers.h"

namespace spmdcheck {
namespace {

template <class F>
std::string refusal(const F& edit) {
  Op op = op_named("gather");
  op.name = "mine";
  edit(op);
  return message_of<InputError>([&] { register_op(op); });
}

TEST(Registry, ShowsSignatures) {
  EXPECT_EQ(signature(op_named("topk")),
            "topk(input; k, dim=-1, largest=True, sorted=True) -> values, indices");
  EXPECT_EQ(signature(op_named("instance_norm")),
            "instance_norm(input, weight?, bias?; eps=1e-05) -> out, mean, rstd");
}

TEST(Registry, HasAnEntryForEachLengthOfAList) {
  const Op& three = op_with_inputs(op_named("cat"), 3);
  EXPECT_EQ(signature(three), "cat(input, other, other2, ...; dim=0) -> output");
  EXPECT_EQ(&three, &op_with_inputs(op_named("cat"), 3));
  EXPECT_EQ(&op_with_inputs(op_named("gather"), 3), &op_named("gather"));
}

TEST(Registry, TypesNeedNoValuesAndNoMemory) {
  const TensorType left{{1 << 20, 8192}, DType::bfloat16};
  const TensorType right{{8192, 28672}, DType::bfloat16};
  const Op& mm = op_named("mm");
  EXPECT_EQ(mm.types({std::array{&left, &right}, {}}), (OutputTypes{{{1 << 20, 28672}, DType::bfloat16}}));
  EXPECT_THROW(mm.types({std::array{&right, &left}, {}}), OpError);
}

TEST(Registry, SuggestsTheNearestName) {
  EXPECT_EQ(message_of<InputError>([] { op_named("gahter"); }),
            "unknown op 'gahter'; did you mean 'gather'?");
}

TEST(Registry, RefusesMalformedOps) {
  EXPECT_TRUE(has(refusal([](Op& op) { op.name = "gather"; }), "already an op"));
  EXPECT_TRUE(has(refusal([](Op& op) { op.name = "../x"; }), "its name must be"));
  EXPECT_TRUE(has(refusal([](Op& op) { op.draw = nullptr; }), "needs `draw`"));
  EXPECT_TRUE(has(refusal([](Op& op) { op.types = nullptr; }), "either `run` or both"));
  EXPECT_TRUE(has(refusal([](Op& op) { op.inputs[1].into = "nothing"; }), "must name a required input"));
  EXPECT_TRUE(has(refusal([](Op& op) { op.attrs[0].name = "ranks"; }), "reserved"));
  EXPECT_TRUE(has(refusal([](Op& op) { op.attrs[0].fallback = 0.5; }), "must be an integer"));
  EXPECT_EQ(find_op("mine"), nullptr);
}

TEST(Registry, AStaleRegistrationIsReportedAtTheNextLookUp) {
  const OpRegistration stale(op_named("gather"), OpRegistration::kAbi + 1);
  EXPECT_TRUE(has(message_of<InputError>([] { find_op("gather"); }), "rebuild"));
}

}  // namespace
}  // namespace spmdcheck
