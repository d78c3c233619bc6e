#include "spmdcheck/rules/claim.h"

#include "support/properties.h"

namespace spmdcheck {
namespace {

/// A claim about argsort, with `input` as its input.
std::string with_input(const std::string& input, const std::string& mesh = "[2]",
                       const std::string& output = R"(["R"])") {
  return R"({"op": "argsort", "mesh": )" + mesh + R"(, "inputs": [)" + input +
         R"(], "outputs": [{"placements": )" + output + "}]}";
}

Operand input_of(const std::string& json) { return parse_claim(json).inputs.at(0).value(); }

std::string error_in(const std::string& json) {
  return message_of<InputError>([&] { parse_claim(json); });
}

RC_GTEST_PROP(Claim, ASavedCaseReadsBackAsItWas, ()) {
  static const auto kCases =
      rc::gen::oneOf(gen::cases("scatter_reduce(P(prod), S(dim), P(min)) -> P(sum)", 2),
                     gen::cases("instance_norm(P(avg), R, P(sum)) -> S(-1), R, R", 2, Split::balanced));
  const Case saved = *kCases;
  const Claim read = parse_claim(to_json(saved));
  RC_ASSERT(is_fixed(read));
  RC_ASSERT(run_case(read).message == run_case(saved).message);
  for (size_t i = 0; i < saved.inputs.size(); ++i) {
    if (saved.inputs[i]) RC_ASSERT(read.inputs[i].value().pieces == saved.inputs[i].value().pieces);
  }
}

TEST(Claim, HasDefaults) {
  const Claim claim = parse_claim(
      R"j({"op": "topk_backward", "mesh": [2], "outputs": [{"placements": ["Shard(dim=0)"]}], "inputs": [
      {"shape": [1], "placements": ["R"]}, {"shape": [1], "placements": ["R"]}, {"shape": [2], "placements": ["R"]}]})j");
  EXPECT_EQ(claim.attrs.get<int64_t>("dim"), -1);
  EXPECT_EQ(claim.split, Split::chunk);
  EXPECT_EQ(claim.inputs[0].value().type.dtype, DType::float64);
  EXPECT_EQ(claim.inputs[1].value().type.dtype, DType::int64);
  EXPECT_EQ(to_string(claim), "topk_backward(R, R, R) -> S(0)");
}

TEST(Claim, ReadsPaddlesNotation) {
  const auto placements = [](const std::string& keys) {
    return to_string(
        input_of(with_input(R"({"shape": [4, 4], )" + keys + "}", "[2, 2, 2]", R"(["R", "R", "R"])"))
            .placements);
  };
  EXPECT_EQ(placements(R"("dims_mapping": [2, -1], "partial": [0])"), "[P(sum), R, S(0)]");
  EXPECT_EQ(placements(R"("dims_mapping": [[], [0, 2]])"), "[S(1), R, S(1)]");
}

TEST(Claim, KeepsEveryValueExactly) {
  for (const std::string tensor :
       {R"("dtype": "int64", "placements": ["R"], "values": [9007199254740993, -9223372036854775808, 0, 1])",
        R"("dtype": "float64", "placements": ["R"], "values": ["nan", "-inf", -0.0, 1e-300])"}) {
    EXPECT_TRUE(has(to_json(parse_claim(with_input(R"({"shape": [4], )" + tensor + "}"))), tensor));
  }
}

TEST(Claim, PiecesDecideTheValue) {
  const std::string start =
      R"j({"shape": [1], "dtype": "float32", "placements": ["P(sum)"], "pieces": [[0.1], [0.2]])j";
  const double sum = double{0.1F} + double{0.2F};
  EXPECT_EQ(input_of(with_input(start + "}")).values.value().get(0), sum);
  EXPECT_EQ(input_of(with_input(start + R"(, "values": [0.3]})")).values.value().get(0), sum);
  EXPECT_TRUE(has(error_in(with_input(start + R"(, "values": [0.31]})")), "the pieces combine to 0.3"));
}

TEST(Claim, ErrorsSayWhereAndWhat) {
  const std::vector<std::pair<std::string, std::string>> inputs = {
      {R"({"shape": [2], "placements": ["R"], "vaules": []})",
       "1:79: unknown key 'vaules'; did you mean 'values'?"},
      {R"({"shape": [2], "placements": ["R", "R"]})", "1:72: mesh [2] needs 1 placement"},
      {R"j({"shape": [2], "placements": ["S(1)"]})j", "shape [2] has no dim 1 to shard"},
      {R"j({"shape": [2], "placements": ["S(d)"]})j", "must be a number"},
      {R"j({"shape": [2], "dtype": "int32", "placements": ["P(avg)"]})j", "cannot be split as P(avg)"},
      {R"({"shape": [2], "dtype": "float", "placements": ["R"]})", "unknown dtype 'float'"},
      {R"({"shape": [2, -1], "placements": ["R"]})", "1:57: a size cannot be negative"},
      {R"({"shape": [2.5], "placements": ["R"]})", "must be an integer"},
      {R"({"shape": [1, 1, 1, 1, 1, 1, 1, 1, 1], "placements": ["R"]})", "limit of 8 dims"},
      {R"({"shape": [4294967296, 4294967296], "placements": ["R"]})", "does not fit in 63 bits"},
      {R"({"shape": [2], "placements": ["R"], "values": [1]})", "needs 2 values, not 1"},
      {R"({"shape": [1, 1], "placements": ["R"], "values": [[1]]})", "one flat list"},
      {R"({"shape": [1], "dtype": "int32", "placements": ["R"], "values": [3000000000]})",
       "that int32 can hold"},
      {R"({"shape": [1], "dtype": "float16", "placements": ["R"], "values": [1e9]})",
       "that float16 can hold"},
      {R"({"shape": [1], "placements": ["R"], "values": [NaN]})", R"(write the strings "nan")"},
      {R"({"shape": [1], "placements": ["R"], "pieces": [[1], [2]]})", "are replicas"},
      {R"({"shape": [2], "shape": [3], "placements": ["R"]})", "1:58: the key 'shape' is given twice"},
      {R"({"shape": [2], "dims_mapping": [0, -1]})", "an entry for each dim"},
      {R"({"shape": [2], "dims_mapping": [0], "partial": [0]})", "used twice"},
      {R"({"shape": [2]})", R"(needs "placements")"},
      {"null", "is not optional"},
      {"", "argsort has 1 input (input), but the claim gives 0"},
      {std::string(100000, '['), "limit of 64"},
  };
  for (const auto& [input, message] : inputs) EXPECT_TRUE(has(error_in(with_input(input)), message));
  EXPECT_TRUE(has(error_in(with_input("null", "[2, 2, 2, 2, 2]")), "limit of 4 axes"));
  EXPECT_TRUE(has(error_in(with_input("null", "[1024, 1025]")), "limit of 1048576 ranks"));
  EXPECT_TRUE(has(error_in(R"({"format": 2, "new": 1})"), "reads format 1"));
  EXPECT_TRUE(
      has(error_in(R"({"op": "topk", "attrs": {"largest": 1}})"), "attrs/largest must be true or false"));
  EXPECT_TRUE(has(error_in(R"({"op": "topk", "attrs": {"largest": 1}})"), "topk needs the attribute 'k'"));
}

}  // namespace
}  // namespace spmdcheck
