// What several families of ops share.
#pragma once

#include <cmath>
#include <optional>
#include <string_view>
#include <utility>

#include "spmdcheck/core/tensor.h"
#include "spmdcheck/oracles/call.h"
#include "spmdcheck/oracles/choices.h"
#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/formulas/formulas.h"

namespace spmdcheck::detail {

// Parts that the entries of several families share.

/// An input in which -inf stands for an element that is masked out.
inline InputSpec logits(std::string name) { return {.name = std::move(name), .specials = {-HUGE_VAL}}; }

/// An input that may hold either infinity.
inline InputSpec unbounded(std::string name, Domain domain = Domain::any) {
  return {.name = std::move(name), .domain = domain, .specials = {-HUGE_VAL, HUGE_VAL}};
}

/// An input for which kernels are given only finite values.
inline InputSpec finite_input(std::string name, Domain domain = Domain::any) {
  return {.name = std::move(name), .domain = domain, .finite = true};
}

/// For `Op::types`.
inline OutputTypes like_input(const TypeCall& call) { return {call.input(0)}; }
/// The same, with float32 for an integer or bool.
OutputTypes floating_types(const TypeCall& call);

/// For `Op::compute`: the first input's elements, in order.
inline void copy_input(const OpCall& call, Outputs& out) { out[0].copy(0, call.input(0), 0, out[0].numel()); }

/// For `Op::selects`.
inline bool always(const Attrs& /*attrs*/) { return true; }

// Each of these throws OpError, naming the tensors.

void require_shape(const TensorType& tensor, std::string_view name, const Shape& shape,
                   std::string_view whose);
void require_ndim(const TensorType& tensor, std::string_view name, int least, int most);
void require_dtype(const TensorType& tensor, std::string_view name, DType dtype, std::string_view whose);
void require_dtype(const TensorType& tensor, std::string_view name, DType dtype);
void require_floating(const TensorType& tensor, std::string_view name);
void require_not_bool(const TensorType& tensor, std::string_view name);
/// Unless it is absent, it is floating point and has the shape that `input` calls for.
void require_floats(const TensorType* tensor, std::string_view name, const Shape& shape);

// Parts that the generators of several families share.

/// Any but bool.
DType draw_numeric_dtype(Choices& choices);
/// Mostly `first`, and now and then `second`, which the caller has drawn.
DType draw_mostly(Choices& choices, DType first, DType second);
/// A 16-bit input may have its parameters and statistics in float32.
DType draw_parameter_dtype(Choices& choices, DType input);

std::optional<TensorType> perhaps(Choices& choices, const TensorType& type);

double draw_scalar(Choices& choices);
/// A scalar or, for a floating tensor, an infinity.
double draw_fill(Choices& choices, DType dtype);
double draw_eps(Choices& choices);
/// A shift or a diagonal, which may reach well past a dim of this size.
int64_t draw_offset(Choices& choices, int64_t size);

/// The greatest that is at most `most`. Both are positive.
int64_t greatest_divisor(int64_t number, int64_t most);

/// One input, of any shape and dtype.
Sketch draw_any_tensor(Choices& choices);

/// Draws operands that broadcast to one shape: they may lack leading dims, and have size 1 in others.
class Broadcaster {
 public:
  Broadcaster(Choices& choices, const Shape& whole) : choices_(choices), whole_(whole) {}

  Shape operand() { return draw(/*is_last=*/false); }
  /// It has every size that the earlier ones lack.
  Shape last_operand() { return draw(/*is_last=*/true); }

 private:
  Shape draw(bool is_last);

  Choices& choices_;
  Shape whole_;
  /// The dims that some operand has at their full size.
  DimSet covered_;
  bool has_all_dims_ = false;
};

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

inline DimSet dims_from(int begin, int end) { return DimSet((1U << end) - (1U << begin)); }
inline DimSet only_dim(int dim) { return dims_from(dim, dim + 1); }

/// A tensor as one row for each position along the other dims, holding all its elements along `dims`.
class Rows {
 public:
  /// The elements are cast to `dtype`. The tensor must outlive this.
  Rows(const Tensor& tensor, DimSet dims, DType dtype);
  Rows(const Tensor& tensor, DimSet dims) : Rows(tensor, dims, tensor.dtype()) {}

  int64_t count() const { return count_; }
  int64_t length() const { return length_; }

  template <class T>
  std::span<const T> row(int64_t i) const {
    return elements().values<T>().subspan(i * length_, length_);
  }

  /// Sets `out`, which has as many elements as the tensor, to each row as `edit(i, row)` leaves it.
  template <class T, class F>
  void edit(Tensor& out, const F& edit) const {
    std::optional<Tensor> moved = moved_;
    if (!moved) out.copy(0, elements(), 0, out.numel());
    const std::span<T> rows = (moved ? *moved : out).values<T>();
    for (int64_t i = 0; i < count_; ++i) edit(i, rows.subspan(i * length_, length_));
    if (moved) write(out, view_, *moved);
  }

 private:
  const Tensor& elements() const { return moved_ ? *moved_ : source_.tensor(); }

  Conformed source_;
  View view_;
  std::optional<Tensor> moved_;
  int64_t count_ = 1;
  int64_t length_ = 1;
};

// Each of these throws OpError, naming the tensors.

void require_index_dtype(const TensorType& index, std::string_view name);
/// `index` has as many dims as `other`, and is no larger in any but `except`. An empty index may have any
/// shape.
void require_within(const TensorType& index, const TensorType& other, std::string_view other_name,
                    int except);
[[noreturn]] void throw_out_of_range(int64_t position, int64_t size, int dim);

/// For each element of `index`, in row-major order, calls `f(aimed, beside)` with two flat offsets:
/// in `target`, of the same coordinates with `dim` replaced by the element; in `source`, of the same
/// coordinates.
template <class F>
void for_each_pick(const Tensor& index, int dim, const Shape& target, const Shape& source, const F& f) {
  const std::span<const int64_t> picks = index.values<int64_t>();
  if (picks.empty()) return;
  const int last = std::max(index.ndim(), 1) - 1;
  std::array<int64_t, kMaxDims> target_stride{};
  std::array<int64_t, kMaxDims> source_stride{};
  target_stride[last] = source_stride[last] = 1;
  for (int d = last; d > 0; --d) {
    target_stride[d - 1] = target_stride[d] * target[d];
    source_stride[d - 1] = source_stride[d] * source[d];
  }
  const int64_t pick_stride = std::exchange(target_stride[dim], 0);
  const int64_t column_stride = target_stride[last];
  const int64_t bound = size_along(target, dim);
  const int64_t columns = size_along(index.shape(), last);

  std::array<int64_t, kMaxDims> at{};
  int64_t target_row = 0;
  int64_t source_row = 0;
  for (int64_t row = 0; row < std::ssize(picks); row += columns) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t pick = picks[row + column];
      if (static_cast<uint64_t>(pick) >= static_cast<uint64_t>(bound)) throw_out_of_range(pick, bound, dim);
      f(target_row + column * column_stride + pick * pick_stride, source_row + column);
    }
    for (int d = last - 1; d >= 0; --d) {
      target_row += target_stride[d];
      source_row += source_stride[d];
      if (++at[d] < index.shape()[d]) break;
      target_row -= at[d] * target_stride[d];
      source_row -= at[d] * source_stride[d];
      at[d] = 0;
    }
  }
}

}  // namespace spmdcheck::detail
