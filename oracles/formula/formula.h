// What formulas are made of, and how an op's is run.
#pragma once

#include <map>
#include <string>
#include <variant>

#include "spmdcheck/oracles/formula.h"

namespace spmdcheck::detail {

struct FormulaNode {
  enum class Kind : uint8_t {
    unknown,  ///< a variable, or a function of `args` of which nothing is known but `name`
    add,
    multiply,
    quotient,
    modulo,
    floor,
    equal,
    less,
    both,
    negation,
    choice,
    // The rest are atoms: a solver sees them only once they are replaced by unknowns.
    element,   ///< of the tensor `name`: an index's slots, whether it is bool, and whether it is not negative
    function,  ///< `function` of `args`
    fold,      ///< `reduction` of `term` over the shape in `args`: its slots, its ndim, and a norm's order
  };
  enum class Function : uint8_t { reciprocal, exp, log, sqrt, sin, cos, tanh, erf, power, norm };

  Kind kind;
  std::vector<Formula> args;
  std::string name = {};
  Function function = {};
  Reduction reduction = {};
  ElementFormula term = {};
  bool has_atoms = false;

  bool is_atom() const { return kind >= Kind::element; }
};

/// While one lives, this thread works out folds and functions, whose operands must then be constants.
/// Otherwise they stay as they are: a fold may be vast, and a function's value would be rounded.
class Evaluation {
 public:
  Evaluation();
  Evaluation(const Evaluation&) = delete;
  Evaluation& operator=(const Evaluation&) = delete;
  ~Evaluation();

  static bool is_on();

 private:
  bool was_on_;
};

Formula unknown(std::string name, Formula::Sort sort, std::vector<Formula> args = {});
Formula element_of(std::string tensor, Formula::Sort sort, const FormulaIndex& at, const Formula& is_bool,
                   bool is_nonnegative);
Formula function_of(FormulaNode::Function function, std::vector<Formula> args);

/// The same operation on other operands. It must be no atom.
Formula with_args(const Formula& formula, std::vector<Formula> args);

/// Two terms as one. An average is taken for a sum.
Formula combined(Reduction reduction, const Formula& order, const Formula& a, const Formula& b);

inline Formula implies(const Formula& a, const Formula& b) { return !a || b; }
/// items[at], or `otherwise` where there is none such.
Formula pick_from(std::span<const Formula> items, const Formula& at, Formula otherwise);

/// Of a fold.
FormulaShape shape_folded(const FormulaNode& fold);
Formula is_inside(const FormulaIndex& at, const FormulaShape& shape);

/// The shape must be constant. Calls `f` with each index, in row-major order.
void for_each_index(const FormulaShape& shape, const std::function<void(const FormulaIndex&)>& f);
FormulaShape constant_shape(const Shape& shape);
/// The reverse.
Shape known_shape(const FormulaShape& shape);

using FormulaAttr = std::variant<std::monostate, Formula, std::string, FormulaShape, FormulaDims>;

struct FormulaArguments {
  const Op* op = nullptr;
  std::vector<std::optional<FormulaTensor>> inputs = {};
  /// Each is the number of a DType.
  std::vector<Formula> dtypes = {};
  std::map<std::string, FormulaAttr, std::less<>> attrs = {};
};

inline Formula is_dtype(const Formula& number, DType dtype) { return number == static_cast<int>(dtype); }
inline Formula is_floating(const Formula& number) { return number < static_cast<int>(DType::int64); }

/// A call's types and attributes, which the op must accept. Its inputs have no elements yet.
FormulaArguments constant_arguments(const Op& op, const Sketch& call);

struct FormulaResults {
  struct ForEach {
    FormulaShape first;
    FormulaShape second;
    std::function<Formula(const FormulaIndex&, const FormulaIndex&)> condition;
  };

  Formula requirement = true;
  std::vector<ForEach> element_requirements;
  std::vector<FormulaTensor> outputs;
};

/// Throws OpError if the op rejects the form of an attribute, and NoSymbolicForm if it has no formula.
FormulaResults run_formula(const FormulaArguments& arguments, const FormulaCall::Decide& decide);

/// Requires that the shapes broadcast, and gives the result.
FormulaShape broadcast_shapes(FormulaCall& call, const FormulaShape& a, const FormulaShape& b);
/// The element that broadcasting puts at that index.
Formula broadcast_at(const FormulaTensor& tensor, const FormulaIndex& at);

}  // namespace spmdcheck::detail
