// What a proof rests on: the ops' formulas, the laws of the splits, and the reading of guards.
#include <csignal>
#include <cstdlib>

#include "spmdcheck/core/layout/layout.h"
#include "spmdcheck/oracles/formula/formula.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/generator.h"
#include "spmdcheck/props/prove/cuts.h"
#include "spmdcheck/props/prove/prove.h"
#include "spmdcheck/props/shrink/shrink.h"
#include "spmdcheck/props/subjects/subjects.h"
#include "support/helpers.h"

namespace spmdcheck::detail {
namespace {

/// SPMDCHECK_EFFORT=20 runs twenty times as many.
int times_effort(int count) {
  const char* effort = std::getenv("SPMDCHECK_EFFORT");
  return effort != nullptr ? count * std::atoi(effort) : count;
}

std::vector<const Op*> ops_with_rules() {
  std::vector<const Op*> ops = all_ops();
  std::erase_if(ops, [](const Op* op) { return catalog_rules(*op).empty(); });
  return ops;
}

TEST(Formulas, AreWhatTheOraclesCompute) {
  std::vector<const Op*> ops = ops_with_rules();
  for (const char* name : {"cat", "stack", "_foreach_norm"})
    ops.push_back(&op_with_inputs(op_named(name), 3));
  for (const char* name : {"_foreach_add", "_foreach_max"}) ops.push_back(&op_named(name));
  for (const size_t parts : {1, 3}) ops.push_back(&op_with_outputs(op_named("split"), parts));
  for (const Op* op : ops) {
    const bool is_slow = op->name.ends_with("attention_backward");
    EXPECT_EQ(formula_fault(*op, 1, times_effort(is_slow ? 12 : 120)), std::nullopt) << op->name;
  }
}

Op planted(const char* name, const std::function<void(FormulaCall&)>& formula) {
  Op op = op_named(name);
  op.name = std::string("planted_") + name;
  op.formula = formula;
  return op;
}

TEST(Formulas, AWrongOneIsCaught) {
  const auto fault_of = [](const Op& op) { return formula_fault(op, 1, 300).value_or("none"); };
  const auto as_copy = [](FormulaCall& call) {
    call.give(call.input(0).shape, call.input(0).element, call.input(0).is_bool);
  };
  EXPECT_TRUE(has(fault_of(planted("flip", as_copy)), "output["));
  EXPECT_TRUE(has(fault_of(planted("t", as_copy)), "output"));
  EXPECT_TRUE(has(fault_of(planted("unsqueeze", as_copy)), "has shape"));
  EXPECT_TRUE(has(fault_of(planted("silu_backward", elementwise_formula)), "it accepts the call"));
  const auto without_range = [](FormulaCall& call) {
    const FormulaTensor weight = call.input(0);
    const FormulaTensor indices = call.input(1);
    call.give(
        indices.shape.followed_by({weight.shape[1]}),
        [=](const FormulaIndex& i) {
          return choose(within(indices(i.before_last(1)), 0, weight.shape[0]),
                        weight({indices(i.before_last(1)), i[-1]}), 0);
        },
        weight.is_bool);
  };
  EXPECT_TRUE(has(fault_of(planted("embedding", without_range)), "it accepts the call"));

  // It would prove that any dim may be sharded.
  register_op(planted("roll", as_copy));
  EXPECT_TRUE(has(message_of<std::logic_error>([] { prove_rules("planted_roll(R) -> R"); }),
                  "the formula of planted_roll is not its oracle"));
}

TEST(Proofs, OneThatTheSearchContradictsIsAFault) {
  // Its oracle and its formula differ only on more elements than they are compared on.
  Op op = planted("clone", elementwise_formula);
  op.compute = [](const OpCall& call, Outputs& out) {
    out[0] = call.input(0);
    if (out[0].numel() == 131) out[0].set(0, 0);
  };
  register_op(op);
  EXPECT_TRUE(has(message_of<std::logic_error>([] {
                    prove_rules(
                        "planted_clone(S(0)) -> S(0) if input.shape == (131,) and input.dtype == 'float64'");
                  }),
                  "is proved, and yet the search refutes it"));
}

TEST(Proofs, TheLawsOfPiecesHoldForEachSplit) {
  for (const Split split : kSplits) {
    for (int ranks = 1; ranks <= 17; ++ranks) {
      for (int64_t size = 0; size <= 70; ++size) {
        if (extent_of(size, ranks, ranks - 1, split).size < 0) continue;
        for (int rank = 0; rank < ranks; ++rank) {
          const auto [start, length] = extent_of(size, ranks, rank, split);
          ASSERT_TRUE(piece_start(size, ranks, rank, split).is(static_cast<double>(start)));
          ASSERT_TRUE(piece_end(size, ranks, rank, split).is(static_cast<double>(start + length)));
          ASSERT_TRUE(laws_of_pieces(size, ranks, rank, start, start + length).is(1));
        }
      }
    }
  }
}

/// A catalog rule on each of one or two axes, with one placement changed in half of them.
std::optional<Claim> draw_claim(const Op& op, Rng& rng, int64_t least_size) {
  const std::vector<Rule> rules = catalog_rules(op);
  Space space{{}, rng.percent(25) ? Split::balanced : Split::chunk};
  for (int64_t axes = rng.between(1, 2); axes > 0; --axes)
    space.rules.push_back(&rules[rng.between(0, std::ssize(rules) - 1)]);
  space.most_footprint = 60'000;
  space.widest_axis = 8;
  for (int tries = 0; tries < 300; ++tries) {
    RandomChoices choices(rng.next());
    CaseStructure structure;
    replay_structure(space, {}, &choices, kAnyWay, structure);
    Tape tape = structure.tape;
    for (const size_t at : sizes_on(tape))
      tape[at].value =
          least_size > 0 ? rng.between(1, 6) * least_size - rng.between(-3, 1) / 3 : tape[at].value;
    replay_structure(space, tape, &choices, kAnyWay, structure);
    if (!structure.applies()) continue;
    Claim claim = to_claim(space, structure);
    if (vet_claim({claim, {}}) || !can_run(claim, 200'000)) continue;
    const auto slot =
        static_cast<size_t>(rng.between(0, std::ssize(claim.inputs) + std::ssize(claim.outputs) - 1));
    std::optional<Operand> none;
    std::optional<Operand>& input = slot < claim.inputs.size() ? claim.inputs[slot] : none;
    if (rng.percent(50) && input) input->placements = draw_any_placements(choices, input->type, claim.mesh);
    if (rng.percent(50) && slot >= claim.inputs.size()) {
      const size_t output = slot - claim.inputs.size();
      claim.outputs[output] = draw_any_placements(choices, stated_types(claim)[output], claim.mesh);
    }
    if (!vet_claim({claim, {}})) return claim;
  }
  return std::nullopt;
}

TEST(Proofs, NoClaimThatIsRefutedIsProved) {
  Rng rng(1);
  const std::vector<const Op*> ops = ops_with_rules();
  std::array<int, 3> counts{};
  for (int i = 0; i < times_effort(220); ++i) {
    const std::optional<Claim> claim = draw_claim(*ops[i % ops.size()], rng, 0);
    if (!claim) continue;
    const ProofJob job{claim->op, [&] { return attempt_proof(*claim); }};
    const bool is_proved = run_proofs({&job, 1}, 1)[0].proof.is_proved;
    const bool is_refuted =
        check_claim(*claim, {.cases = 64, .jobs = 1, .suggest_fixes = false}).verdict == Verdict::refuted;
    EXPECT_FALSE(is_proved && is_refuted) << to_json(*claim);
    ++counts[is_proved ? 0 : is_refuted ? 1 : 2];
  }
  std::cout << counts[0] << " proved, " << counts[1] << " refuted, " << counts[2] << " neither\n";
  EXPECT_GT(counts[1], times_effort(20));
  EXPECT_GT(counts[0], 8 * counts[2]);
}

TEST(Proofs, ASolverThatOverrunsCostsOnlyItsOwnProof) {
  const Op* op = find_op("neg");
  const auto overrun = [] { return ProofAttempt{{std::raise(SIGXCPU) == 0, "it went on"}}; };
  const std::array<ProofJob, 2> jobs = {{{op, overrun}, {op, [] { return ProofAttempt{{true, "all"}}; }}}};
  const std::vector<ProofAttempt> attempts = run_proofs(jobs, 2);
  EXPECT_TRUE(attempts[0].was_cut_short);
  EXPECT_EQ(attempts[0].proof.text, "the solver overran its limit, and was killed");
  EXPECT_TRUE(attempts[1].proof.is_proved);
}

TEST(ModelSize, TheSmallerClaimsGiveTheVerdictOfTheClaim) {
  Rng rng(2);
  const std::vector<const Op*> ops = ops_with_rules();
  const Options options{.cases = 32, .jobs = 1, .suggest_fixes = false};
  std::array<int, 2> counts{};
  for (int i = 0; i < times_effort(110); ++i) {
    const std::optional<Claim> claim = draw_claim(*ops[i % ops.size()], rng, 6);
    if (!claim) continue;
    const Verdict own = check_claim(*claim, options).verdict;
    const Result scaled = judge_at_model_size(*claim, options).result;
    EXPECT_EQ(scaled.verdict, own) << to_json(*claim);
    // Otherwise it fell back on running the claim itself.
    EXPECT_TRUE(own != Verdict::refuted || scaled.smaller_claim) << to_json(*claim);
    ++counts[own == Verdict::holds ? 0 : 1];
  }
  std::cout << counts[0] << " hold, " << counts[1] << " do not\n";
  EXPECT_GT(std::min(counts[0], counts[1]), times_effort(10));
}

}  // namespace
}  // namespace spmdcheck::detail
