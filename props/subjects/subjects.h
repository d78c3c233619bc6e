// Judging rules and claims.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "spmdcheck/props/search/search.h"
#include "spmdcheck/props/share/share.h"
#include "spmdcheck/rules/claims/claims.h"
#include "spmdcheck/rules/sources/sources.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {

/// For a claim built in code. Throws std::invalid_argument unless its parts fit its op, its mesh and each
/// other.
void require_well_formed(const Claim& claim);

/// The dense result on the first values drawn that the op accepts. Throws OpError if it accepts none.
Outputs accepted_outputs(Claim claim, uint64_t seed);

/// Of that result. The op is run only if values could decide whether it accepts the claim.
OutputTypes output_types(const Claim& claim);

/// A fault that only running the op shows, and the JSON path of the part to blame.
struct ClaimFault {
  std::string path;
  std::string message;
};

ClaimFault rejection(const Op& op, const OpError& error);

/// Whether the claim fits in memory, the op accepts its inputs, and its outputs can be split as it says.
std::optional<ClaimFault> vet_claim(const ReadClaim& read);

/// Reads and vets the claim in `text`. Every fault goes to `errors`.
std::optional<Claim> load_claim(const Excerpt& text, const ReadOptions& options, bool vet,
                                const ErrorSink& errors);

struct NumberedClaim {
  Claim claim;
  int64_t line;
};

/// The claims must have been vetted. `file` is left empty.
std::vector<Result> judge_claims(const std::vector<NumberedClaim>& claims, const Options& options,
                                 TimeBudget& budget);

/// The verdict alone, with nothing shrunk.
bool claim_holds(const Claim& claim, const Options& options);

class Gate;
struct Attempt;

inline constexpr int64_t kUsualRuleCases = 10'000;

/// For each of so many rules: as usual for a few dozen, and fewer for hundreds, so that CI stays quick.
constexpr int64_t shared_cases(int64_t rules) {
  return std::clamp<int64_t>(1'200'000 / std::max<int64_t>(rules, 1), 2000, kUsualRuleCases);
}

struct CheckPolicy {
  /// Random cases for each rule, unless the options say how many or for how long, or the cases are large.
  int64_t cases = kUsualRuleCases;
  /// If set, its saved and enumerated cases come first.
  Gate* gate = nullptr;
  /// Whether a rule must reach every side of its guard, and every kind of case that the guard allows.
  bool every_kind = false;
  bool shrink = true;
  /// For a rule that is to be recommended: it also fails if ordinary terms overflow. Not with `shrink`.
  bool no_overflow = false;
};

/// Of the last rule of the attempt. What else a reader should know goes to `notes`.
Counterexample counterexample_of(Attempt shrunk, std::vector<std::string>& notes);

/// Judges each rule alone on one axis, and then those that hold together on two and three. `file` is left
/// empty.
std::vector<Result> judge_rules(std::span<const Rule> rules, const Options& options, TimeBudget& budget,
                                const CheckPolicy& policy = {});

// Sources are read twice: once so that every fault is listed before any work starts, and once to do the work.
// Neither pass holds more than a batch in memory.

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
