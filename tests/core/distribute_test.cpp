#include <cmath>
#include <set>

#include "spmdcheck/core/distribute.h"
#include "spmdcheck/core/layout/layout.h"
#include "support/properties.h"

namespace spmdcheck {
namespace {

std::string shown(const std::vector<Tensor>& pieces) {
  std::string text;
  for (const Tensor& piece : pieces) text += to_string(piece);
  return text;
}

RC_GTEST_PROP(Distribute, SplitThenAssembleIsTheIdentity, ()) {
  const Tensor whole = *gen::tensors();
  const Layout layout = any_layout(whole);
  const std::vector<Tensor> pieces = split(whole, layout, *gen::seeds());
  RC_ASSERT(same_values(assemble(pieces, layout), whole));
  for (int rank = 0; rank < std::ssize(pieces); ++rank) {
    RC_ASSERT(rounded(pieces[rank]) == pieces[rank]);
    RC_ASSERT(pieces[rank] == pieces[detail::first_replica(layout, rank)]);
  }
}

TEST(Distribute, EachSplitDealsItsOwnWay) {
  EXPECT_EQ(shown(split(counting({5}), {{4}, {shard(0)}})), "[0 1][2 3][4][]");
  EXPECT_EQ(shown(split(counting({5}), {{4}, {shard(0)}, Split::balanced})), "[0 1][2][3][4]");
  EXPECT_EQ(shown(split(counting({6}), {{4}, {shard(0)}, Split::paddle})), "[0 1][2 3][4 5][]");
  EXPECT_TRUE(
      has(message_of<std::invalid_argument>([] { split(counting({5}), {{4}, {shard(0)}, Split::paddle}); }),
          "the last would get -1"));
}

TEST(Distribute, TwoAxesMayShardOneDim) {
  EXPECT_EQ(shown(split(counting({5}), {{2, 3}, {shard(0), shard(-1)}})), "[0][1][2][3][4][]");
  EXPECT_EQ(shown(split(counting({2, 2}), {{2, 2}, {shard(1), shard(0)}})), "[[0]][[2]][[1]][[3]]");
}

TEST(Distribute, StridesAndTurnsSayWhereEachElementIs) {
  for (int code = 0; code < 24 * 4 * 4 * 2 * 2; ++code) {
    const Tensor whole = counting({code % 24});
    const Layout layout{{2, 3},
                        {Placement::strided(0, 1 + code / 24 % 4).with_turn(code / 384 % 2),
                         Placement::strided(-1, 1 + code / 96 % 4)},
                        kSplits[code / 768]};
    const std::vector<Tensor> pieces = split(whole, layout);
    ASSERT_EQ(assemble(pieces, layout), whole);
    for (int rank = 0; rank < 6; ++rank) {
      for (int64_t at = 0; at < pieces[rank].numel(); ++at) {
        const int64_t offset = offset_in_whole(whole.shape(), layout, rank, at);
        ASSERT_EQ(whole.get(offset), pieces[rank].get(at)) << to_string(layout.placements);
        ASSERT_EQ(first_holder(whole.shape(), layout, offset), rank);
      }
    }
  }
}

TEST(Distribute, AssemblesTheLastAxisFirst) {
  const auto scalar = [](double value) { return Tensor({}, DType::float64, {value}); };
  const std::vector<Tensor> terms = {scalar(1), scalar(5), scalar(7), scalar(2)};
  EXPECT_EQ(assemble(terms, {{2, 2}, {partial(), partial(Reduction::max)}}).get(0), 12);
  EXPECT_EQ(assemble(terms, {{2, 2}, {partial(Reduction::max), partial()}}).get(0), 9);
}

TEST(Distribute, CombinesBoolsAndIntegersExactly) {
  const auto combined = [](DType dtype, Reduction reduction) {
    return to_string(assemble(std::vector{Tensor({2}, dtype, {1, 1}), Tensor({2}, dtype, {1, 0})},
                              {{2}, {partial(reduction)}}));
  };
  EXPECT_EQ(combined(DType::boolean, Reduction::sum), "[true true]");
  EXPECT_EQ(combined(DType::boolean, Reduction::prod), "[true false]");
  EXPECT_EQ(combined(DType::int64, Reduction::avg), "[1 0.5]");
}

TEST(Distribute, TermsHaveMixedSignsAndTheMaximumMoves) {
  Tensor sevens({64}, DType::float32);
  for (double& value : sevens.values<double>()) value = 7;
  std::set<bool> signs;
  const Tensor first = split(sevens, {{3}, {partial()}}, 1).front();
  for (double term : first.values<double>()) signs.insert(term < 0);
  EXPECT_EQ(signs.size(), 2);
  for (const Tensor& term : split(sevens, {{3}, {partial(Reduction::max)}}, 1)) {
    const auto held = std::count(term.values<double>().begin(), term.values<double>().end(), 7);
    EXPECT_TRUE(held > 0 && held < 64) << held;
  }
}

TEST(Distribute, SplitsExtremeValuesIntoExactTerms) {
  Tensor integers({2}, DType::int64);
  integers.values<int64_t>()[0] = INT64_MAX;
  integers.values<int64_t>()[1] = INT64_MIN;
  const std::vector<Tensor> wholes = {
      integers, Tensor({2}, DType::int32, {INT32_MAX, INT32_MIN}),
      rounded(Tensor({5}, DType::float16, {65504, -65504, 0x1p-24, 0.1, HUGE_VAL})),
      rounded(Tensor({3}, DType::float32, {1e-30, 1e30, 0.1}))};
  for (const Tensor& whole : wholes) {
    for (Reduction reduction : kReductions) {
      for (uint64_t seed = 0; seed < 50 && can_be_partial(whole.dtype(), reduction); ++seed) {
        const Layout layout{{3}, {partial(reduction)}};
        std::vector<Tensor> terms = split(whole, layout, seed);
        std::transform(terms.begin(), terms.end(), terms.begin(), rounded);
        ASSERT_TRUE(assemble(terms, layout) == whole) << name_of(reduction) << shown(terms);
      }
    }
  }
}

TEST(Distribute, RefusesWhatDoesNotFit) {
  EXPECT_THROW(split(counting({2}), {{2}, {shard(1)}}), std::invalid_argument);
  EXPECT_THROW(split(counting({2}), {{2, 2}, {kR}}), std::invalid_argument);
  EXPECT_THROW(split(counting({2}, DType::int32), {{2}, {partial(Reduction::avg)}}), std::invalid_argument);
  EXPECT_THROW(assemble(std::vector{counting({1}), counting({2})}, {{2}, {shard(0)}}), std::invalid_argument);
  EXPECT_THROW(assemble(std::vector{counting({1})}, {{2}, {kR}}), std::invalid_argument);
}

TEST(Layout, KnowsWhichElementsEachRankHolds) {
  const Tensor whole({3, 5}, DType::int64, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14});
  const Layout layout{{2, 3, 2}, {Placement::shard(-1), Placement::replicate(), Placement::shard(1)}};
  const std::vector<Tensor> pieces = split(whole, layout);
  std::map<int64_t, std::vector<int>> holders;
  for (int rank = 0; rank < std::ssize(pieces); ++rank) {
    for (int64_t at = 0; at < pieces[rank].numel(); ++at) {
      EXPECT_EQ(offset_in_whole(whole.shape(), layout, rank, at), pieces[rank].values<int64_t>()[at]);
      holders[pieces[rank].values<int64_t>()[at]].push_back(rank);
    }
  }
  ASSERT_EQ(holders.size(), 15);
  for (const auto& [at, ranks] : holders) {
    EXPECT_EQ(first_holder(whole.shape(), layout, at), ranks[0]);
    EXPECT_EQ(holder_count(layout), std::ssize(ranks));
  }
}

}  // namespace
}  // namespace spmdcheck
