// What is timed: calls, with the way that their inputs are drawn.
#pragma once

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

}  // namespace spmdcheck::detail
