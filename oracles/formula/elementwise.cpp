// The formula of an elementwise op, read off its own oracle.
#include <deque>

#include "spmdcheck/oracles/formula/formula.h"
#include "spmdcheck/oracles/registry/registry.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck {
namespace {

using detail::Operation;
using detail::Symbol;

Formula formula_for(Operation operation, const Formula& a, const Formula& b) {
  using enum detail::FormulaNode::Function;
  switch (operation) {
    case Operation::add:
      return a + b;
    case Operation::subtract:
      return a - b;
    case Operation::multiply:
      return a * b;
    case Operation::divide:
      return a / b;
    case Operation::power:
      return pow(a, b);
    case Operation::greater:
      return maximum(a, b);
    case Operation::lesser:
      return minimum(a, b);
    case Operation::abs:
      return magnitude(a);
    case Operation::nonzero:
      return (a != 0) + 0.0;
    default:
      break;
  }
  constexpr std::array kFunctions = {exp, log, sqrt, sin, cos, tanh, erf};
  return detail::function_of(kFunctions.at(static_cast<int>(operation) - static_cast<int>(Operation::exp)),
                             {a});
}

/// What the oracle does with one element of each input. The variables are those elements, and then `scalars`.
struct Recording {
  std::vector<detail::Term> terms;
  Symbol result;
  std::vector<Formula> scalars;
  /// Whether bool inputs give a bool.
  bool keeps_bool = false;

  Formula replayed(std::vector<Formula> values) const {
    values.insert(values.end(), scalars.begin(), scalars.end());
    const auto value_of = [&](Symbol symbol) {
      return symbol.term() < 0 ? Formula(symbol.cell()) : values[symbol.term()];
    };
    for (const detail::Term& term : std::span(terms).subspan(values.size()))
      values.push_back(formula_for(term.operation, value_of(term.left), value_of(term.right)));
    return value_of(result);
  }
};

bool keeps_bool(const Op& op, Attrs attrs) {
  for (const auto& [name, value] : Attrs(attrs)) {
    if (std::holds_alternative<double>(value)) attrs.set(name, 1.0);
  }
  const TensorType flag{{}, DType::boolean};
  const std::vector<const TensorType*> inputs(op.inputs.size(), &flag);
  try {
    return op.types({inputs, attrs})[0].dtype == DType::boolean;
  } catch (const OpError&) {
    return false;
  }
}

Recording record(const FormulaCall& call) {
  const Op& op = call.op();
  Recording recording;
  detail::SymbolTable table;
  std::deque<Tensor> tensors;
  std::vector<const Tensor*> inputs;
  while (inputs.size() < op.inputs.size()) {
    inputs.push_back(&tensors.emplace_back(Shape{}, DType::float64));
    tensors.back().values<Symbol>()[0] = table.add(Operation::variable);
  }
  Attrs attrs;
  for (const AttrSpec& spec : op.attrs) {
    if (spec.kind == AttrKind::text) {
      attrs.set(spec.name, call.text(spec.name));
    } else if (spec.kind != AttrKind::real && spec.kind != AttrKind::optional_real) {
      throw detail::NoSymbolicForm("an elementwise formula takes only real and text attributes");
    } else if (const std::optional<Formula> scalar = call.optional_number(spec.name)) {
      attrs.set(spec.name, table.add(Operation::variable).cell());
      recording.scalars.push_back(*scalar);
    } else {
      attrs.set(spec.name, {});
    }
  }
  recording.result = run_op(op, {inputs, attrs, /*has_symbols=*/true})[0].values<Symbol>()[0];
  recording.terms = table.all();
  recording.keeps_bool = keeps_bool(op, attrs);
  return recording;
}

}  // namespace

void elementwise_formula(FormulaCall& call) {
  const Recording recording = record(call);
  std::vector<FormulaTensor> inputs;
  FormulaShape shape;
  Formula is_bool = recording.keeps_bool;
  for (size_t i = 0; i < call.op().inputs.size(); ++i) {
    const FormulaTensor& input = inputs.emplace_back(call.input(i));
    shape = i == 0 ? input.shape : detail::broadcast_shapes(call, shape, input.shape);
    is_bool = is_bool && input.is_bool;
  }
  const auto element = [=](const FormulaIndex& at) {
    std::vector<Formula> values;
    values.reserve(inputs.size());
    for (const FormulaTensor& input : inputs)
      values.push_back(inputs.size() == 1 ? input(at) : detail::broadcast_at(input, at));
    const Formula value = recording.replayed(std::move(values));
    return choose(is_bool, value != 0, value);
  };
  call.give(shape, element, is_bool);
}

}  // namespace spmdcheck
