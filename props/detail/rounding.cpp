#include "spmdcheck/props/detail/rounding.h"

#include <cfenv>
#include <cmath>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/props/detail/compare.h"

namespace spmdcheck::detail {
namespace {

constexpr double kNudge = 0x1p-26;
constexpr int kRuns = 8;
/// After two runs, a difference this many times the allowance cannot be down to nudges that happened to
/// cancel.
constexpr double kBeyondDoubt = 1e6;

/// An element that differs by more than its own last digits.
struct Suspect {
  int64_t at;
  double got;
  double wanted;
  /// The most that the two have moved, for each unit of relative change in the inputs.
  double sensitivity = 0;
};

/// By the position of their comparison.
using Suspects = std::vector<std::vector<Suspect>>;

bool rounds_when_combined(const Placements& placements) {
  return std::any_of(placements.begin(), placements.end(), [](Placement p) {
    return p.is_partial() && p.reduction() != Reduction::max && p.reduction() != Reduction::min;
  });
}

/// The relative error that rounding may leave in a double after a sum as long as the largest input; 0 if none
/// rounds.
double rounding_unit(const Case& c) {
  bool rounds = !c.op->copies || std::any_of(c.outputs.begin(), c.outputs.end(), rounds_when_combined);
  int64_t longest = 0;
  for (const auto& input : c.inputs) {
    if (!input) continue;
    rounds |= rounds_when_combined(input->placements);
    longest = std::max(longest, numel(input->type.shape));
  }
  return rounds ? 0x1p-53 * static_cast<double>(256 + longest + rank_count(c.mesh)) : 0;
}

double excess(const Suspect& suspect, double unit) {
  const double difference = std::abs(suspect.got - suspect.wanted);
  const double allowance = unit * (std::abs(suspect.wanted) + suspect.sensitivity);
  return std::isfinite(difference) && allowance > 0 ? difference / allowance : HUGE_VAL;
}

void nudge(Tensor& tensor, Rng& rng) {
  if (!is_floating(tensor.dtype())) return;
  for (double& value : tensor.values<double>()) value *= 1 + kNudge * rng.signed_unit();
}

/// The whole inputs and each rank's pieces are nudged apart, so that terms which cancel are seen to.
void measure_sensitivity(Case c, Pieces inputs, Suspects& suspects, Rng& rng) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (auto& input = c.inputs[i]; input && input->values) nudge(*input->values, rng);
    for (Tensor& piece : inputs[i]) nudge(piece, rng);
  }
  Outputs dense;
  Pieces outputs;
  try {
    dense = dense_outputs(c);
  } catch (const OpError&) {
    return;
  }
  if (run_ranks(c, inputs, dense, outputs) || shape_fault(c, dense, outputs)) return;
  // Terms made from integers or attributes round too, though no nudge to an input reaches them.
  for (size_t o = 0; o < outputs.size(); ++o) {
    if (!rounds_when_combined(c.outputs[o])) continue;
    for (Tensor& term : outputs[o]) nudge(term, rng);
  }
  size_t position = 0;
  for_each_comparison(c, dense, outputs, [&](const Comparison& comparison) {
    for (Suspect& suspect : suspects[position++]) {
      if (suspect.at >= comparison.got.numel()) continue;
      const double moved = std::abs(comparison.got.get(suspect.at) - suspect.got) +
                           std::abs(comparison.wanted.get(suspect.at) - suspect.wanted);
      if (std::isfinite(moved)) suspect.sensitivity = std::max(suspect.sensitivity, moved / kNudge);
    }
  });
}

/// The first comparison with a suspect that exceeds its allowance `times` over, and that element.
std::optional<std::pair<size_t, int64_t>> first_beyond(const Suspects& suspects, double unit, double times) {
  for (size_t position = 0; position < suspects.size(); ++position) {
    for (const Suspect& suspect : suspects[position]) {
      if (excess(suspect, unit) > times) return std::pair(position, suspect.at);
    }
  }
  return std::nullopt;
}

}  // namespace

Outcome judge_differences(const Case& c, const Pieces& inputs, const Outputs& dense, const Pieces& outputs,
                          bool generated) {
  const double unit = rounding_unit(c);
  Suspects suspects;
  std::optional<Outcome> certain;
  for_each_comparison(c, dense, outputs, [&](const Comparison& comparison) {
    const Tensor& got = comparison.got;
    const Tensor& wanted = comparison.wanted;
    suspects.emplace_back();
    for (int64_t at = next_difference(got, wanted); at >= 0 && !certain;
         at = next_difference(got, wanted, at + 1)) {
      const Suspect suspect{at, got.get(at), wanted.get(at)};
      if (unit == 0 || !is_floating(dense[comparison.output].dtype()))
        certain = wrong_value(c, comparison, at);
      if (excess(suspect, unit) > 1) suspects.back().push_back(suspect);
    }
  });
  if (certain) return *certain;

  Rng rng(0);
  std::optional<std::pair<size_t, int64_t>> guilty;
  for (int run = 1; run <= kRuns && !guilty; ++run) {
    if (!first_beyond(suspects, unit, 1)) return {};
    std::feclearexcept(FE_OVERFLOW | FE_UNDERFLOW);
    measure_sensitivity(c, inputs, suspects, rng);
    if (generated && std::fetestexcept(FE_OVERFLOW | FE_UNDERFLOW) != 0)
      return {Status::skipped, "a step on the way overflows"};
    if (run >= 2) guilty = first_beyond(suspects, unit, run == kRuns ? 1 : kBeyondDoubt);
  }
  Outcome outcome;
  size_t position = 0;
  for_each_comparison(c, dense, outputs, [&](const Comparison& comparison) {
    if (guilty && position++ == guilty->first) outcome = wrong_value(c, comparison, guilty->second);
  });
  return outcome;
}

}  // namespace spmdcheck::detail
