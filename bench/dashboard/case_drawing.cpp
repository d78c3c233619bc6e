// The tensors of a counterexample. A rule's outputs are computed again, and a kernel's are in its result.
#include <memory>

#include "spmdcheck/bench/dashboard/drawing.h"
#include "spmdcheck/core/error.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/generate/generate.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kLargestDrawn = 1 << 24;

void add_rule_outputs(const Case& c, const Pieces& inputs, const Outputs& dense, std::span<Figure> outputs) {
  constexpr double kRounding = 1e-9;
  const bool in_dtypes = fails_only_in_dtypes(c);
  for (int rank = 0; rank < rank_count(c.mesh); ++rank) {
    for (Figure& output : outputs) output.pieces.emplace_back();
    try {
      Outputs own = run_rank(c, inputs, dense, rank);
      for (size_t o = 0; o < outputs.size(); ++o)
        outputs[o].pieces.back() = in_dtypes ? rounded(own[o]) : own[o];
    } catch (const OpError&) {
      continue;
    }
  }
  for (size_t o = 0; o < outputs.size(); ++o) {
    outputs[o].whole = assembled(outputs[o].pieces, c.layout(c.outputs[o]));
    outputs[o].slack = kRounding * std::max(1.0, largest_finite(dense[o]));
  }
}

/// Whether a kernel may order an output, or break its ties, unlike the oracle.
bool is_open(const Case& c, size_t output) {
  if (!c.op->ties) return false;
  const TieRule rule = c.op->ties(c.attrs);
  return !rule.sorted || (!rule.stable && output + 1 == c.op->outputs.size());
}

/// A drawing outlives the result that it was made from.
struct OwnedTolerance {
  OwnedTolerance(Case instance, Outputs expected) : c(std::move(instance)), dense(std::move(expected)) {}

  Case c;
  Outputs dense;
  Tolerance tolerance{c, dense};
};

void add_kernel_outputs(const Counterexample& example, const Outputs& dense, std::span<Figure> outputs) {
  const Case& c = example.shrunk;
  const auto judge = std::make_shared<OwnedTolerance>(c, dense);
  for (size_t o = 0; o < outputs.size(); ++o) {
    if (o < example.kernel_outputs.size()) {
      outputs[o].pieces.assign(example.kernel_outputs[o].begin(), example.kernel_outputs[o].end());
      outputs[o].whole = assembled(outputs[o].pieces, c.layout(c.outputs[o]));
    }
    if (is_floating(dense[o].dtype()))
      outputs[o].accepts = [judge, o](int64_t at, double value, double slack) {
        return judge->tolerance.accepts(o, at, value, slack);
      };
    outputs[o].is_open = is_open(c, o);
    // Each term of a Partial is rounded on its own.
    if (has_partial(c.outputs[o]))
      outputs[o].slack = epsilon(dense[o].dtype()) * rank_count(c.mesh) * largest_finite(dense[o]);
  }
}

Drawing drawn(const Counterexample& example, bool is_kernel) {
  const Case& c = example.shrunk;
  Drawing drawing{.mesh = c.mesh,
                  .split = c.split,
                  .element = example.outcome.element,
                  .focus = example.outcome.rank,
                  .is_exact = is_kernel,
                  .ran_here = !is_kernel && example.table.empty()};
  const Pieces inputs = split_inputs(c);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Operand>& input = c.inputs[i];
    if (!input) continue;
    drawing.figures.push_back({c.op->inputs[i].name,
                               std::string(name_of(input->type.dtype)),
                               input->placements,
                               input->values,
                               {inputs[i].begin(), inputs[i].end()}});
  }
  // The op itself crashed on this case, so it must not run again.
  if (!is_kernel && !drawing.ran_here) return drawing;

  const Outputs dense = dense_outputs(!is_kernel && fails_only_in_dtypes(c) ? with_stored_inputs(c) : c);
  for (size_t o = 0; o < dense.size(); ++o) {
    drawing.figures.push_back({.name = c.op->outputs[o],
                               .dtype = std::string(name_of(dense[o].dtype())),
                               .placements = c.outputs[o],
                               .expected = dense[o]});
  }
  const std::span<Figure> outputs = std::span(drawing.figures).last(dense.size());
  is_kernel ? add_kernel_outputs(example, dense, outputs) : add_rule_outputs(c, inputs, dense, outputs);
  return drawing;
}

}  // namespace

std::optional<Drawing> drawing_of(const Result& result) {
  const std::optional<Counterexample>& example = result.counterexample;
  if (!example || !is_fixed(example->shrunk) || footprint(example->shrunk) > kLargestDrawn)
    return std::nullopt;
  try {
    return drawn(*example, !result.backend.empty());
  } catch (const OpError&) {
    return std::nullopt;
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

}  // namespace spmdcheck::detail
