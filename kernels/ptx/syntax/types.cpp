#include <algorithm>
#include <array>

#include "spmdcheck/kernels/ptx/syntax/syntax.h"

namespace spmdcheck::ptx {
namespace {

struct TypeFacts {
  std::string_view name;
  int bits;
};

/// In the order of `Type`.
constexpr std::array<TypeFacts, 27> kTypeFacts = {
    {{"", 0},     {"pred", 1}, {"b8", 8},     {"b16", 16},    {"b32", 32},    {"b64", 64},   {"u4", 4},
     {"u8", 8},   {"u16", 16}, {"u32", 32},   {"u64", 64},    {"s4", 4},      {"s8", 8},     {"s16", 16},
     {"s32", 32}, {"s64", 64}, {"f16", 16},   {"bf16", 16},   {"tf32", 32},   {"f32", 32},   {"f64", 64},
     {"e4m3", 8}, {"e5m2", 8}, {"f16x2", 32}, {"bf16x2", 32}, {"e4m3x2", 16}, {"e5m2x2", 16}}};

}  // namespace

Type type_named(std::string_view word) {
  const auto* found = std::ranges::find(kTypeFacts, word, &TypeFacts::name);
  return found != kTypeFacts.end() ? static_cast<Type>(found - kTypeFacts.begin()) : Type::none;
}

int bits_of(Type type) { return kTypeFacts[static_cast<size_t>(type)].bits; }

Type element_of(Type type) {
  constexpr std::array kElements = {Type::f16, Type::bf16, Type::e4m3, Type::e5m2};
  return is_pair(type) ? kElements[static_cast<size_t>(type) - static_cast<size_t>(Type::f16x2)] : type;
}

}  // namespace spmdcheck::ptx
