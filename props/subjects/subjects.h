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
std::optional<ClaimFault> vet_claim(const ReadClaim& read, bool allow_model_size = false);

/// Reads and vets the claim in `text`. Every fault goes to `errors`.
std::optional<Claim> load_claim(const Excerpt& text, const ReadOptions& options, bool vet,
                                const ErrorSink& errors);

struct NumberedClaim {
  Claim claim;
  int64_t line;
};

/// When a proof is tried, besides for a fix and for a claim at model size.
enum class Proving : uint8_t { beyond_the_search, always };

/// With their fixes. The claims must have been vetted. `file` is left empty. This forks.
std::vector<Result> judge_claims(const std::vector<NumberedClaim>& claims, const Options& options,
                                 TimeBudget& budget, Proving proving);

/// The search alone, of claims that can be run.
std::vector<Result> search_claims(const std::vector<NumberedClaim>& claims, const Options& options,
                                  TimeBudget& budget);

/// Whether it lists no values, and is too large to run, or to run quickly. Throws OpError if the op rejects
/// its shapes.
bool is_at_model_size(const Claim& claim);

/// The largest footprint that is run where a proof or a smaller claim might stand in. It takes about 800 MB.
inline constexpr int64_t kLargestReplayed = int64_t{1} << 25;

struct ModelSizeResult {
  Result result;
  /// If it is refuted: how it fails at its own size. The message is empty if only a smaller claim shows that.
  Outcome at_full_size;
};

/// This forks.
ModelSizeResult judge_at_model_size(const Claim& claim, const Options& options);

/// For a claim that is too large to have values. `more` follows its shapes.
Counterexample unlisted_counterexample(const Claim& claim, Outcome outcome, const std::string& more = "");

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
  Proving proving = Proving::beyond_the_search;
};

/// That of `prove`. Its search is there to give small counterexamples, and to keep the prover honest.
constexpr CheckPolicy proof_policy(int64_t subjects) {
  return {.cases = std::clamp<int64_t>(100'000 / std::max<int64_t>(subjects, 1), 250, 1000),
          .proving = Proving::always};
}

/// Of the last rule of the attempt. What else a reader should know goes to `notes`.
Counterexample counterexample_of(Attempt shrunk, std::vector<std::string>& notes);

/// Judges each rule alone on one axis, and then those that hold together on two and three. `file` is left
/// empty.
std::vector<Result> judge_rules(std::span<const Rule> rules, const Options& options, TimeBudget& budget,
                                const CheckPolicy& policy = {});

// These fork. The first two may change a verdict, and throw std::logic_error if a proof and the search
// disagree.

void add_proofs(std::span<const Rule> rules, std::span<Result> results, const Options& options,
                Proving proving, TimeBudget& budget);
void add_proofs(std::span<const NumberedClaim> claims, std::span<Result> results, const Options& options,
                TimeBudget& budget);
/// Of rules that are known to hold.
std::vector<Proof> proofs_of(std::span<const Rule> rules, const Options& options);

/// Calls `fix` with the position of each result that is refuted, and its share of the threads.
void for_each_to_fix(std::span<const Result> results, const Options& options,
                     const std::function<void(size_t, const Options&)>& fix);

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
