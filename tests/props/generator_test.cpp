#include <set>

#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/oracles/registry/registry.h"
#include "spmdcheck/props/generate/values/values.h"
#include "support/properties.h"

namespace spmdcheck {
namespace {

constexpr const char* kWrongGather = "gather(S(d), S(d)) -> S(d) if d != dim";
constexpr const char* kRightGather =
    "gather(S(d), S(d)) -> S(d) if d != dim and input.shape[d] == index.shape[d]";

Outputs run_whole(const Op& op, const Sketch& sketch) {
  Claim claim{&op, sketch.attrs, {1}, Split::chunk, {}, std::vector(op.outputs.size(), Placements{kR}), ""};
  for (const auto& input : sketch.inputs)
    claim.inputs.push_back(input ? std::optional(Operand{*input, {kR}}) : std::nullopt);
  return dense_outputs(with_values(claim, 0));
}

/// One lane of 8 positions among 16 slots, held by two ranks.
std::vector<int64_t> lane_of(IndexPattern pattern) {
  Tensor index({8}, DType::int64);
  Rng rng(3);
  detail::draw_indices(index, {0, 16, {0, 4, 8}, {0, 7, 8, 15}}, pattern, rng);
  return {index.values<int64_t>().begin(), index.values<int64_t>().end()};
}

size_t kinds_in(const std::vector<int64_t>& lane, int begin, int end) {
  return std::set(lane.begin() + begin, lane.begin() + end).size();
}

RC_GTEST_PROP(Generators, DrawOnlyCallsThatTheOpAccepts, ()) {
  static const std::vector<Op> kBuiltIn = detail::builtin_ops();
  const Op& op = kBuiltIn[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, kBuiltIn.size()))];
  RC_ASSERT(
      run_whole(op, *gen::from_choices([&](Choices& choices) { return draw_sketch(op, choices); })).size() ==
      op.outputs.size());
}

TEST(Generators, OfEveryOpDrawOnlyCallsThatItAccepts) {
  for (const Op& op : detail::builtin_ops()) {
    for (uint64_t seed = 0; seed < 400; ++seed) {
      RandomChoices choices(seed);
      EXPECT_NO_THROW(run_whole(op, draw_sketch(op, choices))) << op.name << ", seed " << seed;
    }
  }
}

/// The distinct pairs of shapes, of at most 2 dims and sizes at most `size`, that `pair_of` finds in any
/// call.
template <class F>
std::set<std::pair<Shape, Shape>> pairs_drawn(const char* op, int64_t size, const F& pair_of) {
  std::set<std::pair<Shape, Shape>> pairs;
  enumerate_choices({.ndim = 2, .size = size},
                    [&](Choices& choices) { pairs.insert(pair_of(op_named(op).draw(choices))); });
  return pairs;
}

std::vector<Shape> small_shapes(int64_t size) {
  std::vector<Shape> shapes;
  enumerate_choices({.ndim = 2, .size = size}, [&](Choices& choices) { shapes.push_back(choices.shape()); });
  return shapes;
}

TEST(Generators, ReachEveryBroadcast) {
  const auto drawn = pairs_drawn("add", 2, [](const Sketch& call) {
    return std::pair(call.inputs[0].value().shape, call.inputs[1].value().shape);
  });
  const auto fit = [](const Shape& a, const Shape& b) {
    for (int i = a.size() - 1, j = b.size() - 1; i >= 0 && j >= 0; --i, --j) {
      if (a[i] != b[j] && a[i] != 1 && b[j] != 1) return false;
    }
    return true;
  };
  for (const Shape& a : small_shapes(2)) {
    for (const Shape& b : small_shapes(2))
      EXPECT_EQ(drawn.contains({a, b}), fit(a, b)) << to_string(a) << to_string(b);
  }
}

TEST(Generators, ReachEveryReshape) {
  const auto drawn = pairs_drawn("reshape", 6, [](const Sketch& call) {
    return std::pair(call.inputs[0].value().shape, call.attrs.get<Shape>("shape"));
  });
  for (const Shape& from : small_shapes(6)) {
    for (const Shape& to : small_shapes(6))
      EXPECT_EQ(drawn.contains({from, to}), numel(from) == numel(to)) << to_string(from) << to_string(to);
  }
}

TEST(Generators, ReachEveryKindOfCall) {
  std::set<std::string> seen;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    RandomChoices choices(seed);
    const Sketch call = draw_sketch(op_named("scatter_reduce"), choices);
    const Shape input = call.inputs[0].value().shape;
    const Shape index = call.inputs[1].value().shape;
    const int dim = wrap_dim(call.attrs.get<int64_t>("dim"), input.size());
    seen.insert(
        {std::string(name_of(call.inputs[0].value().dtype)),
         "index " + std::string(name_of(call.inputs[1].value().dtype)), call.attrs.get<std::string>("reduce"),
         std::to_string(input.size()) + " dims", call.attrs.get<bool>("include_self") ? "self" : "no self",
         call.attrs.get<int64_t>("dim") < 0 ? "negative" : "dim", numel(index) == 0 ? "empty" : "filled",
         index == call.inputs[2].value().shape ? "as src" : "within src",
         size_along(index, dim) > size_along(input, dim) ? "longer" : "no longer",
         with_size(index, dim, 0) == with_size(input, dim, 0) ? "as input" : "within input"});
  }
  EXPECT_EQ(seen.size(), 7 + 2 + 5 + 9 + 6 * 2) << testing::PrintToString(seen);
}

TEST(Generators, IndexPatternsAreWhatTheyAreCalled) {
  EXPECT_EQ(kinds_in(lane_of(IndexPattern::distinct), 0, 8), 8);
  EXPECT_EQ(kinds_in(lane_of(IndexPattern::one_slot), 0, 8), 1);
  const auto within = lane_of(IndexPattern::within_rank);
  EXPECT_EQ(std::tuple(kinds_in(within, 0, 4), kinds_in(within, 4, 8), kinds_in(within, 0, 8)),
            std::tuple(1, 1, 2));
  const auto across = lane_of(IndexPattern::across_ranks);
  EXPECT_EQ(std::tuple(kinds_in(across, 0, 4), kinds_in(across, 4, 8), kinds_in(across, 0, 8)),
            std::tuple(4, 4, 4));
  const size_t skewed = kinds_in(lane_of(IndexPattern::skewed), 0, 8);
  EXPECT_TRUE(skewed > 1 && skewed < 7) << skewed;
  for (int64_t slot : lane_of(IndexPattern::boundaries)) EXPECT_TRUE(slot % 8 == 0 || slot % 8 == 7) << slot;
}

TEST(Drivers, EnumerationVisitsEachCallOnce) {
  std::set<Shape> shapes;
  EXPECT_EQ(
      enumerate_choices({.ndim = 2, .size = 3}, [&](Choices& choices) { shapes.insert(choices.shape()); }),
      1 + 4 + 16);
  EXPECT_EQ(shapes.size(), 1 + 4 + 16);
}

TEST(Drivers, EnumerationFindsAWrongRuleAndSparesARightOne) {
  const auto failures = [](const char* rule) {
    const CaseGenerator generator(rule);
    int64_t tried = 0;
    int64_t failed = 0;
    enumerate_choices({.ndim = 3, .size = 2, .ranks = 3}, [&](Choices& choices) {
      const auto c = generator.draw(choices, tried);
      tried += c ? 1 : 0;
      failed += c && run_case(*c).failed() ? 1 : 0;
    });
    return tried > 1000 ? failed : -1;
  };
  EXPECT_GT(failures("argsort(S(d)) -> S(d)"), 0);
  EXPECT_EQ(failures("argsort(S(d)) -> S(d) if d != dim"), 0);
}

TEST(Drivers, BytesFindAWrongRuleAndSpareARightOne) {
  const auto failures = [](const char* rule) {
    const CaseGenerator generator(rule);
    Rng rng(0);
    int failed = 0;
    for (int i = 0; i < 2000; ++i) {
      std::vector<uint8_t> bytes(rng.below(32));
      for (uint8_t& byte : bytes) byte = rng.percent(2) ? 255 : rng.below(3);
      ByteChoices choices(bytes);
      const auto c = generator.draw(choices, i);
      failed += c && numel(c->inputs[0].value().type.shape) < 1000 && run_case(*c).failed() ? 1 : 0;
    }
    return failed;
  };
  EXPECT_GT(failures(kWrongGather), 0);
  EXPECT_EQ(failures(kRightGather), 0);
}

TEST(Drivers, RapidCheckFindsAndShrinksAWrongRule) {
  const rc::Gen<Case> cases = gen::cases(kWrongGather);
  int64_t smallest = kMaxElements;
  EXPECT_FALSE(rc::check([&] {
    const Case c = *cases;
    const bool failed = run_case(c).failed();
    if (failed) smallest = volume(c.inputs[0].value().type.shape);
    RC_ASSERT_FALSE(failed);
  }));
  EXPECT_LE(smallest, 24);
}

TEST(Drivers, RapidCheckShrinksChoices) {
  Shape last;
  EXPECT_FALSE(rc::check([&] {
    const Shape shape = *gen::shapes(1, 1);
    if (shape[0] >= 3) last = shape;
    RC_ASSERT(shape[0] < 3);
  }));
  EXPECT_EQ(last, Shape{3});
}

RC_GTEST_PROP(Drivers, RapidCheckMeetsANarrowGuardOnSeveralAxes, ()) {
  static const auto kCases = gen::cases("topk(S(d)) -> S(d), S(d) if d != dim and k == 23", 3);
  const Case c = *kCases;
  RC_ASSERT(c.attrs.get<int64_t>("k") == 23 && c.mesh.size() == 3);
  RC_ASSERT(run_case(c).status == Status::passed);
}

}  // namespace
}  // namespace spmdcheck
