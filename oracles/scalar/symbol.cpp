#include <bit>

#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

/// A quiet NaN that no arithmetic gives.
constexpr uint64_t kTag = uint64_t{0x7ffd} << 48;

thread_local SymbolTable* current = nullptr;

}  // namespace

int64_t Symbol::term() const {
  const uint64_t number = std::bit_cast<uint64_t>(cell_) ^ kTag;
  return number >> 48 == 0 ? static_cast<int64_t>(number) : -1;
}

SymbolTable::SymbolTable() : outer_(std::exchange(current, this)) {}
SymbolTable::~SymbolTable() { current = outer_; }

Symbol SymbolTable::add(Operation operation, Symbol left, Symbol right) {
  terms_.push_back({operation, left, right});
  return std::bit_cast<double>(kTag | (terms_.size() - 1));
}

Symbol calculate(Operation operation, Symbol left, Symbol right) {
  if (left.term() < 0 && right.term() < 0) return calculate(operation, left.cell(), right.cell());
  return current->add(operation, left, right);
}

}  // namespace spmdcheck::detail
