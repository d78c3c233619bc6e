#pragma once

#include "spmdcheck/props/generate/guard_sampler.h"
#include "spmdcheck/props/search/time_budget.h"
#include "spmdcheck/props/shrink/shrink.h"
#include "spmdcheck/props/subjects/kernels/harness.h"

namespace spmdcheck::detail {

/// A small case gets all the steps, since it is a hang if it runs out of them.
inline constexpr int64_t kSmallFootprint = 600;

/// Each rank is a thread, so an axis is no wider unless a guard asks for it.
inline constexpr int kWidestKernelAxis = 72;

/// One kernel under one rule.
struct KernelSubject {
  /// A built-in kernel's name, or empty.
  std::string kernel;
  /// With the one rule.
  Space space;
  /// Rules for the earlier axes of a larger mesh.
  std::vector<const Rule*> partners = {};
  /// Sizes that the kernel's source mentions.
  std::vector<int64_t> numbers = {};
  /// Unless the options say otherwise: this many cases, or as many as these steps pay for.
  int64_t cases = 0;
  int64_t steps = 0;
  int64_t most_footprint = kLargestFootprint;
  /// Otherwise the first failure ends the search, and is reported as it was drawn.
  bool shrinks = true;
};

/// The result lacks its file and line.
Result judge_kernel(const KernelHarness& harness, const KernelSubject& subject, const Options& options,
                    int threads, TimeBudget& budget);

/// Runs one claim under many schedules, and with many values if it leaves them open.
Result replay_claim(const KernelHarness& harness, const std::string& kernel, const Claim& claim,
                    const Options& options);

/// Says what was judged, and where it ran.
Result labelled(Result result, const KernelHarness& harness, const Op& op, std::string rule);

// counterexample.cpp

/// Makes `result` a refutation, with the smallest failure of the same kind that can be found; and if
/// `keeps_places`, at the same places in the kernel.
void refute_kernel(Result& result, const KernelHarness& harness, const KernelSubject& subject,
                   const GuardSampler& sampler, Attempt failure, KernelRun run, uint64_t seed,
                   bool keeps_places = false);

/// The same, with this very case.
void refute_with(Result& result, const KernelHarness& harness, Case c, const KernelRun& run,
                 std::string variables = {});

}  // namespace spmdcheck::detail
