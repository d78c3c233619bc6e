#include <spmdcheck/props/gtest.h>
#include <spmdcheck/props/rapidcheck.h>

// This needs GoogleTest to be included first.
#include <rapidcheck/gtest.h>

TEST(RowSum, RulesHold) { EXPECT_FILE_HOLDS(RULES_FILE); }

TEST(RowSum, ColumnsLeaveAPendingSum) { EXPECT_RULE_REFUTED("row_sum(S(1)) -> R"); }

RC_GTEST_PROP(RowSum, HoldsOnTwoAxes, ()) {
  static const auto kCases = spmdcheck::gen::cases("row_sum(S(1)) -> P(sum)", /*axes=*/2);
  RC_ASSERT_FALSE(spmdcheck::run_case(*kCases).failed());
}
