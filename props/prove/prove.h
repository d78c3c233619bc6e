// Proofs of rules and claims, for all values.
#pragma once

#include <functional>
#include <span>

#include "spmdcheck/props/check.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {

/// A call that the solver found for a rule. Only an ordinary check can tell whether the rule is wrong on it.
struct Example {
  Sketch call = {};
  int ranks = 2;
  int64_t d = 0;
  int64_t e = 0;
  int64_t f = 2;
  /// The side of the guard that it was found for, in the order of `sides_of`; or -1.
  int side = -1;
};

struct ProofAttempt {
  Proof proof = {};
  /// Whether the solver found that an obligation may fail, and did not just give up.
  bool has_gap = false;
  /// Of a claim with a gap: where that is, as in "output[3] on rank 1". It may be empty.
  std::string place = {};
  std::vector<Example> examples = {};
  /// Its process ended with no answer, so nothing is known.
  bool was_cut_short = false;
};

/// Which examples of a rule are wanted.
enum class Examples : uint8_t {
  none,
  suspects,  ///< calls on which it may be wrong, if it is not proved
  all,       ///< those, and calls that it applies to: one at least for each side of its guard
};

// These are for a ProofJob, and so for a process of their own.

ProofAttempt attempt_proof(const Rule& rule, Split split, Examples wanted);
/// The claim must have been vetted. Any values that it lists are left out of account.
ProofAttempt attempt_proof(const Claim& claim);

struct ProofJob {
  const Op* op;
  std::function<ProofAttempt()> attempt;
};

/// Runs each in a fork of its own, which is killed if the solver overruns its limit. Call this while no other
/// thread is at work. `tick` is called now and then. Throws std::logic_error if a plugin's formula is wrong.
std::vector<ProofAttempt> run_proofs(std::span<const ProofJob> jobs, int processes,
                                     const std::function<void()>& tick = {});

/// How an op's formula differs from its oracle on one of so many calls, some of which the op must reject.
std::optional<std::string> formula_fault(const Op& op, uint64_t seed, int calls);

}  // namespace spmdcheck::detail
