#include <cmath>

#include "spmdcheck/core/layout/layout.h"

namespace spmdcheck::detail {
namespace {

/// Splits the values of one tensor. Slot 0 is the term that makes the result come out right.
template <class T>
class TermDrawer {
 public:
  TermDrawer(const Tensor& whole, Placement partial, int count, Rng& rng, TermStyle style)
      : dtype_(whole.dtype()),
        reduction_(partial.reduction()),
        order_(partial.norm_order()),
        rng_(rng),
        terms_(count),
        apart_(style.apart),
        nonnegative_(style.nonnegative),
        gentle_(!apart_ && rng.percent(15)) {
    if constexpr (kFloating) {
      unit_ = rng.percent(25) ? style.unit / 4 : style.unit;
    } else {
      unit_ = static_cast<T>(std::clamp(style.unit, 1.0, 0x1p48));
    }
    for (T value : whole.values<T>()) reach_ = modest(value) ? std::max(reach_, std::abs(value)) : reach_;
  }

  const std::vector<T>& draw(T value) {
    if (reduction_ == Reduction::max || reduction_ == Reduction::min) {
      draw_extreme(value);
    } else if (reduction_ == Reduction::prod) {
      draw_factors(value);
    } else if (reduction_ == Reduction::norm) {
      draw_shares(value);
    } else if (!draw_addends(value)) {
      pair_addends(value);
    }
    if (nonnegative_ && std::ranges::any_of(terms_, [](T term) { return term < 0; })) drop_signs(value);
    return terms_;
  }

 private:
  static constexpr bool kFloating = std::is_same_v<T, double>;

  bool exact(T value) const { return std::isfinite(value) && round_to(dtype_, value) == value; }
  /// Small enough that the arithmetic here cannot overflow; false for NaN too.
  static bool modest(T value) {
    return std::abs(static_cast<double>(value)) <= (kFloating ? 0x1p600 : 0x1p60);
  }
  T sign() { return rng_.percent(50) ? 1 : -1; }
  T small() { return unit_ * static_cast<T>(rng_.between(1, 5)); }
  std::span<T> others() { return std::span(terms_).subspan(1); }

  // Gentle terms lie between 0 and the value, so a Partial index stays in range and its fault shows silently.
  bool draw_addends(T value) {
    if (!modest(value)) return false;
    const T total = reduction_ == Reduction::avg ? value * static_cast<T>(terms_.size()) : value;
    // A value far finer or far coarser than the other terms would lose bits in some orders of adding.
    constexpr T kLargestSum = 1 << 14;
    if (total + kLargestSum - kLargestSum != total || (kFloating && std::abs(total) > 0x1p40)) return false;
    T sum = 0;
    for (T& term : others()) {
      const int64_t share = gentle_ ? static_cast<int64_t>(total - sum) * rng_.below(3) / 2 : 0;
      term = gentle_ ? static_cast<T>(share) : sign() * small();
      if (!exact(term)) return false;
      sum += term;
    }
    terms_[0] = total - sum;
    return exact(terms_[0]) && terms_[0] + sum == total;
  }

  // For a value with no bits to spare: two terms made from it, and the rest neutral.
  void pair_addends(T value) {
    const bool average = reduction_ == Reduction::avg;
    const T neutral = average ? value : 0;
    std::fill(terms_.begin(), terms_.end(), neutral);
    terms_[0] = value;
    if (terms_.size() == 1) return;
    const auto take = [&](T first, T second) {
      if (!exact(first) || !exact(second) || first - value != neutral - second) return false;
      terms_[0] = first;
      terms_[1] = second;
      return true;
    };
    if (!std::isfinite(value)) {
      terms_[1] = sign() * small();
    } else if (!modest(value) || !(average ? take(4 * value, -2 * value) : take(2 * value, -value))) {
      // There is no room to double it, so an eighth of its leading bit moves from one term to the other.
      const auto step = static_cast<T>(std::copysign(std::exp2(std::logb(value) - 3), value));
      take(value - step, neutral + step);
    }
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
      if (!exact(rest) || rest * factor != value || std::abs(product * factor) > 0x1p40) continue;
      term = factor;
      product *= factor;
      value = rest;
    }
    terms_[0] = value;
  }

  /// Each term has a share of the value's power, and some have none.
  void draw_shares(T value) {
    double total = 0;
    for (T& term : terms_) {
      term = &term != terms_.data() && !apart_ && rng_.percent(20) ? 0 : static_cast<T>(rng_.between(1, 5));
      total += static_cast<double>(term);
    }
    for (T& term : terms_) term = term == 0 ? 0 : static_cast<T>(value * std::pow(term / total, 1 / order_));
  }

  void drop_signs(T value) {
    for (T& term : terms_) term = reduction_ == Reduction::prod ? std::abs(term) : std::max(term, T{0});
    if (reduction_ > Reduction::avg) return;
    const bool average = reduction_ == Reduction::avg;
    std::ranges::fill(terms_, average ? value : 0);
    terms_[0] = average ? 2 * value : value / 2;
    terms_[1] = average ? 0 : value / 2;
  }

  /// From a step to more than the range of the tensor, so that a rank's terms can be in any order.
  T draw_gap(T value) {
    if (gentle_ || dtype_ == DType::boolean) return 1;
    const int64_t kind = rng_.below(4);
    return small() + (kind < 2    ? 0
                      : kind == 2 ? std::abs(value)
                                  : reach_ * static_cast<T>(rng_.between(1, 3)));
  }

  void draw_extreme(T value) {
    const T away = reduction_ == Reduction::max ? -1 : 1;
    terms_[0] = value;
    for (T& term : others()) {
      term = value;
      if (!apart_ && rng_.percent(10)) continue;
      T other = modest(value) ? value + away * draw_gap(value) : sign() * small();
      if constexpr (kFloating) other = round_to(dtype_, other);
      const bool beyond = reduction_ == Reduction::max ? other > value : other < value;
      if (exact(other) && !beyond && !(gentle_ && value >= 0 && other < 0)) term = other;
    }
  }

  DType dtype_;
  Reduction reduction_;
  double order_;
  Rng& rng_;
  std::vector<T> terms_;
  bool apart_;
  bool nonnegative_;
  bool gentle_;
  T unit_ = 1;
  T reach_ = 0;
};

}  // namespace

std::vector<Tensor> draw_terms(const Tensor& whole, Placement partial, int count, Rng& rng, TermStyle style) {
  std::vector<Tensor> terms(count, whole);
  with_storage_type(whole.dtype(), [&]<class T>(T) {
    TermDrawer<T> drawer(whole, partial, count, rng, style);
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
