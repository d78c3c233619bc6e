#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "spmdcheck/core/dtype.h"
#include "spmdcheck/core/shape.h"

namespace spmdcheck {

struct TensorType {
  Shape shape;
  DType dtype = DType::float64;

  int ndim() const { return shape.size(); }
  bool is_empty() const { return std::find(shape.begin(), shape.end(), 0) != shape.end(); }

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

/// Of a shape that need not be stored. Throws OpError for a negative size, or for a product past 63 bits, in
/// which an empty dim counts as 1.
int64_t stated_numel(const Shape& shape);
/// Throws OpError for a negative size or more than kMaxElements.
int64_t checked_numel(const Shape& shape);

/// A dense row-major tensor. Floating dtypes are held as double, and the others as int64_t.
/// Writing does not round: rules are judged in that wider arithmetic, and `rounded` gives what a device
/// stores.
class Tensor {
 public:
  /// All zeros. Throws as `checked_numel` does.
  Tensor(const Shape& shape, DType dtype);
  /// Throws OpError unless there is one value for each element.
  Tensor(const Shape& shape, DType dtype, const std::vector<double>& values);

  const TensorType& type() const { return type_; }
  const Shape& shape() const { return type_.shape; }
  DType dtype() const { return type_.dtype; }
  int ndim() const { return type_.shape.size(); }
  int64_t numel() const { return static_cast<int64_t>(bytes_.size() / kCell); }

  /// The elements. T must be the type that holds this dtype: see `with_storage_type`.
  template <class T>
  std::span<T> values() {
    require_storage<T>();
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / kCell};
  }
  template <class T>
  std::span<const T> values() const {
    require_storage<T>();
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / kCell};
  }

  /// The element at a flat offset, whatever the dtype. Integers past 2^53 need `values`.
  double get(int64_t at) const {
    return is_floating(type_.dtype) ? values<double>()[at] : static_cast<double>(values<int64_t>()[at]);
  }
  void set(int64_t at, double value) {
    if (is_floating(type_.dtype)) {
      values<double>()[at] = value;
    } else {
      values<int64_t>()[at] = static_cast<int64_t>(value);
    }
  }

  /// Copies `count` elements, bit for bit, from a tensor of the same dtype.
  void copy(int64_t at, const Tensor& from, int64_t from_at, int64_t count = 1) {
    if (count > 0) std::memcpy(&bytes_[at * kCell], &from.bytes_[from_at * kCell], count * kCell);
  }

  /// Same shape, dtype and bits.
  friend bool operator==(const Tensor& a, const Tensor& b) {
    return a.type_ == b.type_ &&
           (a.bytes_.empty() || std::memcmp(a.bytes_.data(), b.bytes_.data(), a.bytes_.size()) == 0);
  }

 private:
  static constexpr size_t kCell = 8;

  template <class T>
  void require_storage() const {
    static_assert(std::is_same_v<T, int64_t> || (!std::is_integral_v<T> && sizeof(T) == kCell));
    if (is_floating(type_.dtype) == std::is_same_v<T, int64_t>) throw_wrong_storage();
  }
  [[noreturn]] void throw_wrong_storage() const;

  TensorType type_;
  std::vector<unsigned char> bytes_;
};

/// Every element as its dtype stores it.
Tensor rounded(Tensor tensor);

/// Whether every element is finite and inside the range of its dtype.
bool in_range(const Tensor& tensor);

/// Whether no element is infinite or NaN.
bool is_finite(const Tensor& tensor);

/// One element, with as many digits as identify it: "2", "0.1", "nan", "-inf", "true".
std::string element_to_string(const Tensor& tensor, int64_t at);

/// As in "[[0 1] [2 3]]", with fractions cut to six digits.
std::string to_string(const Tensor& tensor);

}  // namespace spmdcheck
