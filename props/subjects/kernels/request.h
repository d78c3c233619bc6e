// `spmdcheck kernels`, from what was asked for to its results.
#pragma once

#include <functional>
#include <optional>

#include "spmdcheck/props/search/time_budget.h"
#include "spmdcheck/props/subjects/kernels/harness.h"
#include "spmdcheck/rules/syntax/rule.h"

namespace spmdcheck::detail {

struct KernelRequest {
  /// Ops or built-in kernels; all of them if there are none.
  std::vector<std::string> names = {};
  /// A user's file, with its op or its rule, and perhaps a guard.
  std::string source = {};
  std::string op = {};
  std::string rule = {};
  std::string guard = {};
  /// Claims to run, in place of a search.
  std::string replay = {};
  Backend backend = Backend::emulator;
  std::optional<Comm> comm = {};
  /// For a debugger or a sanitizer. A crash then ends the run.
  bool no_fork = false;
};

/// Throws InputError if its flags do not go together.
void vet(const KernelRequest& request);

/// Nothing in the processes of an MPI job but the first, which reports for all. `ready` is called just before
/// the search, in that process alone. Throws InputError for a faulty request.
std::optional<std::vector<Result>> verify_kernels(const KernelRequest& request, const Options& options,
                                                  const TimeBudget::Progress& progress = {},
                                                  const std::function<void()>& ready = {});

// kernel_rules.cpp

/// Everything replicated, for a kernel that runs on one rank.
Rule whole_rule(const Op& op, std::string_view guard);

/// The rule of a user's kernel: `rule`, or else the whole rule of `op`, limited by `guard`.
Rule rule_of(const KernelRequest& request);

/// Keeps to the calls that a user's kernel must handle. It cannot read a list or None, so a reduction gets
/// one dim and an optional bound a value.
void to_user_calls(const Op& op, Sketch& sketch);

/// Makes float32, bfloat16 or int64 of any other dtype.
void to_builtin_dtypes(const Op& op, Sketch& sketch);

}  // namespace spmdcheck::detail
