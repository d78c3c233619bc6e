#include <gtest/gtest-spi.h>

#include "spmdcheck/props/gtest.h"
#include "support/helpers.h"

namespace spmdcheck {
namespace {

const Options kQuick{.cases = 1000};

int64_t input_elements(const Result& result) {
  int64_t count = 0;
  for (const auto& input : result.counterexample.value().shrunk.inputs)
    count += input ? numel(input->type.shape) : 0;
  return count;
}

TEST(Catalog, HoldsUnderEverySplit) {
  for (Split split : kSplits)
    EXPECT_TRUE(all_are(Verdict::holds, check_catalog({.cases = 100, .split = split})));
}

TEST(Check, RightRulesAndClaimsHold) {
  EXPECT_FILE_HOLDS(TEST_DATA "seed_sound.rules", kQuick);
  EXPECT_FILE_HOLDS(TEST_DATA "claims_sound.jsonl");
}

TEST(Check, NarrowGuardsGetTheirFullCount) {
  for (const Result& result : check_path(TEST_DATA "corner_sound.rules", kQuick)) {
    EXPECT_EQ(result.verdict, Verdict::holds) << to_string(result);
    EXPECT_EQ(result.checks, kQuick.cases) << result.rule;
  }
}

TEST(Check, WrongRulesShrinkToAFewElements) {
  for (const Result& result : check_path(TEST_DATA "seed_unsound.rules")) {
    ASSERT_EQ(result.verdict, Verdict::refuted) << result.rule;
    EXPECT_LE(input_elements(result), 7) << to_string(result);
  }
}

TEST(Check, ShrinkingStaysInsideTheGuard) {
  const Result result =
      check_rule("sort(S(d)) -> S(d), S(d) if d != dim or (input.shape[d] * 7 == 203 and ranks == 6)");
  EXPECT_EQ(input_elements(result), 29);
  EXPECT_EQ(result.counterexample.value().shrunk.mesh, Mesh{6});
}

TEST(Check, PrefersASilentFailure) {
  // The smallest failure, and the commonest, is an index out of range on some rank.
  for (uint64_t seed = 0; seed < 5; ++seed) {
    EXPECT_EQ(
        check_rule("gather(S(dim), S(dim)) -> S(dim)", {.seed = seed}).counterexample.value().outcome.status,
        Status::wrong_values);
  }
}

TEST(Check, TheSplitMatters) {
  const char* rule =
      "gather(S(d), S(d)) -> S(d) if d != dim and -input.shape[d] // ranks == -index.shape[d] // ranks";
  EXPECT_RULE_HOLDS(rule, kQuick);
  EXPECT_RULE_REFUTED(rule, {.split = Split::balanced});
}

TEST(Check, AGuardThatAdmitsNothingIsVacuous) {
  for (const std::string guard : {"d != d", "ranks == 1", "input.ndim > 8", "input.numel < 0"}) {
    EXPECT_EQ(check_rule("argsort(S(d)) -> R if " + guard).verdict, Verdict::vacuous) << guard;
  }
  EXPECT_TRUE(has(to_string(check_rule("rejects_all(R) -> R", {.cases = 20})), "vacuous after 0 cases"));
}

// Always true, but the length of a string keeps the prover from going where the search cannot.
const std::string kUnprovable = " and len('a')";

TEST(Check, SaysWhichSideOfAGuardWasNeverReached) {
  const Result result =
      check_rule("argsort(S(d)) -> S(d) if (d != dim or ranks == 2048)" + kUnprovable, kQuick);
  const std::string why = ": an axis has 2 to 1024 ranks";
  EXPECT_EQ(result.notes, std::vector{"no case was found in which ranks == 2048 is true" + why});
  EXPECT_EQ(
      check_rule("argsort(S(d)) -> S(d) if not (d == dim and ranks != 2048)" + kUnprovable, kQuick).notes,
      std::vector{"no case was found in which ranks != 2048 is false" + why});
}

TEST(Check, AHugeGuardGetsFewerCasesAndSaysWhatItMissed) {
  std::string rule = "argsort(R) -> R if (ranks == 2";
  for (int ranks = 2000; ranks < 4000; ++ranks) rule += " or ranks == " + std::to_string(ranks);
  const Result result = check_rule(rule + ")" + kUnprovable);
  EXPECT_LT(result.checks, 1000);
  EXPECT_EQ(result.notes.back(), "nor for 1995 more sides of an `or`");
}

TEST(Check, CountsTheKindsOfCase) {
  const Coverage sorted = check_rule("argsort(S(d)) -> S(d) if d != dim", kQuick).coverage;
  EXPECT_TRUE(sorted.uneven > 0 && sorted.empty > 0 && sorted.tied > 0);
  EXPECT_EQ(sorted.colliding, 0);
  for (const Mesh& mesh : {Mesh{2}, Mesh{8}, Mesh{2, 3}, Mesh{2, 2, 2}})
    EXPECT_TRUE(sorted.meshes.contains(mesh)) << to_string(mesh);
  const Coverage even =
      check_rule("argsort(S(d)) -> S(d) if d != dim and even(input, d) and input.shape[dim] == 1", kQuick)
          .coverage;
  EXPECT_EQ(even.uneven + even.tied, 0);
  const Coverage gathered = check_rule("gather(R, S(dim)) -> S(dim)", kQuick).coverage;
  EXPECT_GT(gathered.colliding, 0);
  for (int64_t count : gathered.patterns) EXPECT_GT(count, 0);
}

TEST(Check, AFaultOnSeveralAxesIsBlamedOnTheRuleThatHasIt) {
  const std::vector<Result> results = check_rules(
      "needs_rows(S(0)) -> S(0) if filled(input, 0)\n"
      "needs_rows(S(0)) -> S(0) if ranks in (2, 4)\n"
      "needs_rows(S(1)) -> S(1)",
      kQuick);
  EXPECT_EQ(results[0].verdict, Verdict::holds);
  EXPECT_EQ(results[0].checks, kQuick.cases);
  EXPECT_EQ(results[2].verdict, Verdict::holds);
  ASSERT_EQ(results[1].verdict, Verdict::refuted);
  EXPECT_GT(results[1].counterexample.value().shrunk.mesh.size(), 1);
  EXPECT_TRUE(run_case(results[1].counterexample.value().shrunk).failed());
}

TEST(Check, ReductionsAndShapeAttributes) {
  EXPECT_RULE_HOLDS(
      "total(S(dim)) -> P(sum)\ntotal(S(d)) -> S(d) if d not in dims\ntotal(S(d)) -> P(sum) if d in dims",
      kQuick);
  EXPECT_RULE_REFUTED("total(S(d)) -> S(d) if d != dims[0]");
  EXPECT_RULE_HOLDS("view(S(0)) -> S(0) if even(input, 0)", kQuick);
  EXPECT_RULE_REFUTED("view(S(0)) -> S(0)");
}

TEST(Check, AClaimKeepsItsShapesAndFixedValues) {
  const Result result = check_claim(
      parse_claim(R"j({"op": "gather", "attrs": {"dim": 0}, "mesh": [2], "outputs": [{"placements": ["R"]}],
      "inputs": [{"shape": [3], "placements": ["P(sum)"], "values": [7, 8, 9]}, {"shape": [4], "placements": ["R"]}]})j"));
  EXPECT_EQ(input_elements(result), 7);
  EXPECT_EQ(to_string(result.counterexample.value().shrunk.inputs[0].value().values.value()), "[7 8 9]");
}

/// A claim on two ranks about an op with one output.
Verdict verdict_on(const std::string& op, const std::string& attrs, const std::string& inputs,
                   const std::string& output) {
  return check_claim(parse_claim(R"({"op": ")" + op + R"(", "attrs": {)" + attrs +
                                 R"(}, "mesh": [2], "inputs": [)" + inputs +
                                 R"(], "outputs": [{"placements": [")" + output + R"("]}]})"))
      .verdict;
}

TEST(Check, TermsOfFixedValuesAreAsWildAsThoseValues) {
  const auto input = [](const std::string& reduction, const std::string& rest) {
    return R"j({"placements": ["P()j" + reduction + R"j()"], )j" + rest + "}";
  };
  for (const auto& [reduction, values] :
       {std::pair("min", "[1, 10]"), {"max", "[-100, 200]"}, {"avg", "[-0.1, 0.9]"}}) {
    EXPECT_EQ(
        verdict_on("argsort", "", input(reduction, R"("shape": [2], "values": )" + std::string(values)), "R"),
        Verdict::refuted)
        << values;
  }
  for (const std::string value : {R"([1e16])", R"(["nan"])", R"([1e300])", R"([40000], "dtype": "float16")",
                                  R"([1152921504606846976], "dtype": "int64")"}) {
    for (const std::string reduction : {"sum", "avg", "max"}) {
      if (reduction == "avg" && value.ends_with("int64\"")) continue;
      const std::string inputs = input(reduction, R"("shape": [1], "values": )" + value) +
                                 R"(, {"shape": [1], "placements": ["R"]})";
      EXPECT_EQ(verdict_on("gather", R"("dim": 0)", inputs, "R"), Verdict::refuted) << inputs;
      EXPECT_EQ(verdict_on("gather", R"("dim": 0)", inputs, "P(" + reduction + ")"), Verdict::holds)
          << inputs;
    }
  }
}

TEST(Check, OverflowIsNoAlarm) {
  std::string zeros = "0";
  for (int i = 1; i < 500; ++i) zeros += ", 0";
  const std::string long_shard = R"j({"shape": [500], "placements": ["S(0)"])j";
  EXPECT_EQ(verdict_on("scatter_reduce", R"("dim": 0, "reduce": "prod")",
                       R"j({"shape": [1], "placements": ["P(prod)"]}, )j" + long_shard + R"(, "values": [)" +
                           zeros + "]}, " + long_shard + "}",
                       "P(prod)"),
            Verdict::holds);
  EXPECT_EQ(
      verdict_on(
          "gather", R"("dim": 0)",
          R"({"shape": [1], "placements": ["R"], "values": [1.7e308]}, {"shape": [1], "placements": ["R"], "values": [0]})",
          "P(avg)"),
      Verdict::holds);
}

TEST(Check, ABackwardOpRejectsAWholeCallThatNoForwardOneMakes) {
  const auto error = [](const std::string& grad, const std::string& indices) {
    return message_of<InputError>([&] {
      verdict_on("sort_backward", "",
                 R"({"placements": ["R"], "shape": )" + grad + R"(}, {"placements": ["R"], "shape": )" +
                     indices + "}",
                 "R");
    });
  };
  EXPECT_TRUE(has(error("[3, 1]", "[2, 1]"), "needs [2, 1] to match indices"));
  EXPECT_TRUE(has(error("[2, 2]", R"([2, 2], "values": [0, 1, 1, 1])"), "indices repeats 1 along dim 1"));
}

TEST(Check, AFaultInAnOpIsNotAVerdict) {
  EXPECT_TRUE(
      has(message_of<std::logic_error>([] { check_rule("buggy(R) -> R"); }), "the oracle of buggy failed"));
  EXPECT_TRUE(
      has(message_of<std::logic_error>([] { check_rule("bad_draw(R, R) -> R"); }), "drew 1 inputs, not 2"));
}

TEST(GoogleTestBinding, FailsWithTheReport) {
  EXPECT_NONFATAL_FAILURE(EXPECT_RULE_HOLDS("gather(S(d), S(d)) -> S(d) if d != dim"),
                          "is 2 and should be 1");
  EXPECT_NONFATAL_FAILURE(EXPECT_RULE_HOLDS("argsort(R) -> R if False"), "vacuous");
  EXPECT_NONFATAL_FAILURE(EXPECT_RULE_REFUTED("argsort(R) -> R", kQuick), "holds on 1000 cases");
  EXPECT_NONFATAL_FAILURE(EXPECT_FILE_HOLDS(TEST_DATA "claims_unsound.jsonl"),
                          "claims_unsound.jsonl:6: refuted");
}

}  // namespace
}  // namespace spmdcheck
