#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "spmdcheck/core/tensor.h"

namespace spmdcheck {

/// None, a bool, an integer, a float, a string or a list of integers.
using AttrValue = std::variant<std::monostate, bool, int64_t, double, std::string, Shape>;

/// As Python writes it.
std::string to_string(const AttrValue& value);

/// An op's arguments that are not tensors.
class Attrs {
 public:
  using Entry = std::pair<std::string, AttrValue>;

  Attrs() = default;
  Attrs(std::initializer_list<Entry> entries) : entries_(entries) {}

  const AttrValue* find(std::string_view name) const {
    for (const Entry& entry : entries_) {
      if (entry.first == name) return &entry.second;
    }
    return nullptr;
  }
  void set(std::string_view name, AttrValue value);

  /// Throws std::logic_error unless there is such an attribute and it holds a T.
  template <class T>
  const T& get(std::string_view name) const {
    const T* value = std::get_if<T>(find(name));
    if (value == nullptr) throw_missing(name);
    return *value;
  }

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  friend bool operator==(const Attrs&, const Attrs&) = default;

 private:
  [[noreturn]] static void throw_missing(std::string_view name);

  std::vector<Entry> entries_;
};

/// A call without its values: what a generator draws, and all that a guard can see.
struct Sketch {
  std::vector<std::optional<TensorType>> inputs;
  Attrs attrs = {};

  friend bool operator==(const Sketch&, const Sketch&) = default;
};

[[noreturn]] void throw_absent_input(size_t i);

/// An op's arguments: whole tensors or one rank's pieces, or only their types. It owns nothing.
template <class Input>
class Arguments {
 public:
  /// A null pointer is an absent input.
  Arguments(std::span<const Input* const> inputs, const Attrs& attrs, bool has_symbols = false)
      : inputs_(inputs), attrs_(&attrs), has_symbols_(has_symbols) {}

  /// Throws std::logic_error if the input is absent.
  const Input& input(size_t i) const {
    if (optional_input(i) == nullptr) throw_absent_input(i);
    return *inputs_[i];
  }
  /// Null if the input is absent.
  const Input* optional_input(size_t i) const { return i < inputs_.size() ? inputs_[i] : nullptr; }
  std::span<const Input* const> inputs() const { return inputs_; }
  /// Whether floating tensors hold symbols in place of numbers.
  bool has_symbols() const { return has_symbols_; }

  const Attrs& attrs() const { return *attrs_; }
  template <class T>
  const T& attr(std::string_view name) const {
    return attrs_->get<T>(name);
  }
  /// The attribute `dim`, made non-negative for the first input. Throws OpError when out of range.
  int dim() const { return wrap_dim(attr<int64_t>("dim"), input(0).ndim()); }

 private:
  std::span<const Input* const> inputs_;
  const Attrs* attrs_;
  bool has_symbols_;
};

using OpCall = Arguments<Tensor>;
using TypeCall = Arguments<TensorType>;

using Outputs = std::vector<Tensor>;
using OutputTypes = std::vector<TensorType>;

/// Like `Outputs{a, b}`, but moves where that would copy.
template <class... Tensors>
Outputs outputs(Tensors... tensors) {
  Outputs result;
  result.reserve(sizeof...(tensors));
  (result.push_back(std::move(tensors)), ...);
  return result;
}

}  // namespace spmdcheck
