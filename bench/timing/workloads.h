// What is timed: calls, with the way that their inputs are drawn.
#pragma once

#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/rules/claim.h"

namespace spmdcheck::detail {

enum class Collisions : uint8_t { uniform, same_along_rows, half_on_one_slot, all_on_one_slot, distinct };
inline constexpr std::array kCollisions = {Collisions::uniform, Collisions::same_along_rows,
                                           Collisions::half_on_one_slot, Collisions::all_on_one_slot,
                                           Collisions::distinct};
std::string_view name_of(Collisions collisions);

inline constexpr std::array kTimedDTypes = {DType::float32, DType::bfloat16, DType::int64};

struct Workload {
  std::string name;
  /// As the file names it: an op, or a built-in kernel of one.
  std::string kernel;
  const Op* op = nullptr;
  Attrs attrs = {};
  std::vector<std::optional<Shape>> shapes = {};
  DType dtype = DType::float32;
  /// Nothing if the op takes no index.
  std::optional<Collisions> index = {};
};

/// Throws InputError, with the line and the cause. A workload must be for a built-in kernel unless `any_op`.
std::vector<Workload> read_workloads(const std::string& name, std::string_view json, bool any_op);
/// The default set for an empty path, and standard input for "-".
std::vector<Workload> load_workloads(const std::string& path, bool any_op);

// inputs.cpp

Sketch sketch_of(const Workload& workload);
/// On one rank, with values. The same workload and seed give the same case.
Case case_of(const Workload& workload, uint64_t seed);
/// As in "topk(float32 [64, 128256], k=50, dim=1)".
std::string call_text(const Workload& workload);

// A workload as given, and with one thing changed at a time.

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
