#include <fmt/core.h>

#include "spmdcheck/oracles/formula/formula.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck {
namespace {

template <class T>
const T* find_in(const detail::FormulaArguments& arguments, std::string_view name) {
  const auto found = arguments.attrs.find(name);
  if (found == arguments.attrs.end()) throw std::logic_error(fmt::format("it has no attribute {}", name));
  return std::get_if<T>(&found->second);
}

template <class T>
const T& required_in(const detail::FormulaArguments& arguments, std::string_view name) {
  const T* value = find_in<T>(arguments, name);
  if (value == nullptr) throw OpError(fmt::format("{} has the wrong form", name));
  return *value;
}

detail::FormulaAttr constant_attr(const AttrValue& given) {
  const auto convert = []<class T>(const T& value) -> detail::FormulaAttr {
    if constexpr (std::is_same_v<T, Shape>) {
      return detail::constant_shape(value);
    } else if constexpr (std::is_arithmetic_v<T>) {
      return Formula(value);
    } else {
      return value;
    }
  };
  return std::visit(convert, given);
}

FormulaDims constant_dims(const AttrValue& value, int ndim) {
  const auto* one = std::get_if<int64_t>(&value);
  const auto* list = std::get_if<Shape>(&value);
  const Shape given = one != nullptr ? Shape{*one} : list != nullptr ? *list : Shape{};
  FormulaDims dims;
  for (int slot = 0; slot < kMaxDims; ++slot) dims[slot] = given.empty() && slot < ndim;
  for (const int64_t dim : given) dims[std::max(ndim, 1) - 1 - wrap_dim(dim, ndim)] = true;
  return dims;
}

}  // namespace

const Op& FormulaCall::op() const { return *arguments_.op; }

const FormulaTensor& FormulaCall::input(size_t i) const {
  const std::optional<FormulaTensor>& given = optional_input(i);
  if (!given) throw_absent_input(i);
  return *given;
}

const std::optional<FormulaTensor>& FormulaCall::optional_input(size_t i) const {
  return arguments_.inputs.at(i);
}

Formula FormulaCall::has_dtype(size_t input, DType dtype) const {
  return detail::is_dtype(arguments_.dtypes.at(input), dtype);
}

Formula FormulaCall::is_floating(size_t input) const {
  return detail::is_floating(arguments_.dtypes.at(input));
}

Formula FormulaCall::number(std::string_view name) const { return required_in<Formula>(arguments_, name); }

std::optional<Formula> FormulaCall::optional_number(std::string_view name) const {
  const auto* value = find_in<Formula>(arguments_, name);
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

const std::string& FormulaCall::text(std::string_view name) const {
  return required_in<std::string>(arguments_, name);
}

const FormulaShape& FormulaCall::list(std::string_view name) const {
  return required_in<FormulaShape>(arguments_, name);
}

Formula FormulaCall::dim(std::string_view name, const std::optional<Formula>& count) {
  const Formula given = number(name);
  const Formula dims = maximum(count.value_or(input(0).shape.ndim), 1);
  require(within(given, -dims, dims));
  return choose(given < 0, given + dims, given);
}

const FormulaDims& FormulaCall::dims(std::string_view name) const {
  return required_in<FormulaDims>(arguments_, name);
}

void FormulaCall::require(const Formula& condition) {
  results_.requirement = results_.requirement && condition;
}

void FormulaCall::require_each(const FormulaShape& shape, const ElementFormula& condition) {
  require_each(shape, {}, [condition](const FormulaIndex& at, const FormulaIndex&) { return condition(at); });
}

void FormulaCall::require_each(const FormulaShape& first, const FormulaShape& second,
                               std::function<Formula(const FormulaIndex&, const FormulaIndex&)> condition) {
  results_.element_requirements.push_back({first, second, std::move(condition)});
}

bool FormulaCall::decide(const Formula& condition) const {
  return condition.node() == nullptr ? !condition.is(0) : decide_(condition);
}

void FormulaCall::give_those_of(const Op& other, const std::vector<size_t>& inputs) {
  detail::FormulaArguments arguments{.op = &other, .attrs = arguments_.attrs};
  for (const size_t i : inputs) {
    arguments.inputs.push_back(optional_input(i));
    arguments.dtypes.push_back(arguments_.dtypes[i]);
  }
  for (const AttrSpec& spec : other.attrs) {
    FormulaDims all;
    for (int slot = 0; slot < kMaxDims; ++slot) all[slot] = slot < input(inputs[0]).shape.ndim;
    arguments.attrs.emplace(
        spec.name, spec.kind == AttrKind::dims ? all : constant_attr(spec.fallback.value_or(AttrValue())));
  }
  FormulaCall call(arguments, decide_, results_);
  other.formula(call);
}

void FormulaCall::give(const FormulaShape& shape, ElementFormula element, const Formula& is_bool) {
  require(shape.ndim <= kMaxDims);
  results_.outputs.push_back({shape, std::move(element), is_bool});
}

namespace detail {

FormulaArguments constant_arguments(const Op& op, const Sketch& call) {
  FormulaArguments arguments{&op};
  for (const std::optional<TensorType>& input : call.inputs) {
    arguments.dtypes.emplace_back(static_cast<int>(input.value_or(TensorType{}).dtype));
    arguments.inputs.emplace_back();
    if (input) arguments.inputs.back() = {constant_shape(input->shape), {}, input->dtype == DType::boolean};
  }
  for (const AttrSpec& spec : op.attrs) {
    const AttrValue& given = *call.attrs.find(spec.name);
    arguments.attrs[spec.name] = spec.kind == AttrKind::dims
                                     ? constant_dims(given, call.inputs[0].value_or(TensorType{}).ndim())
                                     : constant_attr(given);
  }
  return arguments;
}

FormulaResults run_formula(const FormulaArguments& arguments, const FormulaCall::Decide& decide) {
  const Op& op = *arguments.op;
  if (!op.formula) throw NoSymbolicForm(op.name + " has no formula");
  FormulaResults results;
  FormulaCall call(arguments, decide, results);
  op.formula(call);
  if (results.outputs.size() != op.outputs.size()) {
    throw std::logic_error(fmt::format("the formula of {} gave {} outputs, not {}", op.name,
                                       results.outputs.size(), op.outputs.size()));
  }
  return results;
}

}  // namespace detail
}  // namespace spmdcheck
