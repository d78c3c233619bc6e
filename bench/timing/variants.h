// A workload as given, and with one thing changed at a time.
#pragma once

#include "spmdcheck/bench/timing/request.h"
#include "spmdcheck/bench/timing/workloads.h"

namespace spmdcheck::detail {

struct Variant {
  /// As in Timing.
  std::string name;
  Workload workload;
  int ranks = 1;
  std::vector<Placements> inputs = {};
  std::vector<Placements> outputs = {};

  /// Gives a case of its workload this mesh and these placements.
  void place(Case& c, Split split) const;
  /// Whether a sharded form is timed, with inputs that could be gathered instead.
  bool can_gather_first() const;
};

/// With about `factor` times the elements. The first dim takes as much of the change as it can, and then the
/// next. Nothing if a tensor would be too large.
std::optional<Workload> scaled(const Workload& workload, double factor);

/// Whether the rule covers the variant's call, with the placements that it has.
bool applies(const Rule& rule, const Variant& variant, Split split);

/// Those that the kernel takes: the user's if there is a `users_rule`, and else the built-in one. Variants
/// that have the same inputs come together.
std::vector<Variant> variants_of(const Workload& workload, const BenchRequest& request,
                                 const Rule* users_rule, Split split);

}  // namespace spmdcheck::detail
