#include <fmt/core.h>

#include <cmath>

#include "spmdcheck/core/distribute.h"
#include "spmdcheck/core/layout/layout.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/compare/comparison.h"
#include "spmdcheck/props/generate/values/values.h"

namespace spmdcheck::detail {
namespace {

/// `slack` is empty, or has an amount for each element.
Outcome value_fault(const Case& c, size_t output, const Tensor& got, const Tensor& wanted,
                    Tolerance& tolerance, const std::vector<double>& slack) {
  const bool floating = is_floating(wanted.dtype());
  const bool signed_zero = c.op->copies && !has_partial_input(c) && !has_partial_output(c);
  const bool from_floats = std::ranges::any_of(
      c.inputs, [](const auto& input) { return input && is_floating(input->type.dtype); });
  const Tensor wrapped = floating ? Tensor({}, wanted.dtype()) : rounded(wanted);
  // An average of integers that is no integer is assembled as a float.
  const Tensor stored = floating || is_floating(got.dtype()) ? got : rounded(got);
  for (int64_t at = 0; at < wanted.numel(); ++at) {
    if (!floating) at = next_difference(stored, wrapped, at);
    if (at < 0) break;
    // Integers wrap, but a float that is converted to one too narrow for it has no defined result.
    if (!floating && from_floats && wrapped.get(at) != wanted.get(at)) continue;
    const double extra = slack.empty() ? 0 : slack[at];
    const bool other_zero =
        signed_zero && got.get(at) == 0 && std::signbit(got.get(at)) != std::signbit(wanted.get(at));
    if (floating && !other_zero && tolerance.accepts(output, at, got.get(at), extra)) continue;
    const double bound = floating ? tolerance.bound(output, at) + extra : 0;
    const std::string message = fmt::format(
        "{} is {} and should be {}{}", element_name(c.op->outputs[output], wanted.shape(), at),
        exact_element(stored, at),
        std::isnan(wanted.get(at)) ? "nan" : exact_element(floating ? wanted : wrapped, at),
        bound > 0 && std::isfinite(got.get(at) - wanted.get(at)) ? fmt::format(", within {:.2g}", bound)
                                                                 : "");
    return {Status::wrong_values, message, -1, Element{c.op->outputs[output], at}};
  }
  return {};
}

/// The pieces of an output, with every replica taken from the one that `rank` would see.
std::vector<Tensor> seen_from(int rank, const std::vector<Tensor>& pieces, const Layout& layout) {
  std::vector<Tensor> seen;
  seen.reserve(pieces.size());
  for (int other = 0; other < std::ssize(pieces); ++other)
    seen.push_back(pieces[first_replica(layout, other) + rank - first_replica(layout, rank)]);
  return seen;
}

/// Each term of a Partial output is rounded on its own.
std::vector<double> slack_for_terms(const Tensor& dense, const std::vector<Tensor>& terms,
                                    const Layout& layout) {
  double roundings = 0;
  for (int axis = 0; axis < layout.mesh.size(); ++axis) {
    const Placement placement = layout.placements[axis];
    if (!placement.rounds()) continue;
    roundings += placement.adds() ? 2 : layout.mesh[axis];
  }
  if (roundings == 0 || !is_floating(dense.dtype())) return {};
  std::vector<Tensor> pieces = terms;
  for (Tensor& piece : pieces) {
    for (double& term : piece.values<double>()) term = std::abs(term);
  }
  const Tensor sizes = assemble(pieces, layout);
  std::vector<double> slack(dense.numel());
  // Terms that only cancel each other must not buy any result a pass.
  constexpr double kLargestTerms = 1024;
  for (int64_t at = 0; at < dense.numel(); ++at) {
    const double size = std::min(sizes.get(at), kLargestTerms * (1 + std::abs(dense.get(at))));
    if (std::isfinite(size)) slack[at] = roundings * unit_roundoff(dense.dtype()) * size;
  }
  return slack;
}

bool has_own_replica(const Case& c, const Pieces& outputs, int rank) {
  for (size_t o = 0; o < outputs.size(); ++o) {
    if (outputs[o][rank] != outputs[o][first_replica(c.layout(c.outputs[o]), rank)]) return true;
  }
  return false;
}

/// Ranks that break a tie in different ways each have a right answer, but not the same one.
Outcome compare_replicas(const Case& c, const Outputs& dense, const Pieces& outputs) {
  Outcome outcome;
  for_each_comparison(c, dense, outputs, [&](const Comparison& pair) {
    const int64_t at = pair.rank < 0 || outcome.failed() ? -1 : next_difference(pair.got, pair.wanted);
    if (at >= 0) outcome = wrong_value(c, pair, at);
  });
  return outcome;
}

}  // namespace

std::string element_name(const std::string& tensor, const Shape& shape, int64_t at) {
  return shape.empty() ? tensor : tensor + to_string(coordinates(shape, at));
}

Outcome accept_outputs(const Case& c, const Outputs& dense, const Pieces& outputs) {
  Tolerance tolerance(c, dense);
  for (int rank = 0; rank < rank_count(c.mesh); ++rank) {
    if (rank > 0 && !has_own_replica(c, outputs, rank)) continue;
    Outputs got;
    for (size_t o = 0; o < dense.size(); ++o) {
      const Layout layout = c.layout(c.outputs[o]);
      got.push_back(assemble(seen_from(rank, outputs[o], layout), layout));
    }
    Outcome fault = c.op->ties ? accept_selection(c, dense, got) : Outcome{};
    for (size_t o = 0; o < dense.size() && !c.op->ties && !fault.failed(); ++o)
      fault = value_fault(c, o, got[o], dense[o], tolerance,
                          slack_for_terms(dense[o], outputs[o], c.layout(c.outputs[o])));
    if (!fault.failed()) continue;
    fault.rank = rank;
    if (rank > 0) fault.message = fmt::format("on rank {}, {}", rank, fault.message);
    return fault;
  }
  return c.op->ties ? compare_replicas(c, dense, outputs) : Outcome{};
}

}  // namespace spmdcheck::detail
