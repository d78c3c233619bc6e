#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "spmdcheck/core/dtype.h"
#include "spmdcheck/core/inline_vector.h"

namespace spmdcheck {

inline constexpr int kMaxAxes = 4;

enum class Reduction : uint8_t { sum, avg, prod, max, min };

inline constexpr std::array kReductions = {Reduction::sum, Reduction::avg, Reduction::prod, Reduction::max,
                                           Reduction::min};

std::string_view name_of(Reduction reduction);

/// Whether a tensor of `dtype` can be handed to an op as pending terms: avg needs a float, sum and prod no
/// bool.
constexpr bool can_be_partial(DType dtype, Reduction reduction) {
  if (reduction == Reduction::avg) return is_floating(dtype);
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
  static Placement partial(Reduction reduction = Reduction::sum) { return {Kind::partial, reduction, 0}; }

  bool is_replicate() const { return kind_ == Kind::replicate; }
  bool is_shard() const { return kind_ == Kind::shard; }
  bool is_partial() const { return kind_ == Kind::partial; }

  /// The sharded dim as written.
  int dim() const { return dim_; }
  /// The sharded dim in a tensor of `ndim` dims; -1 if it has none such, or if this is no shard.
  int dim_in(int ndim) const {
    if (!is_shard() || dim_ < -ndim || dim_ >= ndim) return -1;
    return dim_ < 0 ? dim_ + ndim : dim_;
  }
  Reduction reduction() const { return reduction_; }

  friend bool operator==(const Placement&, const Placement&) = default;

 private:
  enum class Kind : uint8_t { replicate, shard, partial };

  Placement(Kind kind, Reduction reduction, int dim) : kind_(kind), reduction_(reduction), dim_(dim) {}

  Kind kind_ = Kind::replicate;
  Reduction reduction_ = Reduction::sum;
  int dim_ = 0;
};

/// One placement for each mesh axis.
using Placements = InlineVector<Placement, kMaxAxes>;

inline bool has_partial(const Placements& placements) {
  return std::any_of(placements.begin(), placements.end(), [](Placement p) { return p.is_partial(); });
}

/// "R", "S(1)" or "P(sum)".
std::string to_string(Placement placement);
/// As in "[S(0), R]", without the brackets for one axis.
std::string to_string(const Placements& placements);

}  // namespace spmdcheck
