#pragma once

#include <optional>

#include "spmdcheck/core/tensor.h"

namespace spmdcheck::detail {

/// Dims [begin, end) of a shape.
Shape dims_between(const Shape& shape, int begin, int end);
/// Throws OpError past the limit on dims.
Shape joined(Shape front, const Shape& back);
/// Throws OpError unless, counting from the end, sizes are equal or 1.
Shape broadcast(const Shape& a, const Shape& b);

/// Throws OpError unless broadcasting to `to` leaves that shape as it is.
void require_broadcasts(const Shape& shape, const Shape& to);

/// Where the elements of a tensor lie in another's row-major storage.
struct View {
  /// The whole of a tensor of this shape.
  explicit View(const Shape& whole);

  void swap_dims(int a, int b);
  /// The shape must broadcast to `to`.
  void expand(const Shape& to);

  Shape shape;
  Shape strides;
  int64_t offset = 0;
};

/// `count` positions along `dim`, `step` apart from `first` on.
View narrowed(const Shape& whole, int dim, int64_t first, int64_t count, int64_t step = 1);

/// Copies the elements that `view` picks to `out`, or to a tensor of their own.
void read(const Tensor& tensor, const View& view, Tensor& out);
Tensor read(const Tensor& tensor, const View& view);
/// The reverse. `values` has as many elements as `view`, and the dtype of `tensor`.
void write(Tensor& tensor, const View& view, const Tensor& values);

/// An operand in the shape and dtype that an op works in. It is copied only if it has to be.
class Conformed {
 public:
  Conformed(const Tensor& tensor, const TensorType& type);

  const Tensor& tensor() const { return copy_ ? *copy_ : *original_; }
  template <class T>
  std::span<const T> values() const {
    return tensor().values<T>();
  }

 private:
  const Tensor* original_;
  std::optional<Tensor> copy_;
};

}  // namespace spmdcheck::detail
