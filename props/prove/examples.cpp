// Turns a solver's model into a small call.
#include "spmdcheck/props/prove/rule_call.h"

namespace spmdcheck::detail {
namespace {

/// Adds wishes to a condition for as long as it can still be met. The solver's example always meets it.
class Narrowing {
 public:
  Narrowing(Solver& solver, Formula condition) : solver_(solver), condition_(std::move(condition)) {}

  bool is_possible() { return solver_.ask(condition_) == Solver::Answer::possible; }

  bool prefer(const Formula& wish) {
    try {
      if (!solver_.value_of(wish).is(1) && solver_.ask(condition_ && wish) != Solver::Answer::possible)
        return false;
    } catch (const OutOfSteps&) {
      return false;  // The example so far will do.
    }
    condition_ = condition_ && wish;
    return true;
  }

  /// From below, in ever longer steps and then by halves. It is not negative.
  void minimise(const Formula& number) {
    int64_t low = 0;
    for (int64_t step = 1; low < solver_.value_of(number).integer();
         step = std::min(step, INT64_MAX / 8) * 4) {
      const int64_t middle = low + std::min(step, (solver_.value_of(number).integer() - low) / 2);
      if (!prefer(number <= middle)) low = middle + 1;
    }
    prefer(number <= solver_.value_of(number));
  }

  Shape value_of(const FormulaShape& shape) {
    Shape items;
    for (int64_t slot = solver_.value_of(shape.ndim).integer(); slot-- > 0;)
      items.push_back(solver_.value_of(shape.slots[slot]).integer());
    return items;
  }

  AttrValue value_of(const FormulaAttr& attr, int ndim, bool has_no_dims) {
    if (const auto* text = std::get_if<std::string>(&attr)) return *text;
    if (const auto* list = std::get_if<FormulaShape>(&attr)) return value_of(*list);
    if (const auto* number = std::get_if<Formula>(&attr)) {
      const Formula value = solver_.value_of(*number);
      if (value.sort() == Formula::Sort::truth) return value.is(1);
      return value.sort() == Formula::Sort::real ? AttrValue(value.real()) : value.integer();
    }
    const auto* dims = std::get_if<FormulaDims>(&attr);
    if (dims == nullptr || has_no_dims) return {};
    Shape list;
    for (int dim = 0; dim < std::max(ndim, 1); ++dim) {
      if (solver_.value_of((*dims)[std::max(ndim, 1) - 1 - dim]).is(1)) list.push_back(dim);
    }
    return list.size() == 1 ? AttrValue(list[0]) : list.size() == ndim ? AttrValue() : list;
  }

 private:
  Solver& solver_;
  Formula condition_;
};

}  // namespace

std::optional<Example> RuleCall::example(const Formula& condition, int64_t least,
                                         std::span<const Formula> avoided) {
  constexpr int64_t kStepsOfExample = 4'000'000;
  const SolverContext::Extra steps(solver_.context(), kStepsOfExample);
  const FormulaArguments& whole = call_.whole;
  std::vector<FormulaShape> shapes;
  Formula bounded = scope_.cuts.ranks() <= kMaxStatedRanks && scope_.f <= INT32_MAX;
  for (const std::optional<FormulaTensor>& input : whole.inputs) {
    if (input) shapes.push_back(input->shape);
  }
  for (const AttrSpec& spec : whole.op->attrs) {
    if (spec.kind == AttrKind::output_shape)
      shapes.push_back(std::get<FormulaShape>(whole.attrs.at(spec.name)));
  }
  Narrowing narrowing(solver_, condition && bounded);
  if (!narrowing.is_possible()) return std::nullopt;

  for (size_t i = 0; i < whole.inputs.size(); ++i) {
    const Domain domain = whole.op->inputs[i].domain;
    narrowing.prefer(is_dtype(whole.dtypes[i], is_index(domain)         ? DType::int64
                                               : domain == Domain::mask ? DType::boolean
                                                                        : DType::float64));
  }
  for (const Formula& each : avoided) narrowing.prefer(!each);
  narrowing.minimise(scope_.cuts.ranks());
  const auto has_sizes_from = [](const FormulaShape& shape, int64_t smallest) {
    Formula all = true;
    for (int slot = 0; slot < kMaxDims; ++slot)
      all = all && implies(slot < shape.ndim, shape.slots[slot] >= smallest);
    return all;
  };
  // Nothing is wrong in an empty tensor but its shape.
  for (const FormulaShape& shape : shapes) narrowing.prefer(has_sizes_from(shape, 1));
  for (const FormulaShape& shape : shapes) narrowing.minimise(shape.ndim);
  for (const FormulaShape& shape : shapes) {
    if (narrowing.prefer(has_sizes_from(shape, least))) continue;
    for (int slot = 0; slot < kMaxDims; ++slot)
      narrowing.prefer(implies(slot < shape.ndim, shape.slots[slot] >= least));
  }
  for (const FormulaShape& shape : shapes) {
    for (const Formula& size : shape.slots) narrowing.minimise(size);
  }
  for (const auto& [name, attr] : whole.attrs) {
    const auto* number = std::get_if<Formula>(&attr);
    const auto* list = std::get_if<FormulaShape>(&attr);
    for (const Formula& each : list != nullptr ? std::span<const Formula>(list->slots)
                                               : std::span(number, number != nullptr ? 1 : 0)) {
      if (each.sort() == Formula::Sort::real) {
        narrowing.prefer(each == 0.5) || narrowing.prefer(each == 2) || narrowing.prefer(each == -2);
      } else if (each.sort() == Formula::Sort::integer && !narrowing.prefer(each == 1)) {
        narrowing.prefer(each >= 0);
        narrowing.minimise(magnitude(each));
      }
    }
  }
  narrowing.minimise(scope_.f);

  const auto integer = [&](const Formula& number) { return solver_.value_of(number).integer(); };
  Example found{.ranks = static_cast<int>(integer(scope_.cuts.ranks())),
                .d = integer(scope_.d),
                .e = integer(scope_.e),
                .f = integer(scope_.f)};
  for (size_t i = 0; i < whole.inputs.size(); ++i) {
    const std::optional<FormulaTensor>& input = whole.inputs[i];
    found.call.inputs.emplace_back();
    if (input)
      found.call.inputs.back() = {narrowing.value_of(input->shape), kDTypes.at(integer(whole.dtypes[i]))};
  }
  for (const AttrSpec& spec : whole.op->attrs) {
    found.call.attrs.set(
        spec.name, narrowing.value_of(whole.attrs.at(spec.name), static_cast<int>(integer(shapes[0].ndim)),
                                      solver_.value_of(scope_.has_no_dims).is(1)));
  }
  return found;
}

}  // namespace spmdcheck::detail
