#include "spmdcheck/rules/syntax/syntax.h"
#include "support/helpers.h"

namespace spmdcheck::detail {
namespace {

Binding bound(const std::string& text, const Sketch& call, const Mesh& mesh = {2}, int64_t d = 0,
              Split split = Split::chunk) {
  const Rule rule = only_rule(text);
  AxisRules axes;
  for (int ranks : mesh) axes.push_back({&rule, ranks, d});
  Binding binding;
  bind_rules(axes, call, split, kAnyWay, binding);
  return binding;
}

Sketch sort_of(const Shape& shape, DType dtype = DType::float32) {
  return {{TensorType{shape, dtype}}, {{"dim", -1}, {"descending", true}, {"stable", false}}};
}

bool admits(const std::string& guard) {
  return bound("sort(R) -> R, R if " + guard, sort_of({5, 6, 7}), {4}).applies;
}

std::string error_in(const std::string& text) {
  return message_of<InputError>([&] { only_rule(text); });
}

TEST(Guard, SeesTheCall) {
  EXPECT_TRUE(admits("dim == 2 and descending and not stable and ranks == 4"));
  EXPECT_TRUE(admits("input.shape == (5, 6, 7) and input.ndim == 3 and input.dtype == 'float32'"));
  EXPECT_TRUE(admits("not even(input, 1) and not filled(input, 0) and filled(input, -1)"));
  EXPECT_TRUE(bound("sort(R) -> R, R if filled(input, 0)", sort_of({5}), {4}, 0, Split::balanced).applies);
}

TEST(Guard, ComparesIntegersWithFloatsExactly) {
  EXPECT_TRUE(admits("9007199254740993 > 9007199254740992.0"));
}

TEST(Guard, DoesNotApplyWherePythonWouldRaise) {
  for (const std::string guard :
       {"input.shape[3] == 1", "input.shape[-4] == 1", "1 // (ranks - 4)", "even(input, 3)"}) {
    EXPECT_FALSE(admits(guard)) << guard;
    EXPECT_FALSE(admits("not " + guard)) << guard;
    EXPECT_FALSE(admits(guard + " or True")) << guard;
    EXPECT_TRUE(admits("True or " + guard)) << guard;
  }
}

TEST(Guard, NestsToTheLimitAndChainsWithoutOne) {
  EXPECT_TRUE(admits(std::string(64, '(') + "1" + std::string(64, ')')));
  std::string sum = "0";
  for (int i = 0; i < 20000; ++i) sum += " + 1";
  EXPECT_TRUE(admits(sum + " == 20000"));
  for (const std::string opener : {"(", "not ", "-", "input.shape["}) {
    std::string deep;
    for (int i = 0; i < 100000; ++i) deep += opener;
    EXPECT_TRUE(has(error_in("sort(R) -> R, R if " + deep), "limit of 64"));
  }
}

TEST(Rule, AbsentInputsMatchAllButPartials) {
  const Sketch call{{TensorType{{2, 3}}, std::nullopt, std::nullopt}, {{"eps", 1e-5}}};
  EXPECT_TRUE(bound("instance_norm(R, R, S(5)) -> R, R, R", call).applies);
  EXPECT_FALSE(bound("instance_norm(R, P(sum), R) -> R, R, R", call).applies);
  EXPECT_FALSE(bound("instance_norm(R, R, R) -> R, R, R if weight.ndim == 1 or True", call).applies);
}

TEST(Rule, PartialInputsNeedAFittingDType) {
  EXPECT_FALSE(bound("sort(P(avg)) -> R, R", sort_of({2}, DType::int64)).applies);
  EXPECT_FALSE(bound("sort(P(sum)) -> R, R", sort_of({2}, DType::boolean)).applies);
  EXPECT_TRUE(bound("sort(P(max)) -> R, R", sort_of({2}, DType::boolean)).applies);
}

TEST(Rule, OnlyALiteralCountsFromTheEnd) {
  EXPECT_TRUE(bound("sort(S(-1)) -> R, R", sort_of({2, 2})).applies);
  EXPECT_FALSE(bound("sort(S(d - 1)) -> R, R", sort_of({2, 2})).applies);
  EXPECT_FALSE(bound("sort(S(2)) -> R, R", sort_of({2, 2})).applies);
  EXPECT_EQ(bound("sort(R) -> S(d - 1), R", sort_of({2, 2})).outputs[0][0].dim_in(2), -1);
}

TEST(Rule, OnALaterAxisTheGuardMustHoldOfEveryPiece) {
  const std::string rule = "sort(S(0)) -> S(0), S(0) if input.shape[0] >= 3";
  EXPECT_TRUE(bound(rule, sort_of({6, 1}), {2, 2}).applies);
  EXPECT_FALSE(bound(rule, sort_of({5, 1}), {2, 2}).applies);
  const Sketch view{{TensorType{{4, 3}}}, {{"shape", Shape{12}}}};
  EXPECT_TRUE(bound("view(S(0)) -> S(0) if shape[0] == 3 * input.shape[0]", view, {2, 2}).applies);
}

TEST(Rule, DimNeedsExactlyOneReducedDim) {
  const auto total = [](const AttrValue& dim) { return Sketch{{TensorType{{2, 3, 4}}}, {{"dim", dim}}}; };
  EXPECT_TRUE(bound("total(R) -> R if dim == 2 and dims == (2,)", total(Shape{-1})).applies);
  EXPECT_TRUE(bound("total(R) -> R if dims == (0, 1, 2)", total({})).applies);
  EXPECT_FALSE(bound("total(R) -> R if True or dim == 0", total(Shape{0, 1})).applies);
}

TEST(Rule, KeptSaysWhereADimLiesInAReductionsOutput) {
  const auto holds = [](const std::string& guard, bool keepdim) {
    const Sketch call{{TensorType{{2, 3, 4, 5}}}, {{"dim", Shape{-2, 0}}, {"keepdim", keepdim}}};
    return bound("sum(R) -> R if " + guard, call).applies;
  };
  EXPECT_TRUE(holds("kept(1) == 0 and kept(3) == kept(-1) == 1", false));
  EXPECT_TRUE(holds("kept(1) == 1 and kept(3) == 3", true));
  for (bool keepdim : {false, true}) {
    EXPECT_FALSE(holds("kept(2) == 0 or True", keepdim));
    EXPECT_FALSE(holds("kept(4) == 0 or True", keepdim));
  }
}

TEST(Rule, TheDimOfStackCountsTheNewDim) {
  const TensorType matrix{{2, 3}};
  EXPECT_TRUE(bound("stack(R, R) -> R if dim == 2", {{matrix, matrix}, {{"dim", -1}}}).applies);
  EXPECT_TRUE(bound("stack(R, R) -> R if dim == 0", {{matrix, matrix}, {{"dim", -3}}}).applies);
}

TEST(Rule, ErrorsSayWhereAndWhat) {
  EXPECT_EQ(error_in("gather(S(d), S(d)) -> S(d) if idx.shape[d] == 1"),
            "rule:1:31: gather has no input named 'idx'; its inputs are input, index; did you mean 'index'?\n"
            "  gather(S(d), S(d)) -> S(d) if idx.shape[d] == 1\n"
            "                                ^~~");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"gather(R) -> R", "1:7: gather has 2 inputs (input, index), but the rule gives 1 placement"},
      {"topk(R) -> R", "1:12: topk has 2 outputs"},
      {"sort(R) R, R", "1:9: expected '->'"},
      {"sort(Shrad(0)) -> R, R", "did you mean 'Shard'?"},
      {"sort(P(mean)) -> R, R", "1:8: unknown reduction 'mean'"},
      {"sort(S(1.5)) -> R, R", "must be an integer"},
      {"sort(R) -> R, R if decending", "did you mean 'descending'?"},
      {"sort(R) -> R, R if input.shpae", "did you mean 'shape'?"},
      {"sort(R) -> R, R if input", "input is a tensor"},
      {"sort(R) -> R, R if d = 1", "use == to compare"},
      {"sort(R) -> R, R if d / 2", "use // to divide"},
      {"sort(R) -> R, R if input.shape < 3", "'<' does not work on a tuple and a number"},
      {"sort(R) -> R, R if input.shape == [1]", "write a tuple"},
      {"sort(R) -> R, R if sorted(input.shape)", "unknown function 'sorted'"},
      {"sort(S(d)) -> S(kept(d)), R", "kept is for reductions, and sort is not one"},
      {"sort(R) -> R, R if even(input)", "a dim too"},
      {"sort(R) -> R, R if input.dtype == 'x", "no closing quote"},
      {"sort(R) -> R, R if 99999999999999999999", "fits in 64 bits"},
      {"sort(R) -> R, R if", "expected an expression, found the end of the line"},
      {"sort(R) -> R, R if 'é' == é", "1:27: expected an expression"},
      {"# nothing", "no rules here"},
  };
  for (const auto& [text, message] : cases) EXPECT_TRUE(has(error_in(text), message));
}

}  // namespace
}  // namespace spmdcheck::detail
