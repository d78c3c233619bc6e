// An op's meaning for every size at once, which is what `spmdcheck prove` reasons about.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "spmdcheck/core/placement.h"
#include "spmdcheck/oracles/op.h"

namespace spmdcheck {

namespace detail {
struct FormulaNode;
struct FormulaArguments;
struct FormulaResults;
}  // namespace detail

/// A truth, an integer or a real number that may depend on unknown sizes and values.
/// In arithmetic a truth counts as 0 or 1, and `/` is the division of reals.
class Formula {
 public:
  enum class Sort : uint8_t { truth, integer, real };

  // NOLINTBEGIN(google-explicit-constructor)
  Formula(int64_t number = 0) : integer_(number) {}
  Formula(int number) : integer_(number) {}
  Formula(bool truth) : sort_(Sort::truth), integer_(truth ? 1 : 0) {}
  Formula(double number) : sort_(Sort::real), real_(number) {}
  // NOLINTEND(google-explicit-constructor)
  Formula(Sort sort, std::shared_ptr<const detail::FormulaNode> node) : sort_(sort), node_(std::move(node)) {}

  Sort sort() const { return sort_; }
  /// Null for a constant.
  const detail::FormulaNode* node() const { return node_.get(); }

  /// These two are for a constant.
  int64_t integer() const { return integer_; }
  double real() const { return sort_ == Sort::real ? real_ : static_cast<double>(integer_); }
  /// Whether it is that constant.
  bool is(double number) const { return node_ == nullptr && real() == number; }

  friend Formula operator+(const Formula& a, const Formula& b);
  friend Formula operator*(const Formula& a, const Formula& b);
  friend Formula operator/(const Formula& a, const Formula& b);
  friend Formula operator-(const Formula& a) { return -1 * a; }
  friend Formula operator-(const Formula& a, const Formula& b) { return a + -b; }

  friend Formula operator==(const Formula& a, const Formula& b);
  friend Formula operator<(const Formula& a, const Formula& b);
  friend Formula operator!=(const Formula& a, const Formula& b) { return !(a == b); }
  friend Formula operator>(const Formula& a, const Formula& b) { return b < a; }
  friend Formula operator<=(const Formula& a, const Formula& b) { return !(b < a); }
  friend Formula operator>=(const Formula& a, const Formula& b) { return !(a < b); }

  friend Formula operator!(const Formula& a);
  friend Formula operator&&(const Formula& a, const Formula& b);
  friend Formula operator||(const Formula& a, const Formula& b) { return !(!a && !b); }

  friend Formula exp(const Formula& x);
  friend Formula log(const Formula& x);
  friend Formula sqrt(const Formula& x);
  friend Formula tanh(const Formula& x);
  friend Formula pow(const Formula& x, const Formula& exponent);

 private:
  Sort sort_ = Sort::integer;
  int64_t integer_ = 0;
  double real_ = 0;
  std::shared_ptr<const detail::FormulaNode> node_;
};

/// condition ? a : b
Formula choose(const Formula& condition, const Formula& a, const Formula& b);
inline Formula maximum(const Formula& a, const Formula& b) { return choose(a < b, b, a); }
inline Formula minimum(const Formula& a, const Formula& b) { return choose(b < a, b, a); }
inline Formula magnitude(const Formula& x) { return choose(x < 0, -x, x); }
/// Whether least <= x < end.
inline Formula within(const Formula& x, const Formula& least, const Formula& end) {
  return least <= x && x < end;
}
/// These two are Python's // and %, on integers.
Formula quotient(const Formula& a, const Formula& b);
Formula modulo(const Formula& a, const Formula& b);
/// The greatest integer that is at most x.
Formula floored(const Formula& x);

/// An integer for each of an unknown number of dims. A dim that is not there has `kMissing`.
template <int kMissing>
struct PerDim {
  PerDim(std::initializer_list<Formula> items = {});

  /// As in Python, a negative dim counts from the end. With no dims, 0 and -1 stand for the same one.
  Formula operator[](const Formula& dim) const;
  PerDim with(const Formula& dim, const Formula& item) const;
  /// With `edit(item)` in the place of that dim's item.
  PerDim edited(const Formula& dim, const std::function<Formula(const Formula&)>& edit) const;
  /// These two take a dim that counts from the start.
  PerDim without(const Formula& dim) const;
  PerDim inserted(const Formula& dim, const Formula& item) const;
  /// The last `count` dims, and all but those.
  PerDim last(const Formula& count) const;
  PerDim before_last(const Formula& count) const;
  PerDim followed_by(const PerDim& back) const;
  Formula equals(const PerDim& other) const;

  Formula ndim;
  /// From the last dim to the first.
  std::array<Formula, kMaxDims> slots;
};

using FormulaShape = PerDim<1>;
using FormulaIndex = PerDim<0>;
extern template struct PerDim<0>;
extern template struct PerDim<1>;

/// For each slot of a shape, whether that dim is meant.
using FormulaDims = std::array<Formula, kMaxDims>;

/// It is called after the op's formula has returned, so it must capture by value.
using ElementFormula = std::function<Formula(const FormulaIndex&)>;

struct FormulaTensor {
  FormulaShape shape;
  ElementFormula element;
  Formula is_bool = false;

  Formula operator()(const FormulaIndex& at) const { return element(at); }
};

/// The terms at every index of `shape`, combined. `order` is that of a norm.
Formula fold_over(Reduction reduction, const FormulaShape& shape, ElementFormula term,
                  const Formula& order = 2);
/// term(0) + ... + term(count - 1)
Formula sum_to(const Formula& count, const std::function<Formula(const Formula&)>& term);

/// What an op's formula reads its arguments from, and gives its outputs to. It must state all that the op
/// requires of sizes and of indices. It may leave out what depends only on dtypes, attributes and numbers
/// of dims, since those are the same on every rank.
class FormulaCall {
 public:
  using Decide = std::function<bool(const Formula&)>;

  FormulaCall(const detail::FormulaArguments& arguments, const Decide& decide,
              detail::FormulaResults& results)
      : arguments_(arguments), decide_(decide), results_(results) {}
  FormulaCall(const FormulaCall&) = delete;
  FormulaCall& operator=(const FormulaCall&) = delete;
  ~FormulaCall() = default;

  const Op& op() const;
  const FormulaTensor& input(size_t i) const;
  const std::optional<FormulaTensor>& optional_input(size_t i) const;
  Formula has_dtype(size_t input, DType dtype) const;
  Formula is_floating(size_t input) const;

  /// An attribute that is a bool, an integer or a real. Throws OpError if it is something else.
  Formula number(std::string_view name) const;
  /// Nothing if it is something else, such as None.
  std::optional<Formula> optional_number(std::string_view name) const;
  /// These two throw OpError as `number` does.
  const std::string& text(std::string_view name) const;
  const FormulaShape& list(std::string_view name) const;
  /// An attribute made non-negative, and required to be one of `count` dims; by default, the first input's.
  Formula dim(std::string_view name = "dim", const std::optional<Formula>& count = {});
  /// An attribute of the kind `dims`.
  const FormulaDims& dims(std::string_view name = "dim") const;

  /// The op rejects any call in which this is false.
  void require(const Formula& condition);
  /// The same for every index of a shape, or every pair of indices of two.
  void require_each(const FormulaShape& shape, const ElementFormula& condition);
  void require_each(const FormulaShape& first, const FormulaShape& second,
                    std::function<Formula(const FormulaIndex&, const FormulaIndex&)> condition);

  /// For a formula that branches. The prover tries both answers.
  bool decide(const Formula& condition) const;

  /// Gives the outputs of another op on some of the inputs. An attribute that this op lacks has its default.
  void give_those_of(const Op& other, const std::vector<size_t>& inputs);

  /// The next output.
  void give(const FormulaShape& shape, ElementFormula element, const Formula& is_bool = false);

 private:
  const detail::FormulaArguments& arguments_;
  const Decide& decide_;
  detail::FormulaResults& results_;
};

/// The formula of an op that maps the elements of its inputs, after broadcasting them to one shape. It runs
/// the op's own `compute` on symbols.
void elementwise_formula(FormulaCall& call);  // NOLINT(readability-redundant-declaration)

}  // namespace spmdcheck
