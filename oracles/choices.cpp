#include "spmdcheck/oracles/choices.h"

#include <cmath>

namespace spmdcheck {

int64_t Choices::next(ChoiceKind kind, int64_t lo, int64_t hi, int64_t simplest) {
  if (lo > hi) throw std::logic_error("a generator asked for a choice from an empty range");
  return pick({kind, lo, hi, std::clamp(simplest, lo, hi), ++step_, -1});
}

int64_t Choices::integer(int64_t lo, int64_t hi) { return next(ChoiceKind::integer, lo, hi, 0); }
int64_t Choices::count(int64_t most) { return next(ChoiceKind::count, 0, most, 1); }
int64_t Choices::size(int64_t least) { return next(ChoiceKind::size, least, kLargestSize, 1); }
int Choices::ranks(int least, int most) {
  return static_cast<int>(next(ChoiceKind::ranks, least, most, least));
}

double Choices::real(std::initializer_list<double> usual, double least) {
  // Each number mentioned, just below it, just above, and its negative; and, for `x * 1000 == 7`, ratios of
  // the first few, and for a narrow range, a point between each two.
  const std::span<const double> numbers = mentioned();
  const int64_t near = 4 * std::ssize(numbers);
  const int64_t few = std::min<int64_t>(std::ssize(numbers), 4);
  int64_t picked = option(std::ssize(usual) + near + 2 * few * few);
  if (picked < std::ssize(usual) || few == 0) return usual.begin()[picked];
  picked -= std::ssize(usual);
  double value = 0;
  if (picked < near) {
    const double number = numbers[picked / 4];
    const double nudge = std::isinf(number) ? 0 : (number == 0 ? 1 : std::abs(number)) / 64;
    value = std::array{number - nudge, number, number + nudge, 0 - number}[picked % 4];
  } else {
    const double a = numbers[(picked - near) / few % few];
    const double b = numbers[(picked - near) % few];
    value = picked - near < few * few ? a / b : a + (b - a) / 4;
    if (std::isinf(value)) value = *usual.begin();
  }
  return value >= least ? value : *usual.begin();
}

int64_t Choices::next_incidental(ChoiceKind kind, size_t count) {
  if (count == 0) throw std::logic_error("a generator asked for a choice from an empty range");
  return pick({kind, 0, static_cast<int64_t>(count) - 1, 0, ++step_, -1, /*incidental=*/true});
}

bool Choices::incidentally() { return next_incidental(ChoiceKind::rare, 2) == 1; }
DType Choices::dtype() { return kDTypes[next_incidental(ChoiceKind::option, kDTypes.size())]; }

DType Choices::dtype_among(std::initializer_list<DType> dtypes) {
  return dtypes.begin()[next_incidental(ChoiceKind::option, dtypes.size())];
}

DType Choices::floating_dtype() {
  return dtype_among({DType::float64, DType::float32, DType::float16, DType::bfloat16});
}

int Choices::ndim(int least, int most) {
  return static_cast<int>(next(ChoiceKind::ndim, least, std::min(most, kMaxDims), 1));
}

DimSet Choices::dims_by(ChoiceKind kind, DimSet among) {
  ++step_;
  for (int d = 0; d < kMaxDims; ++d) among[d] = among[d] && pick({kind, 0, 1, 0, step_, d}) == 1;
  return among;
}

Shape Choices::shape(int min_ndim, int max_ndim) {
  const int count = ndim(min_ndim, max_ndim);
  Shape shape;
  for (int d = 0; d < count; ++d) shape.push_back(pick({ChoiceKind::size, 0, kLargestSize, 1, step_, d}));
  return shape;
}

Shape Choices::shape_around(Shape inner) {
  ++step_;
  for (int d = 0; d < inner.size(); ++d) inner[d] += pick({ChoiceKind::slack, 0, kLargestSize, 0, step_, d});
  return inner;
}

int Choices::dim_of(const Shape& shape) {
  return static_cast<int>(next(ChoiceKind::dim, 0, std::max(shape.size(), 1) - 1, 0));
}

}  // namespace spmdcheck
