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

TEST(Registry, SuggestsTheNearestName) {
  EXPECT_EQ(message_of<InputError>([] { op_named("gahter"); }),
            "unknown op 'gahter'; did you mean 'gather'?");
}

TEST(Registry, RefusesMalformedOps) {
  EXPECT_TRUE(has(refusal([](Op& op) { op.name = "gather"; }), "already an op"));
  EXPECT_TRUE(has(refusal([](Op& op) { op.name = "../x"; }), "its name must be"));
  EXPECT_TRUE(has(refusal([](Op& op) { op.draw = nullptr; }), "needs both"));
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
