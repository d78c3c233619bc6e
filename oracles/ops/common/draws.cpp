#include "spmdcheck/oracles/ops/common/common.h"

namespace spmdcheck::detail {

DType draw_numeric_dtype(Choices& choices) {
  using enum DType;
  return choices.dtype_among({float64, float32, float16, bfloat16, int64, int32});
}

DType draw_mostly(Choices& choices, DType first, DType second) {
  return choices.incidentally() ? second : first;
}

DType draw_parameter_dtype(Choices& choices, DType input) {
  return draw_mostly(choices, input, byte_size(input) == 2 ? DType::float32 : input);
}

std::optional<TensorType> perhaps(Choices& choices, const TensorType& type) {
  return choices.flag() ? std::optional(type) : std::nullopt;
}

double draw_scalar(Choices& choices) { return choices.real({2, 0, 1, -1, 0.5, -2.5}); }
double draw_fill(Choices& choices, DType dtype) {
  const double value = choices.real({2, 0, 1, -1, 0.5, -2.5, -HUGE_VAL, HUGE_VAL});
  return std::isfinite(value) || is_floating(dtype) ? value : 2;
}

double draw_eps(Choices& choices) { return choices.real({1e-5, 1e-3, 0.25, 1e-8}, /*least=*/0); }

int64_t draw_offset(Choices& choices, int64_t size) {
  const int64_t reach = 2 * size + 128;
  return choices.integer(-reach, reach);
}

int64_t greatest_divisor(int64_t number, int64_t most) {
  int64_t best = 1;
  for (int64_t small = 1; small <= most && small * small <= number; ++small) {
    if (number % small != 0) continue;
    if (number / small <= most) return number / small;
    best = small;
  }
  return best;
}

Sketch draw_any_tensor(Choices& choices) { return {{TensorType{choices.shape(), choices.dtype()}}}; }

Shape Broadcaster::draw(bool is_last) {
  int first = 0;
  if (whole_.empty() || (is_last && !has_all_dims_)) {
    choices_.skip(2);
  } else if (choices_.rarely()) {
    first = 1 + choices_.dim_of(whole_);
  } else {
    choices_.skip();
  }
  DimSet may_shrink;
  for (int d = whole_.size() - 1; d >= 0; --d) {
    const bool needed = is_last && !covered_[d] && whole_[d] != 1;
    if (needed) first = std::min(first, d);
    may_shrink[d] = !needed && whole_[d] != 1;
  }
  const DimSet shrunk = choices_.rare_dims(may_shrink >> first << first);
  Shape shape;
  for (int d = first; d < whole_.size(); ++d) {
    shape.push_back(shrunk[d] ? 1 : whole_[d]);
    if (!shrunk[d]) covered_.set(d);
  }
  has_all_dims_ |= first == 0;
  return shape;
}

}  // namespace spmdcheck::detail
