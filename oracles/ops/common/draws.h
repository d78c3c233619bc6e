#pragma once

#include <optional>

#include "spmdcheck/oracles/call.h"
#include "spmdcheck/oracles/choices.h"

namespace spmdcheck::detail {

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

}  // namespace spmdcheck::detail
