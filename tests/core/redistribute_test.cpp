#include "spmdcheck/core/redistribute.h"

#include "spmdcheck/core/distribute.h"
#include "support/properties.h"

namespace spmdcheck {
namespace {

/// Only the terms of a Partial may differ from a fresh split. An average taken in another order may round.
bool holds(const std::vector<Tensor>& pieces, const Layout& layout, const Tensor& whole) {
  const auto same = [](const Tensor& a, const Tensor& b) { return same_values(a, b, 1e-9); };
  if (has_partial(layout.placements)) return same(assemble(pieces, layout), whole);
  const std::vector<Tensor> wanted = split(whole, layout);
  return std::equal(pieces.begin(), pieces.end(), wanted.begin(), wanted.end(), same);
}

std::string moves(const Shape& shape, const Layout& from, const Placements& to) {
  std::string text;
  for (const Collective& step :
       redistribute(split(counting(shape, DType::float32), from), from, to).collectives) {
    text += std::string(name_of(step.kind)) + "(" + std::to_string(step.axis) + ", " +
            std::to_string(step.bytes) + ")";
  }
  return text;
}

RC_GTEST_PROP(Redistribute, KeepsTheTensor, ()) {
  const Tensor whole = *gen::tensors();
  const Layout from = any_layout(whole);
  const Layout to{from.mesh, *gen::placements({whole.shape(), whole.dtype()}, from.mesh), from.split};
  RC_PRE(!split_problem(whole.shape(), to));
  RC_ASSERT(holds(redistribute(split(whole, from, *gen::seeds()), from, to.placements).pieces, to, whole));
}

TEST(Redistribute, KeepsTheTensorBetweenEveryPairOnTwoAxes) {
  std::vector<Placement> options = {kR, shard(0), shard(1)};
  for (Reduction reduction : kReductions) options.push_back(partial(reduction));
  const Tensor whole = counting({5, 2});
  for (int code = 0; code < 8 * 8 * 8 * 8; ++code) {
    const Layout from{{2, 3}, {options[code % 8], options[code / 8 % 8]}};
    const Layout to{{2, 3}, {options[code / 64 % 8], options[code / 512]}};
    const Redistribution moved = redistribute(split(whole, from, code), from, to.placements);
    ASSERT_TRUE(holds(moved.pieces, to, whole))
        << to_string(from.placements) << " to " << to_string(to.placements);
    // Every replica must be right too, and going on to R reads them all.
    ASSERT_TRUE(holds(redistribute(moved.pieces, to, {kR, kR}).pieces, {to.mesh, {kR, kR}}, whole));
  }
}

TEST(Redistribute, KeepsTheTensorBetweenStridesTurnsAndNorms) {
  const std::vector<Placement> options = {kR,
                                          shard(0),
                                          shard(0).with_turn(1),
                                          Placement::strided(0, 2),
                                          Placement::strided(0, 3).with_turn(2),
                                          Placement::norm(3)};
  const Tensor whole = counting({13});
  const auto layout_of = [&](int code) {
    return Layout{{2, 3, 2}, {options[code % 6], options[code / 6 % 6], options[code / 36 % 6]}};
  };
  for (int code = 0; code < 216 * 216; code += 5) {
    const Layout from = layout_of(code);
    const Layout to = layout_of(code / 216);
    ASSERT_TRUE(holds(redistribute(split(whole, from, code), from, to.placements).pieces, to, whole))
        << to_string(from.placements) << " to " << to_string(to.placements);
  }
}

TEST(Redistribute, CountsCollectivesAndBytes) {
  // Each rank keeps two of its four elements.
  EXPECT_EQ(moves({8}, {{2}, {Placement::strided(0, 2)}}, {shard(0)}), "all_to_all(0, 16)");
  // 128 bytes in all.
  EXPECT_EQ(moves({8, 4}, {{4}, {shard(0)}}, {kR}), "all_gather(0, 384)");
  EXPECT_EQ(moves({8, 4}, {{4}, {shard(0)}}, {shard(1)}), "all_to_all(0, 96)");
  EXPECT_EQ(moves({8, 4}, {{4}, {partial()}}, {shard(1)}), "reduce_scatter(0, 384)");
  EXPECT_EQ(moves({8, 4}, {{4}, {partial()}}, {kR}), "all_reduce(0, 768)");
  EXPECT_EQ(moves({8, 4}, {{2, 2}, {shard(0), shard(1)}}, {kR, shard(1)}), "all_gather(0, 128)");
  // The one column goes to rank 0, which lacks only the last row.
  EXPECT_EQ(moves({3, 1}, {{2}, {shard(0)}}, {shard(1)}), "all_to_all(0, 4)");
  // The inner shard of the same dim has to be undone first.
  EXPECT_EQ(moves({8}, {{2, 2}, {shard(0), shard(0)}}, {kR, shard(0)}), "all_gather(1, 32)all_gather(0, 64)");
}

TEST(Redistribute, LocalMovesCostNothing) {
  EXPECT_EQ(moves({8, 4}, {{4}, {kR}}, {shard(1)}), "");
  EXPECT_EQ(moves({8, 4}, {{4}, {kR}}, {partial()}), "");
  EXPECT_EQ(moves({8, 4}, {{4}, {shard(0)}}, {partial(Reduction::max)}), "");
  EXPECT_EQ(moves({8, 4}, {{4}, {shard(1)}}, {shard(-1)}), "");
}

}  // namespace
}  // namespace spmdcheck
