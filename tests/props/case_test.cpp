#include "spmdcheck/props/case.h"

#include "spmdcheck/oracles/registry.h"
#include "support/helpers.h"

namespace spmdcheck {
namespace {

Operand operand(const Tensor& values, const Placements& placements, const std::vector<Tensor>& pieces = {}) {
  return {{values.shape(), values.dtype()}, placements, values, pieces};
}

Tensor floats(const std::vector<double>& values) { return {{std::ssize(values)}, DType::float64, values}; }
Tensor indices(const std::vector<double>& values) { return {{std::ssize(values)}, DType::int64, values}; }

Case sort_case(const Tensor& input, const Mesh& mesh, const Placements& in, const Placements& values,
               const Placements& order) {
  return {&op_named("sort"),
          {{"dim", 0}, {"descending", false}, {"stable", false}},
          mesh,
          Split::chunk,
          {operand(input, in)},
          {values, order},
          ""};
}

/// Adds all of `src` to one slot that holds `input`, with each rank adding its own share.
Outcome sharded_sum(const Operand& input, const std::vector<double>& src) {
  return run_case({&op_named("scatter_add"),
                   {{"dim", 0}},
                   {2},
                   Split::chunk,
                   {input, operand(indices(std::vector<double>(src.size())), {shard(0)}),
                    operand(floats(src), {shard(0)})},
                   {{partial()}},
                   ""});
}

TEST(Case, TellsTheKindsOfFailureApart) {
  const Placements s = {shard(0)};
  EXPECT_EQ(run_case(sort_case(floats({2, 1}), {2}, {kR}, {kR}, {kR})).status, Status::passed);
  EXPECT_EQ(run_case(sort_case(floats({2, 1}), {2}, s, s, s)).message, "values[0] is 2 and should be 1");
  EXPECT_EQ(run_case(sort_case(floats({2, 1}), {2}, {kR}, s, s)).message,
            "values on rank 0 has shape [2] and should have [1]");
  EXPECT_EQ(run_case(sort_case(floats({2, 1}), {2}, {kR}, {shard(1)}, {kR})).message,
            "values has shape [2], with no dim 1 to shard");
  const Outcome error = run_case({&op_named("gather"),
                                  {{"dim", 0}},
                                  {2},
                                  Split::chunk,
                                  {operand(floats({1, 2}), s), operand(indices({0, 1}), s)},
                                  {s},
                                  ""});
  EXPECT_EQ(error.status, Status::rank_error);
  EXPECT_EQ(error.rank, 1);
}

TEST(Case, ChecksEveryReplica) {
  Case c = sort_case(floats({1}), {2, 2}, {kR, partial(Reduction::max)}, {kR, kR}, {kR, kR});
  c.inputs[0].value().pieces = {floats({1}), floats({1}), floats({1}), floats({0})};
  EXPECT_EQ(run_case(c).message, "values[0] is 0 on rank 3 but 1 on rank 2, and they should be replicas");
}

TEST(Case, OpsThatCopyAreComparedExactly) {
  const Placements s = {shard(0)};
  EXPECT_EQ(run_case(sort_case(floats({1e15 + 1, 1e15}), {2}, s, s, s)).message,
            "values[0] is 1000000000000001 and should be 1000000000000000");
}

TEST(Case, RoundingIsNoAlarmEvenAfterCancellation) {
  const Operand zero = operand(floats({0}), {partial()}, {floats({0}), floats({0})});
  EXPECT_EQ(sharded_sum(zero, {0.1, 0.2, 0.3, -0.6}).status, Status::passed);
  EXPECT_EQ(sharded_sum(zero, {1, 1e17, -1e17, 1}).status, Status::passed);
  EXPECT_EQ(
      sharded_sum(operand(floats({0}), {partial()}, {floats({1e9}), floats({-1e9})}), {0.1, 0.2}).status,
      Status::passed);
}

TEST(Case, ASmallFaultIsStillAFault) {
  // A replicated input is counted twice.
  EXPECT_EQ(sharded_sum(operand(floats({1e-10}), {kR}), {0.1, 0.2}).status, Status::wrong_values);
  EXPECT_EQ(sharded_sum(operand(floats({1e-200}), {kR}), {1e-200, 1e-200}).status, Status::wrong_values);
  EXPECT_EQ(sharded_sum(operand(floats({1}), {kR}), {1e9, -1e9}).status, Status::wrong_values);
}

TEST(Case, IsShownRankByRank) {
  EXPECT_EQ(explain(sort_case(floats({2, 1, 0}), {2}, {shard(0)}, {shard(0)}, {kR})),
            "  mesh [2], dim = 0, descending = False, stable = False\n"
            "                  whole     rank 0   rank 1\n"
            "  input    S(0)   [2 1 0]   [2 1]    [0]\n"
            "  values   S(0)   [1 2 0]   [1 2]    [0]\n"
            "  expected        [0 1 2]\n"
            "  indices  R      -         [1 0]    [0]\n"
            "  expected        [2 1 0]\n");
}

TEST(Case, MustBeWellFormedAndFixed) {
  Case c = sort_case(floats({1}), {2}, {partial()}, {kR}, {kR});
  EXPECT_THROW(run_case(c), std::invalid_argument);
  EXPECT_TRUE(is_fixed(with_values(c, 0)));
  c.outputs.pop_back();
  EXPECT_THROW(with_values(c, 0), std::invalid_argument);
}

}  // namespace
}  // namespace spmdcheck
