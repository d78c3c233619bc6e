// Generated plans are carried out, collectives and all, and compared with the oracle.
#include <set>

#include "spmdcheck/core/distribute.h"
#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/infer/evidence.h"
#include "spmdcheck/props/plan/plan.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"
#include "support/properties.h"

namespace spmdcheck::detail {
namespace {

RuleBook& book() {
  static RuleBook book({.cases = 500});
  return book;
}

const std::vector<Rule>& rules_of(const Op& op) { return book().rules_of(op); }

bool is_in_catalog(const Op& op) {
  static const std::set<const Op*> kOps = [] {
    std::set<const Op*> ops;
    for (const Source& source : Source::catalog()) {
      for (const Rule& rule : source.all_rules()) ops.insert(rule.op);
    }
    return ops;
  }();
  return kOps.contains(&op);
}

/// With values, and with any placements on a mesh of up to three axes.
std::optional<Case> draw_source(const Op& op, const Sketch& call, uint64_t seed) {
  RandomChoices choices(seed);
  Claim claim{&op, call.attrs, {}, kSplits[seed % kSplits.size()], {}, {}, ""};
  for (int64_t axes = 1 + choices.option(3); axes > 0; --axes)
    claim.mesh.push_back(choices.one_of({1, 2, 2, 2, 3, 3, claim.mesh.empty() ? 4 : 2}));
  for (const auto& input : call.inputs) {
    claim.inputs.emplace_back();
    if (!input) continue;
    const Placements placements =
        (seed % 5 < 2 ? draw_any_placements : draw_placements)(choices, *input, claim.mesh);
    if (split_problem(input->shape, claim.layout(placements))) return std::nullopt;
    claim.inputs.back() = Operand{*input, placements};
  }
  claim.outputs.assign(op.outputs.size(), claim.inputs[0]->placements);
  Case source = with_values(claim, seed);
  source.outputs.clear();
  return source;
}

RC_GTEST_PROP(Plans, GiveTheDenseResult, ()) {
  const uint64_t seed = *gen::seeds();
  const std::vector<const Op*> ops = all_ops();
  for (int i = 0; i < 8; ++i) {
    const uint64_t own = derive_seed(seed, i);
    const Op& op = *ops[own % ops.size()];
    if (!is_in_catalog(op)) continue;
    const auto source = draw_source(op, (i % 2 == 0 ? plain_site : awkward_site)(op, own).call, own);
    if (!source) continue;
    const PlanRequest request = plan_request(*source);
    const Plan plain = plan_by_axis(request, book().rules_for(request));
    const Plan cheapest = plan_cheapest(request, book().rules_for(request));
    RC_LOG() << to_json(*source) << "\n";
    RC_ASSERT(!plain.needs_kernel && cheapest.bytes() <= plain.bytes());
    for (const Route& route : plain.routes) {
      for (const Move& move : route.moves)
        RC_ASSERT(move.to.is_replicate() || (move.from.is_replicate() && move.to.is_shard()));
    }
    RC_ASSERT(gives_dense_result(*source, plain) && gives_dense_result(*source, cheapest));
    RC_TAG(plain.bytes() == 0 ? "free" : cheapest.bytes() < plain.bytes() ? "cheaper" : "same");
  }
}

TEST(Plans, ThatSkipACollectiveAreCaught) {
  Case source = with_values(parse_claim(R"json({"op": "cumsum", "attrs": {"dim": 0}, "mesh": [2],
      "inputs": [{"shape": [4], "placements": ["S(0)"], "values": [1, 2, 3, 4]}], "outputs": [{"placements": ["R"]}]})json"),
                            0);
  Plan plan = plan_by_axis(plan_request(source), rules_of(*source.op));
  EXPECT_FALSE(try_case(carry_out(source, plan), true).failed());
  ++plan.routes[0].moves[0].bytes;
  EXPECT_THROW(carry_out(source, plan), std::logic_error);
  plan.routes[0].moves.clear();
  EXPECT_TRUE(try_case(carry_out(source, plan), true).failed());
}

TEST(Plans, AreNotBlamedForATieThatRoundingBreaks) {
  Claim claim = parse_claim(R"json({"op": "argmin", "attrs": {"dim": 0}, "mesh": [6, 2],
      "inputs": [{"shape": [41], "placements": ["P(avg)", "P(sum)"]}], "outputs": [{"placements": ["R", "R"]}]})json");
  const auto fails_at_times = [&] {
    bool fails = false;
    for (uint64_t seed = 0; seed < 300 && !fails; ++seed) {
      const Case source = with_values(claim, seed);
      const PlanRequest request = plan_request(source);
      for (const Plan& plan :
           {plan_by_axis(request, rules_of(*claim.op)), plan_cheapest(request, rules_of(*claim.op))}) {
        fails |= try_case(carry_out(source, plan), true).failed();
        EXPECT_TRUE(gives_dense_result(source, plan));
        EXPECT_TRUE(claim.mesh[0] != 4 || !moves_may_round(source, plan));
      }
    }
    return fails;
  };
  EXPECT_TRUE(fails_at_times());
  claim.mesh = {4, 2};
  EXPECT_FALSE(fails_at_times());
}

TEST(Plans, WithShardedKernelsRunAndSendWhatTheySay) {
  const KernelHarness harness(
      std::make_unique<Runner>(Backend::emulator, Comm::threads, builtin_module(Backend::emulator)), "");
  for (const char* name :
       {"topk", "sort", "argsort", "gather", "scatter_add", "instance_norm", "instance_norm_backward"}) {
    const Op& op = op_named(name);
    const bool sorts = op.name.ends_with("sort");
    int ran = 0;
    for (uint64_t seed = 0; seed < 3000 && ran < 4; ++seed) {
      Sketch call = plain_site(op, seed).call;
      to_builtin_dtypes(op, call);
      // Only a long lane is worth the splitters, or has far more than k elements.
      if (op.inputs.size() == 1 && call.inputs[0]->shape.size() == 1) call.inputs[0]->shape[0] *= 1500;
      const auto source = draw_source(op, call, seed);
      if (!source || rank_count(source->mesh) > 8) continue;
      const Plan plan = plan_cheapest(plan_request(*source), rules_of(op));
      if (!plan.needs_kernel || has_partial(source->inputs[0]->placements)) continue;
      const KernelRun run = harness.run(name, carry_out(*source, plan), {.most_steps = INT64_MAX});
      ASSERT_EQ(run.outcome.status, Status::passed) << run.outcome.message << to_json(plan.claim);
      int64_t sent = 0;
      int64_t planned = 0;
      for (const std::vector<Traffic>& rank : run.traffic) {
        for (const Traffic& traffic : rank) sent += traffic.bytes;
      }
      for (const Collective& collective : plan.kernel_traffic) planned += collective.bytes;
      EXPECT_TRUE(sorts ? sent <= planned : sent == planned)
          << sent << " of " << planned << to_json(plan.claim);
      ++ran;
    }
    EXPECT_EQ(ran, 4) << name;
  }
}

}  // namespace
}  // namespace spmdcheck::detail
