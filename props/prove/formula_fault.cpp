// Holds an op's formula to its oracle.
#include <fmt/core.h>

#include <cmath>

#include "spmdcheck/oracles/formula/formula.h"
#include "spmdcheck/props/drivers.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/prove/prove.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kLargestCompared = 100;

/// A formula may read outside a tensor only where it makes no use of what it gets.
ElementFormula elements_of(const Tensor& tensor) {
  return [&tensor, shape = constant_shape(tensor.shape())](const FormulaIndex& at) -> Formula {
    int64_t offset = 0;
    for (int slot = kMaxDims - 1; slot >= 0; --slot) {
      const Formula& position = at.slots[slot];
      if (position.sort() == Formula::Sort::real || !within(position, 0, shape.slots[slot]).is(1))
        return is_floating(tensor.dtype()) ? Formula(std::nan("")) : Formula(int64_t{1} << 20);
      offset = offset * shape.slots[slot].integer() + position.integer();
    }
    return is_floating(tensor.dtype()) ? Formula(tensor.get(offset))
                                       : Formula(tensor.values<int64_t>()[offset]);
  };
}

bool accepts(const FormulaResults& results) {
  bool all = results.requirement.is(1);
  for (const FormulaResults::ForEach& each : results.element_requirements) {
    if (!all) break;
    for_each_index(each.first, [&](const FormulaIndex& first) {
      for_each_index(each.second,
                     [&](const FormulaIndex& second) { all &= each.condition(first, second).is(1); });
    });
  }
  return all;
}

std::optional<std::string> difference(const std::string& name, const FormulaTensor& got,
                                      const Tensor& wanted) {
  if (!got.shape.equals(constant_shape(wanted.shape())).is(1))
    return fmt::format("{} has shape {}, not {}", name, to_string(known_shape(got.shape)),
                       to_string(wanted.shape()));
  if (got.is_bool.is(1) != (wanted.dtype() == DType::boolean)) return "only one of them has a bool " + name;
  std::optional<std::string> found;
  int64_t at = 0;
  for_each_index(got.shape, [&](const FormulaIndex& index) {
    const double right = wanted.get(at++);
    if (found || at > kLargestCompared) return;
    const Formula value = got(index);
    // Integers wrap, which a formula leaves out.
    if (value.node() != nullptr ||
        (!is_floating(wanted.dtype()) && std::isfinite(value.real()) && std::abs(value.real()) > 0x1p52))
      return;
    const bool agree = std::isfinite(right) ? std::abs(value.real() - right) <= 1e-6 * (1 + std::abs(right))
                                            : !std::isfinite(value.real());
    if (!agree)
      found = fmt::format("{}{} is {}, not {}", name, to_string(coordinates(wanted.shape(), at - 1)),
                          value.real(), right);
  });
  return found;
}

/// `dtypes` are those of the outputs before any size was changed. They must not depend on sizes.
std::optional<std::string> fault_on(const Case& c, std::vector<DType>& dtypes) {
  const Evaluation evaluation;
  std::optional<Outputs> dense;
  try {
    dense = dense_outputs(c);
  } catch (const OpError&) {
    if (dtypes.empty()) return std::nullopt;
  }
  FormulaArguments arguments = constant_arguments(*c.op, sketch_of(c));
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    const std::optional<Operand>& input = c.inputs[i];
    std::optional<FormulaTensor>& tensor = arguments.inputs[i];
    if (input && input->values && tensor) tensor->element = elements_of(*input->values);
  }
  const FormulaResults results = run_formula(arguments, [](const Formula&) -> bool {
    throw std::logic_error("a formula decides on what is no constant");
  });
  if (accepts(results) != dense.has_value()) return dense ? "it rejects the call" : "it accepts the call";
  for (size_t o = 0; dense && o < dense->size(); ++o) {
    if (dtypes.size() == o) dtypes.push_back((*dense)[o].dtype());
    if (dtypes[o] != (*dense)[o].dtype()) return "a dtype depends on the sizes";
    if (auto found = difference(c.op->outputs[o], results.outputs[o], (*dense)[o])) return found;
  }
  return std::nullopt;
}

/// As a rank's call may differ from the whole: in its sizes, and in its values, which may be terms.
void disturb(Case& c, Rng& rng) {
  const int64_t from = rng.between(0, 4);
  const int64_t to = rng.between(0, 4);
  const int percent = rng.percent(50) ? 100 : 30;
  const auto resized = [&](Shape shape) {
    for (int64_t& size : shape) size = size == from && rng.percent(percent) ? to : size;
    return shape;
  };
  for (const AttrSpec& attr : c.op->attrs) {
    if (attr.kind == AttrKind::output_shape) c.attrs.set(attr.name, resized(c.attrs.get<Shape>(attr.name)));
  }
  for (std::optional<Operand>& input : c.inputs) {
    if (!input || !input->values) continue;
    const Tensor& old = *input->values;
    Tensor values(input->type.shape = resized(old.shape()), old.dtype());
    for (int64_t at = 0; at < values.numel() && old.numel() > 0; ++at) values.copy(at, old, at % old.numel());
    if (values.numel() > 0 && old.dtype() != DType::boolean && rng.percent(25))
      values.set(rng.between(0, values.numel() - 1), static_cast<double>(rng.between(-5, 5)));
    input->values = std::move(values);
  }
}

bool is_small(const Sketch& call) {
  return std::ranges::all_of(
      call.inputs, [](const auto& input) { return !input || volume(input->shape) <= kLargestCompared; });
}

}  // namespace

std::optional<std::string> formula_fault(const Op& op, uint64_t seed, int calls) {
  constexpr int kDisturbances = 3;
  Rng rng(seed);
  for (int drawn = 0, compared = 0; compared < calls; ++drawn) {
    if (drawn > 1000 * calls) return "its generator draws too few small calls to tell";
    RandomChoices choices(rng.next());
    const Sketch call = draw_sketch(op, choices);
    if (!is_small(call)) continue;
    Claim claim{&op, call.attrs, {1}, Split::chunk, {}, {op.outputs.size(), {Placement()}}, ""};
    for (const std::optional<TensorType>& input : call.inputs) {
      claim.inputs.emplace_back();
      if (input) claim.inputs.back() = Operand{.type = *input, .placements = {Placement()}, .finite = true};
    }
    Case drawn_case =
        ValueGenerator(claim).fill(rng.next(), rng.percent(50) ? Emphasis::ordinary : Emphasis::any_special);
    // A formula is not written to avoid overflow.
    for (std::optional<Operand>& input : drawn_case.inputs) {
      if (!input || !input->values || !is_floating(input->type.dtype)) continue;
      for (double& value : input->values->values<double>()) value = std::clamp(value / 4, -3.0, 3.0);
    }
    std::vector<DType> dtypes;
    for (int i = 0; i <= kDisturbances && (i == 0 || !dtypes.empty()); ++i, ++compared) {
      Case c = drawn_case;
      if (i > 0) disturb(c, rng);
      if (const auto fault = is_small(sketch_of(c)) ? fault_on(c, dtypes) : std::nullopt)
        return fmt::format("{}, in {}", *fault, to_json(c));
    }
  }
  return std::nullopt;
}

}  // namespace spmdcheck::detail
