// What `spmdcheck bench` is asked for.
#pragma once

#include "spmdcheck/bench/timing/record.h"
#include "spmdcheck/props/subjects/kernels/request.h"

namespace spmdcheck::detail {

enum class Sweep : uint8_t { size, dtype, index, ranks };
inline constexpr std::array kSweeps = {Sweep::size, Sweep::dtype, Sweep::index, Sweep::ranks};

constexpr std::string_view name_of(Sweep sweep) {
  return std::array<std::string_view, 4>{"size", "dtype", "index", "ranks"}[static_cast<size_t>(sweep)];
}

struct BenchRequest {
  /// Workloads or their ops; all of them if there are none.
  std::vector<std::string> names = {};
  /// A file; empty for the default set.
  std::string workloads = {};
  /// Of this, only a user's kernel and `comm`.
  KernelRequest kernels = {};
  std::optional<Backend> backend = {};
  /// 0 for every core.
  int threads = 0;
  bool vs_torch = false;
  std::string python = "python3";
  std::vector<Sweep> sweeps = {kSweeps.begin(), kSweeps.end()};
  std::vector<double> sizes = {0.001, 0.01, 0.1};
  std::vector<int> ranks = {2, 4};
  std::string history = kHistoryFolder;
  std::string compare = {};
  bool any_machine = false;
};

}  // namespace spmdcheck::detail
