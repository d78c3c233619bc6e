#include "spmdcheck/props/generate/values/values.h"

namespace spmdcheck::detail {

int64_t listed_values(const Case& c) {
  int64_t listed = 0;
  for (const std::optional<Operand>& input : c.inputs) {
    if (!input) continue;
    listed += numel(input->type.shape);
    for (const Tensor& piece : input->pieces) listed += piece.numel();
  }
  return listed;
}

Claim without_values(Case c) {
  for (std::optional<Operand>& input : c.inputs) {
    if (input) input = Operand{.type = input->type, .placements = input->placements, .finite = input->finite};
  }
  c.seed.reset();
  return c;
}

std::optional<Claim> recipe_for(const Case& c, Claim open, uint64_t seed, bool is_kernel) {
  if (!is_too_large_to_list(c) || is_fixed(open)) return std::nullopt;
  ValueGenerator generator(open);
  const Case& drawn = is_kernel ? generator.fill_harshly(seed) : generator.fill(seed);
  const auto same = [](const std::optional<Operand>& a, const std::optional<Operand>& b) {
    return !a || !b || (a->values == b->values && a->pieces == b->pieces);
  };
  if (!std::equal(c.inputs.begin(), c.inputs.end(), drawn.inputs.begin(), same)) return std::nullopt;
  open.seed = seed & kSeedBits;
  open.label = c.label;
  open.refutes_kernel = c.refutes_kernel;
  return open;
}

}  // namespace spmdcheck::detail
