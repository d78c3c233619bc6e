// Numbers that stand for expressions, so that an oracle can be run to see what it computes.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

namespace spmdcheck::detail {

/// `greater` and `lesser` keep NaN, and `nonzero` gives 1 or 0.
enum class Operation : uint8_t {
  variable,
  add,
  subtract,
  multiply,
  divide,
  power,
  greater,
  lesser,
  abs,
  exp,
  log,
  sqrt,
  sin,
  cos,
  tanh,
  erf,
  nonzero,
};

/// A constant, or the number of a term kept in the bits of a NaN. So it fits in an element of a floating
/// tensor, and whatever only moves elements works on it unchanged.
class Symbol {
 public:
  Symbol(double cell = 0) : cell_(cell) {}

  double cell() const { return cell_; }
  /// Its place in `SymbolTable::all`, or -1 for a constant.
  int64_t term() const;

 private:
  double cell_;
};

struct Term {
  Operation operation;
  Symbol left;
  Symbol right;
};

/// Holds the terms that this thread makes while it lives. A term's operands come before it.
class SymbolTable {
 public:
  SymbolTable();
  SymbolTable(const SymbolTable&) = delete;
  SymbolTable& operator=(const SymbolTable&) = delete;
  ~SymbolTable();

  Symbol add(Operation operation, Symbol left = {}, Symbol right = {});
  const std::vector<Term>& all() const { return terms_; }

 private:
  std::vector<Term> terms_;
  SymbolTable* outer_;
};

/// For an op that would need the value of a symbol: to order it, or to make an integer of it.
struct NoSymbolicForm : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A constant if both operands are, and otherwise a new term.
Symbol calculate(Operation operation, Symbol left, Symbol right = {});

inline Symbol operator+(Symbol a, Symbol b) { return calculate(Operation::add, a, b); }
inline Symbol operator-(Symbol a, Symbol b) { return calculate(Operation::subtract, a, b); }
inline Symbol operator*(Symbol a, Symbol b) { return calculate(Operation::multiply, a, b); }
inline Symbol operator/(Symbol a, Symbol b) { return calculate(Operation::divide, a, b); }
inline Symbol operator-(Symbol a) { return a * -1; }
inline Symbol& operator+=(Symbol& a, Symbol b) { return a = a + b; }

}  // namespace spmdcheck::detail
