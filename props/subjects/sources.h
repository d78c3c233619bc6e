#pragma once

#include <functional>
#include <vector>

#include "spmdcheck/props/search/share.h"
#include "spmdcheck/props/subjects/rules.h"
#include "spmdcheck/rules/sources/source.h"

namespace spmdcheck::detail {

// Sources are read twice: once so that every fault is listed before any work starts, and once to do the work.
// Neither pass holds more than a batch in memory.

/// The sink for the second pass.
[[noreturn]] inline void changed_since_vetted(const std::string& error) { throw InputError(error); }

/// Returns the number of rules and claims. Every fault goes to `errors`.
int64_t vet_sources(const std::vector<Source>& sources, const Options& options, const ErrorSink& errors);

/// Hands over a result for each rule and claim, in order. The sources must have been vetted.
/// With a `dealer`, only for those that it deals to this process.
void judge_sources(const std::vector<Source>& sources, const Options& options, TimeBudget& budget,
                   const std::function<void(Result)>& take, const CheckPolicy& policy = {},
                   ShareDealer* dealer = nullptr);

/// Hands over a line of JSON with the dense result of each claim, unless there are faults, which go to
/// `errors`.
void evaluate_sources(const std::vector<Source>& sources, const Options& options, const ErrorSink& errors,
                      const std::function<void(const std::string&)>& take);

/// Sets the counterexample's path, or notes why it could not be saved. Does nothing for an empty `folder`.
void save_counterexample(Result& result, const std::string& folder);

}  // namespace spmdcheck::detail
