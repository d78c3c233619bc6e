#include "spmdcheck/props/detail/report.h"

namespace spmdcheck::detail {

void Summary::count(const Result& result) {
  if (!result.backend.empty()) {
    backend = result.backend;
    comm = result.comm;
  }
  checks += result.checks;
  ++(result.verdict == Verdict::holds ? holds : result.verdict == Verdict::refuted ? refuted : vacuous);
  known += result.known ? 1 : 0;
  if (result.verdict != Verdict::holds || result.bounds.empty()) return;

  // Bounds cannot be ranked, so the summary speaks of two dims where it can.
  constexpr int kDims = 2;
  const auto wide = std::find_if(result.bounds.begin(), result.bounds.end(),
                                 [](const ShapeBound& each) { return each.ndim >= kDims; });
  const ShapeBound own = wide != result.bounds.end() ? *wide : result.bounds.back();
  const ShapeBound least = bound.value_or(own);
  bound = {std::min(least.ndim, own.ndim), std::min(least.size, own.size)};
}

}  // namespace spmdcheck::detail
