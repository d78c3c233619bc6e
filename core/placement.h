#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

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

  /// With its dim counted from the start; -1 if a tensor of `ndim` dims has none such.
  Placement wrapped(int ndim) const { return is_shard() ? shard(dim_in(ndim)) : *this; }
  /// Whether a tensor of `ndim` dims has the dim that it shards, if any.
  bool fits(int ndim) const { return !is_shard() || dim_in(ndim) >= 0; }
  /// Whether a tensor of this dtype can be split into its terms, if it has any.
  bool fits(DType dtype) const { return !is_partial() || can_be_partial(dtype, reduction_); }
  /// Whether it has terms that are added up; and whether it has terms whose combining may round.
  bool adds() const { return is_partial() && reduction_ <= Reduction::avg; }
  bool rounds() const { return is_partial() && reduction_ <= Reduction::prod; }
  /// The same in every build.
  uint64_t hash() const {
    return static_cast<uint64_t>(dim_) << 16 | static_cast<uint64_t>(kind_) << 8 |
           static_cast<uint64_t>(reduction_);
  }

  friend auto operator<=>(const Placement&, const Placement&) = default;

 private:
  enum class Kind : uint8_t { replicate, shard, partial };

  Placement(Kind kind, Reduction reduction, int dim) : kind_(kind), reduction_(reduction), dim_(dim) {}

  Kind kind_ = Kind::replicate;
  Reduction reduction_ = Reduction::sum;
  int dim_ = 0;
};

/// One placement for each mesh axis.
using Placements = InlineVector<Placement, kMaxAxes>;

/// Every placement of a tensor of `ndim` dims, with dims counted from the start: R, the shards, the Partials.
std::vector<Placement> placements_of(int ndim);

inline bool has_partial(const Placements& placements) {
  return std::ranges::any_of(placements, &Placement::is_partial);
}
inline bool has_rounding_terms(const Placements& placements) {
  return std::ranges::any_of(placements, &Placement::rounds);
}

/// "R", "S(1)" or "P(sum)".
std::string to_string(Placement placement);
/// As in "[S(0), R]", without the brackets for one axis.
std::string to_string(const Placements& placements);

}  // namespace spmdcheck
