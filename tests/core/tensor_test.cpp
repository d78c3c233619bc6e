#include <cmath>

#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/text.h"
#include "support/helpers.h"

namespace spmdcheck {
namespace {

TEST(DType, RoundsToNearestEven) {
  EXPECT_EQ(round_to(DType::float16, 2049.0), 2048);
  EXPECT_EQ(round_to(DType::float16, 2051.0), 2052);
  EXPECT_EQ(round_to(DType::float16, 65520.0), HUGE_VAL);
  EXPECT_EQ(round_to(DType::float16, 0x1.8p-25), 0x1p-24);
  EXPECT_EQ(round_to(DType::bfloat16, 257.0), 256);
  EXPECT_EQ(round_to(DType::bfloat16, 259.0), 260);
  EXPECT_EQ(round_to(DType::float32, 0.1), 0.10000000149011612);
  EXPECT_EQ(round_to(DType::int32, int64_t{1} << 31), INT32_MIN);
  EXPECT_EQ(round_to(DType::boolean, int64_t{2}), 1);
}

TEST(Tensor, KnowsWhenAValueLeavesItsDType) {
  EXPECT_TRUE(in_range(Tensor({2}, DType::float16, {65504, -65504})));
  EXPECT_FALSE(in_range(Tensor({2}, DType::float16, {0, 65505})));
  EXPECT_FALSE(in_range(Tensor({1}, DType::float64, {std::nan("")})));
  EXPECT_FALSE(in_range(Tensor({1}, DType::int32, {0x1p31})));
}

TEST(Tensor, RefusesBadShapes) {
  EXPECT_THROW(Tensor({-1}, DType::int64), OpError);
  EXPECT_THROW(Tensor({1 << 14, 1 << 13}, DType::int64), OpError);
  EXPECT_THROW(Tensor({0, INT64_MAX, INT64_MAX}, DType::int64), OpError);
  EXPECT_THROW(Tensor({2}, DType::int64, {1}), OpError);
  EXPECT_THROW(counting({2}, DType::int64).values<double>(), std::logic_error);
}

TEST(Tensor, PrintsAsNestedLists) {
  EXPECT_EQ(to_string(counting({2, 2})), "[[0 1] [2 3]]");
  EXPECT_EQ(to_string(counting({})), "0");
  EXPECT_EQ(to_string(Tensor({3}, DType::float64, {1048371, 1.0 / 3, -0.0})), "[1048371 0.333333 0]");
  EXPECT_EQ(to_string(counting({2}, DType::boolean)), "[false true]");
  EXPECT_EQ(to_string(counting({0, 3})), "empty [0, 3]");
}

TEST(Text, IsMadeSafeForEachPlaceItGoes) {
  EXPECT_EQ(detail::printable("a\x1b[0m\xff\té"), "a\uFFFD[0m\uFFFD é");
  EXPECT_EQ(detail::json_string("\"\\\n\xc0"), "\"\\\"\\\\\\n\uFFFD\"");
  EXPECT_EQ(detail::shell_word("a/b-1.json"), "a/b-1.json");
  EXPECT_EQ(detail::shell_word("it's $x"), "'it'\\''s $x'");
}

}  // namespace
}  // namespace spmdcheck
