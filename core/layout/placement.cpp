#include "spmdcheck/core/placement.h"

#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"

namespace spmdcheck {

std::string_view name_of(Reduction reduction) {
  constexpr std::array<std::string_view, 6> kNames = {"sum", "avg", "prod", "max", "min", "norm"};
  return kNames[static_cast<size_t>(reduction)];
}

std::vector<Placement> placements_of(int ndim) {
  std::vector<Placement> all = {Placement::replicate()};
  for (int dim = 0; dim < ndim; ++dim) all.push_back(Placement::shard(dim));
  for (const Reduction reduction : kReductions) all.push_back(Placement::partial(reduction));
  all.push_back(Placement::norm(2));
  return all;
}

std::string to_string(Placement placement) {
  if (placement.turn() > 0) return fmt::format("{}[{}]", to_string(placement.with_turn(0)), placement.turn());
  if (placement.is_strided()) return fmt::format("SS({}, {})", placement.dim(), placement.factor());
  if (placement.is_shard()) return fmt::format("S({})", placement.dim());
  if (const double order = placement.norm_order(); placement.is_norm())
    return order == std::floor(order) ? fmt::format("P(norm{})", order) : fmt::format("P(norm({}))", order);
  return placement.is_partial() ? fmt::format("P({})", name_of(placement.reduction())) : "R";
}

std::string to_string(const Placements& placements) {
  const std::string list = detail::join(placements, ", ", [](Placement p) { return to_string(p); });
  return placements.size() == 1 ? list : "[" + list + "]";
}

}  // namespace spmdcheck
