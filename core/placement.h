#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "spmdcheck/core/dtype.h"
#include "spmdcheck/core/inline_vector.h"

namespace spmdcheck {

inline constexpr int kMaxAxes = 4;

enum class Reduction : uint8_t { sum, avg, prod, max, min, norm };

/// All but the norm, which needs an order.
inline constexpr std::array kReductions = {Reduction::sum, Reduction::avg, Reduction::prod, Reduction::max,
                                           Reduction::min};

std::string_view name_of(Reduction reduction);

/// Whether a tensor of `dtype` can be handed to an op as pending terms: avg and norm need a float, sum and
/// prod no bool.
constexpr bool can_be_partial(DType dtype, Reduction reduction) {
  if (reduction == Reduction::avg || reduction == Reduction::norm) return is_floating(dtype);
  return dtype != DType::boolean || reduction == Reduction::max || reduction == Reduction::min;
}

/// How a tensor lies along one mesh axis.
class Placement {
 public:
  /// Replicated.
  Placement() = default;

  static Placement replicate() { return {}; }
  /// A negative `dim` counts from the end.
  static Placement shard(int dim) { return {Kind::shard, Reduction::sum, dim}; }
  /// `dim` is cut into `factor` groups, and a rank has its slice of each. With one group it is a plain shard.
  static Placement strided(int dim, int factor) { return {Kind::shard, Reduction::sum, dim, factor}; }
  /// A norm is of order 2.
  static Placement partial(Reduction reduction = Reduction::sum) {
    return reduction == Reduction::norm ? norm(2) : Placement(Kind::partial, reduction, 0);
  }
  /// Terms that are not negative, whose `order`-norm is the value. The order is kept to three decimals.
  static Placement norm(double order) {
    return {Kind::partial, Reduction::norm, 0, static_cast<int>(std::lround(order * kThousandths))};
  }
  static bool is_norm_order(double order) {
    return order > 0 && order <= 64 && norm(order).norm_order() == order;
  }

  bool is_replicate() const { return kind_ == Kind::replicate; }
  bool is_shard() const { return kind_ == Kind::shard; }
  bool is_partial() const { return kind_ == Kind::partial; }
  bool is_strided() const { return factor() > 1; }
  bool is_norm() const { return reduction_ == Reduction::norm; }
  /// Whether it is neither strided nor out of turn, so that a piece is one block that the mesh alone decides.
  bool is_plain() const { return !is_strided() && turn_ == 0; }

  /// The sharded dim as written.
  int dim() const { return dim_; }
  /// The sharded dim in a tensor of `ndim` dims; -1 if it has none such, or if this is no shard.
  int dim_in(int ndim) const {
    if (!is_shard() || dim_ < -ndim || dim_ >= ndim) return -1;
    return dim_ < 0 ? dim_ + ndim : dim_;
  }
  Reduction reduction() const { return reduction_; }
  int factor() const { return is_shard() ? amount_ : 1; }
  double norm_order() const { return amount_ / kThousandths; }
  /// Axes that shard one dim cut it by rising turn, and within a turn in the order of the mesh.
  int turn() const { return turn_; }

  /// These two are for a shard.
  Placement with_dim(int dim) const {
    Placement other = *this;
    other.dim_ = dim;
    return other;
  }
  Placement with_turn(int turn) const {
    Placement other = *this;
    other.turn_ = static_cast<uint8_t>(turn);
    return other;
  }

  /// With its dim counted from the start; -1 if a tensor of `ndim` dims has none such.
  Placement wrapped(int ndim) const { return is_shard() ? with_dim(dim_in(ndim)) : *this; }
  /// Whether a tensor of `ndim` dims has the dim that it shards, if any.
  bool fits(int ndim) const { return !is_shard() || dim_in(ndim) >= 0; }
  /// Whether a tensor of this dtype can be split into its terms, if it has any.
  bool fits(DType dtype) const { return !is_partial() || can_be_partial(dtype, reduction_); }
  /// Whether it has terms that are added up; and whether it has terms whose combining may round.
  bool adds() const { return is_partial() && reduction_ <= Reduction::avg; }
  bool rounds() const { return is_norm() || (is_partial() && reduction_ <= Reduction::prod); }
  /// The same in every build.
  uint64_t hash() const {
    return (static_cast<uint64_t>(dim_) << 16 | static_cast<uint64_t>(kind_) << 8 |
            static_cast<uint64_t>(reduction_)) ^
           static_cast<uint64_t>(turn_) << 12 ^ static_cast<uint64_t>(amount_ - 1) << 32;
  }

  friend auto operator<=>(const Placement&, const Placement&) = default;

 private:
  enum class Kind : uint8_t { replicate, shard, partial };

  static constexpr double kThousandths = 1000;

  Placement(Kind kind, Reduction reduction, int dim, int amount = 1)
      : kind_(kind), reduction_(reduction), dim_(dim), amount_(amount) {}

  Kind kind_ = Kind::replicate;
  Reduction reduction_ = Reduction::sum;
  uint8_t turn_ = 0;
  int dim_ = 0;
  /// A shard's factor, or a norm's order.
  int amount_ = 1;
};

/// One placement for each mesh axis.
using Placements = InlineVector<Placement, kMaxAxes>;

/// The usual placements of a tensor of `ndim` dims: R, the plain shards, and the Partials up to P(norm2).
std::vector<Placement> placements_of(int ndim);

inline bool has_partial(const Placements& placements) {
  return std::ranges::any_of(placements, &Placement::is_partial);
}
inline bool has_norm(const Placements& placements) {
  return std::ranges::any_of(placements, &Placement::is_norm);
}
inline bool has_turns(const Placements& placements) {
  return std::ranges::any_of(placements, &Placement::turn);
}
inline bool are_plain(const Placements& placements) {
  return std::ranges::all_of(placements, &Placement::is_plain);
}
inline bool has_rounding_terms(const Placements& placements) {
  return std::ranges::any_of(placements, &Placement::rounds);
}

/// As in "R", "S(1)", "SS(0, 2)", "P(sum)" and "P(norm2)"; or with its turn, "S(0)[1]".
std::string to_string(Placement placement);
/// As in "[S(0), R]", without the brackets for one axis.
std::string to_string(const Placements& placements);

}  // namespace spmdcheck
