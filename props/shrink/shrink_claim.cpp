#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/shrink/shrink.h"

namespace spmdcheck::detail {
namespace {

/// A claim with no larger input keeps its shapes, which are part of what it says.
constexpr int64_t kLargestKept = 256;

bool is_large(const Claim& claim) {
  return std::ranges::any_of(
      claim.inputs, [](const auto& input) { return input && numel(input->type.shape) > kLargestKept; });
}

/// Lower is plainer: silent before loud, and then plain values before others.
int obscurity_of_seed(ValueGenerator& generator, uint64_t value_seed) {
  const Outcome outcome = run_claim(generator, value_seed);
  if (!outcome.failed()) return 4;
  return (outcome.status == Status::rank_error ? 2 : 0) +
         (has_plain_values(generator.current(), value_seed) ? 0 : 1);
}

/// A seed with which the claim fails more plainly, if one turns up; or else `value_seed`.
uint64_t plainest_seed(const Claim& claim, ValueGenerator& generator, uint64_t value_seed, Rng& rng) {
  constexpr int64_t kBudget = 6'000'000;
  int64_t tries = is_fixed(claim) ? 0 : std::min<int64_t>(kBudget / (footprint(claim) + 100), 500);
  for (int least = tries > 0 ? obscurity_of_seed(generator, value_seed) : 0; least > 0 && tries > 0;
       --tries) {
    const uint64_t seed = rng.next();
    const int own = obscurity_of_seed(generator, seed);
    if (own < least) std::tie(least, value_seed) = std::pair(own, seed);
  }
  return value_seed;
}

}  // namespace

Outcome run_claim(ValueGenerator& generator, uint64_t value_seed) {
  const Case& c = generator.fill(value_seed);
  Outcome outcome = try_case(c, generator.may_skip());
  // Values that we draw must not be what makes the claim's terms overflow.
  const bool is_modest = !generator.may_skip() || emphasis_of(value_seed) == Emphasis::units;
  return outcome.status == Status::passed && generator.keeps_terms() && is_modest ? judge_in_dtypes(c)
                                                                                  : outcome;
}

Counterexample shrink_claim(const Claim& claim, uint64_t value_seed, uint64_t seed,
                            std::vector<std::string>& notes) {
  Rng rng(seed);
  FailingClaim failing{claim, value_seed};
  if (is_large(claim)) {
    ValueGenerator whole(claim);
    failing.value_seed = plainest_seed(claim, whole, value_seed, rng);
    failing = with_smaller_shapes(failing, run_claim(whole, failing.value_seed).status);
  }
  if (footprint(failing.claim) < footprint(claim))
    notes.push_back("this is a smaller case of the same fault; the claim has " + shapes_text(claim));
  ValueGenerator generator(failing.claim);
  failing.value_seed = plainest_seed(failing.claim, generator, failing.value_seed, rng);
  Outcome outcome = run_claim(generator, failing.value_seed);
  Counterexample example{generator.current(), std::move(outcome)};
  example.recipe = recipe_for(example.shrunk, failing.claim, failing.value_seed);
  if (example.recipe || is_fixed(failing.claim) || !try_case(example.shrunk, generator.may_skip()).failed())
    return example;
  example.shrunk = simplify_values(std::move(example.shrunk), generator);
  example.outcome = try_case(example.shrunk, generator.may_skip());
  return example;
}

}  // namespace spmdcheck::detail
