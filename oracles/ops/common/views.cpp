#include <fmt/core.h>

#include "spmdcheck/core/error.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

/// Calls `f(position, offset)` for each element of the view, in row-major order.
template <class F>
void walk(const View& view, const F& f) {
  const int64_t count = numel(view.shape);
  const int last = view.shape.size() - 1;
  const int64_t columns = last < 0 ? 1 : view.shape[last];
  const int64_t stride = last < 0 ? 0 : view.strides[last];
  std::array<int64_t, kMaxDims> at{};
  int64_t offset = view.offset;
  for (int64_t row = 0; row < count; row += columns) {
    for (int64_t column = 0; column < columns; ++column) f(row + column, offset + column * stride);
    for (int d = last - 1; d >= 0; --d) {
      offset += view.strides[d];
      if (++at[d] < view.shape[d]) break;
      offset -= at[d] * view.strides[d];
      at[d] = 0;
    }
  }
}

}  // namespace

OutputTypes floating_types(const TypeCall& call) {
  return {{call.input(0).shape, floating_or_default(call.input(0).dtype)}};
}

Shape dims_between(const Shape& shape, int begin, int end) {
  Shape part;
  for (int d = begin; d < end; ++d) part.push_back(shape[d]);
  return part;
}

Shape joined(Shape front, const Shape& back) {
  if (front.size() + back.size() > kMaxDims)
    throw OpError(fmt::format("the result is past the limit of {} dims a tensor", kMaxDims));
  for (int64_t size : back) front.push_back(size);
  return front;
}

Shape broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape shape = a.size() < b.size() ? b : a;
  for (int d = 0; d < shorter.size(); ++d) {
    int64_t& size = shape[d + shape.size() - shorter.size()];
    if (size == 1) size = shorter[d];
    if (shorter[d] != size && shorter[d] != 1)
      throw OpError(fmt::format("shapes {} and {} do not broadcast", to_string(a), to_string(b)));
  }
  return shape;
}

void require_broadcasts(const Shape& shape, const Shape& to) {
  if (broadcast(shape, to) != to)
    throw OpError(fmt::format("shape {} does not broadcast to {}", to_string(shape), to_string(to)));
}

View::View(const Shape& whole) : shape(whole), strides(whole) {
  int64_t stride = 1;
  for (int d = shape.size() - 1; d >= 0; --d) {
    strides[d] = stride;
    stride *= shape[d];
  }
}

void View::swap_dims(int a, int b) {
  std::swap(shape[a], shape[b]);
  std::swap(strides[a], strides[b]);
}

void View::expand(const Shape& to) {
  Shape spread;
  for (int d = shape.size() - to.size(); d < shape.size(); ++d)
    spread.push_back(d < 0 || shape[d] == 1 ? 0 : strides[d]);
  shape = to;
  strides = spread;
}

View narrowed(const Shape& whole, int dim, int64_t first, int64_t count, int64_t step) {
  View view(whole);
  if (whole.empty()) return view;
  view.offset = first * view.strides[dim];
  view.shape[dim] = count;
  if (count > 1) view.strides[dim] *= step;
  return view;
}

void read(const Tensor& tensor, const View& view, Tensor& out) {
  walk(view, [&](int64_t position, int64_t offset) { out.copy(position, tensor, offset); });
}

Tensor read(const Tensor& tensor, const View& view) {
  Tensor out(view.shape, tensor.dtype());
  read(tensor, view, out);
  return out;
}

void write(Tensor& tensor, const View& view, const Tensor& values) {
  walk(view, [&](int64_t position, int64_t offset) { tensor.copy(offset, values, position); });
}

Conformed::Conformed(const Tensor& tensor, const TensorType& type) : original_(&tensor) {
  const auto& [shape, dtype] = type;
  if (tensor.dtype() != dtype) {
    // A 0-dim int64 beside an int32 tensor wraps before the op, not after.
    copy_ = is_floating(dtype) ? cast(tensor, dtype) : rounded(cast(tensor, dtype));
  }
  if (tensor.shape() == shape) return;
  View view(tensor.shape());
  view.expand(shape);
  copy_ = read(this->tensor(), view);
}

}  // namespace spmdcheck::detail
