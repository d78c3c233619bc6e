#include "spmdcheck/core/tensor.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck {
namespace {

void append_nested(std::string& text, const Tensor& tensor, int dim, int64_t& at) {
  if (dim == tensor.ndim()) {
    const double value = tensor.get(at);
    const bool cut = is_floating(tensor.dtype()) && std::isfinite(value);
    text += cut ? detail::short_number(value) : element_to_string(tensor, at);
    ++at;
    return;
  }
  text += '[';
  for (int64_t i = 0; i < tensor.shape()[dim]; ++i) {
    if (i > 0) text += ' ';
    append_nested(text, tensor, dim + 1, at);
  }
  text += ']';
}

}  // namespace

int64_t stated_numel(const Shape& shape) {
  int64_t count = 1;
  for (int64_t size : shape) {
    if (size < 0) throw OpError(fmt::format("shape {} has a negative size", to_string(shape)));
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count))
      throw OpError(fmt::format("the size of shape {} does not fit in 63 bits", to_string(shape)));
  }
  return numel(shape);
}

int64_t checked_numel(const Shape& shape) {
  // Nearly every shape is settled in one pass.
  int64_t count = 1;
  for (int64_t size : shape)
    count = size > 0 && size <= kMaxElements && count <= kMaxElements ? count * size : 0;
  if (count > 0 && count <= kMaxElements) return count;
  if (std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }) && volume(shape) > kMaxElements) {
    throw OpError(fmt::format("shape {} is past the limit of 2^26 elements a tensor", to_string(shape)));
  }
  return stated_numel(shape);
}

Tensor::Tensor(const Shape& shape, DType dtype) : type_{shape, dtype}, bytes_(checked_numel(shape) * kCell) {}

Tensor::Tensor(const Shape& shape, DType dtype, const std::vector<double>& values) : Tensor(shape, dtype) {
  if (std::ssize(values) != numel()) {
    throw OpError(fmt::format("shape {} needs {} values, not {}", to_string(shape), numel(), values.size()));
  }
  for (int64_t i = 0; i < numel(); ++i) set(i, values[i]);
}

void Tensor::throw_wrong_storage() const {
  throw std::logic_error(fmt::format("a {} tensor holds {}", name_of(dtype()),
                                     is_floating(dtype()) ? "double, not int64_t" : "int64_t, not double"));
}

Tensor rounded(Tensor tensor) {
  with_storage_type(tensor.dtype(), [&]<class T>(T) {
    for (T& value : tensor.values<T>()) value = round_to(tensor.dtype(), value);
  });
  return tensor;
}

bool in_range(const Tensor& tensor) {
  bool inside = true;
  if (is_floating(tensor.dtype())) {
    const double largest = largest_finite(tensor.dtype());
    for (double value : tensor.values<double>()) inside &= std::abs(value) <= largest;
  } else if (tensor.dtype() != DType::int64) {
    for (int64_t value : tensor.values<int64_t>()) inside &= round_to(tensor.dtype(), value) == value;
  }
  return inside;
}

bool is_finite(const Tensor& tensor) {
  if (!is_floating(tensor.dtype())) return true;
  // Only an exponent of all ones carries into the sign. Unlike a comparison, this is vectorised.
  constexpr uint64_t kOne = uint64_t{1} << 52;
  uint64_t carries = 0;
  for (double value : tensor.values<double>())
    carries |= (std::bit_cast<uint64_t>(value) & 0x7ff * kOne) + kOne;
  return carries >> 63 == 0;
}

std::string element_to_string(const Tensor& tensor, int64_t at) {
  if (tensor.dtype() == DType::boolean) return tensor.get(at) != 0 ? "true" : "false";
  if (!is_floating(tensor.dtype())) return std::to_string(tensor.values<int64_t>()[at]);
  return std::isnan(tensor.get(at)) ? "nan" : fmt::format("{}", tensor.get(at));
}

std::string to_string(const Tensor& tensor) {
  if (tensor.numel() == 0) return tensor.ndim() == 1 ? "[]" : "empty " + to_string(tensor.shape());
  std::string text;
  int64_t at = 0;
  append_nested(text, tensor, 0, at);
  return text;
}

}  // namespace spmdcheck
