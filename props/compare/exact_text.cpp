#include <fmt/core.h>

#include <cmath>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/compare/compare.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kMostElementsShown = 24;

std::string nested(const Tensor& tensor, int dim, int64_t& at) {
  if (dim == tensor.ndim()) return exact_element(tensor, at++);
  std::string text = "[";
  for (int64_t i = 0; i < tensor.shape()[dim]; ++i) text += (i > 0 ? " " : "") + nested(tensor, dim + 1, at);
  return text + "]";
}

/// A fault that needs a large tensor seldom needs many of its values.
std::string summary(const Tensor& tensor) {
  constexpr size_t kMostExceptions = 3;
  std::string shape = "shape " + to_string(tensor.shape());
  const std::string usual = exact_element(tensor, tensor.numel() / 2);
  std::vector<std::string> exceptions;
  for (int64_t at = 0; at < tensor.numel() && exceptions.size() <= kMostExceptions; ++at) {
    if (std::string text = exact_element(tensor, at); text != usual)
      exceptions.push_back(text + " at " + to_string(coordinates(tensor.shape(), at)));
  }
  if (exceptions.size() > kMostExceptions) return shape;
  return shape + ", all " + usual + (exceptions.empty() ? "" : " but " + join(exceptions));
}

}  // namespace

std::string exact_element(const Tensor& tensor, int64_t at) {
  const double value = round_to(tensor.dtype(), tensor.get(at));
  if (!is_floating(tensor.dtype())) return element_to_string(tensor, at);
  if (std::isnan(value)) return std::signbit(value) ? "-nan" : "nan";
  if (std::isinf(value) || (value == std::trunc(value) && std::abs(value) < 1e9))
    return fmt::format("{:.0f}", value);
  for (int digits = 3;; ++digits) {
    std::string text = fmt::format("{:.{}g}", value, digits);
    const bool in_full = text.find("e+") == std::string::npos || std::abs(value) >= 1e9;
    if (in_full && round_to(tensor.dtype(), std::strtod(text.c_str(), nullptr)) == value) return text;
  }
}

std::string exact_text(const Tensor& tensor) {
  int64_t at = 0;
  return tensor.numel() == 0                   ? to_string(tensor)
         : tensor.numel() > kMostElementsShown ? summary(tensor)
                                               : nested(tensor, 0, at);
}

}  // namespace spmdcheck::detail
