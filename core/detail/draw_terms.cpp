#include <cmath>

#include "spmdcheck/core/detail/terms.h"

namespace spmdcheck::detail {
namespace {

/// Splits single values. Slot 0 is the term that makes the result come out right.
template <class T>
class TermDrawer {
 public:
  TermDrawer(DType dtype, Reduction reduction, int count, Rng& rng)
      : dtype_(dtype), reduction_(reduction), rng_(rng), terms_(count), gentle_(rng.percent(15)) {
    if constexpr (kFloating) unit_ = rng.percent(25) ? 0.25 : 1;
  }

  const std::vector<T>& draw(T value) {
    if (reduction_ == Reduction::max || reduction_ == Reduction::min) {
      draw_extreme(value);
    } else if (reduction_ == Reduction::prod) {
      draw_factors(value);
    } else if (!draw_addends(value)) {
      scale_addends(value);
    }
    return terms_;
  }

 private:
  static constexpr bool kFloating = std::is_same_v<T, double>;

  bool exact(T value) const { return round_to(dtype_, value) == value; }
  // Far enough from the ends of int64 that the arithmetic below cannot overflow; false for NaN too.
  static bool modest(T value) { return value < 0x1p50 && value > -0x1p50; }
  T sign() { return rng_.percent(50) ? 1 : -1; }
  std::span<T> others() { return std::span(terms_).subspan(1); }

  // Gentle terms lie between 0 and the value, so a Partial index stays in range and its fault shows silently.
  bool draw_addends(T value) {
    if (!modest(value)) return false;
    const T total = reduction_ == Reduction::avg ? value * static_cast<T>(terms_.size()) : value;
    // A value far finer than the other terms would be lost in some orders of adding.
    constexpr T kLargestSum = 1 << 14;
    if (total + kLargestSum - kLargestSum != total) return false;
    T sum = 0;
    for (T& term : others()) {
      const int64_t share =
          gentle_ ? static_cast<int64_t>(total - sum) * rng_.below(3) / 2 : rng_.between(1, 5);
      term = static_cast<T>(share) * (gentle_ ? 1 : sign() * unit_);
      if (!exact(term)) return false;
      sum += term;
    }
    terms_[0] = total - sum;
    return exact(terms_[0]) && terms_[0] + sum == total && total - terms_[0] == sum;
  }

  // For a value with no spare bits: doubling is always exact, short of overflow.
  void scale_addends(T value) {
    const T neutral = reduction_ == Reduction::avg ? value : 0;
    std::fill(terms_.begin(), terms_.end(), neutral);
    terms_[0] = value;
    if (terms_.size() == 1 || (!kFloating && !modest(value))) return;
    if (!std::isfinite(2 * value) || !exact(2 * value)) return;
    terms_[0] = 2 * value;
    terms_[1] = neutral - value;
  }

  void draw_factors(T value) {
    T product = 1;
    for (T& term : others()) {
      term = 1;
      if (!modest(value)) continue;
      T factor = gentle_ ? 1 : sign();
      if constexpr (kFloating) {
        factor = std::ldexp(factor, static_cast<int>(rng_.between(-1, 1)));
      } else {
        factor *= rng_.between(1, 3);
      }
      const T rest = value / factor;
      if (!exact(rest) || rest * factor != value || !modest(product * factor)) continue;
      term = factor;
      product *= factor;
      value = rest;
    }
    terms_[0] = value;
  }

  void draw_extreme(T value) {
    const T away = reduction_ == Reduction::max ? -1 : 1;
    terms_[0] = value;
    for (T& term : others()) {
      term = value;
      if (!modest(value) || rng_.percent(10)) continue;
      T gap = gentle_ || dtype_ == DType::boolean ? 1 : unit_ * static_cast<T>(rng_.between(1, 6));
      if (!gentle_ && dtype_ != DType::boolean && rng_.percent(40)) gap += std::abs(value);
      const T other = kFloating ? round_to(dtype_, value + away * gap) : value + away * gap;
      if (std::isfinite(other) && exact(other) && !(gentle_ && value >= 0 && other < 0)) term = other;
    }
  }

  DType dtype_;
  Reduction reduction_;
  Rng& rng_;
  std::vector<T> terms_;
  bool gentle_;
  T unit_ = 1;
};

}  // namespace

std::vector<Tensor> draw_terms(const Tensor& whole, Reduction reduction, int count, Rng& rng) {
  std::vector<Tensor> terms(count, whole);
  with_storage_type(whole.dtype(), [&]<class T>(T) {
    TermDrawer<T> drawer(whole.dtype(), reduction, count, rng);
    const std::span<const T> values = whole.values<T>();
    for (size_t i = 0; i < values.size(); ++i) {
      int64_t rank = rng.below(count);
      for (T term : drawer.draw(values[i])) {
        terms[rank].values<T>()[i] = term;
        if (++rank == count) rank = 0;
      }
    }
  });
  return terms;
}

}  // namespace spmdcheck::detail
