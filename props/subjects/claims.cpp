#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/infer/infer.h"
#include "spmdcheck/props/shrink/shrink.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kUsualCases = 1000;
/// A large claim gets a whole cycle of emphases, if that takes no more than this.
constexpr int64_t kMostElements = 250'000'000;

/// It does not depend on where the claim stands, so a claim gets the same cases in any file.
uint64_t seed_for(const Claim& claim, const Options& options) {
  return derive_seed(options.seed, fingerprint(to_string(claim)));
}

/// Leaves case `number` in `generator`.
Outcome run_number(const Claim& claim, ValueGenerator& generator, uint64_t seed, int64_t number) {
  constexpr int kRedraws = 8;
  if (claim.seed && number-- == 0) return run_claim(generator, *claim.seed);
  Rng rng(derive_seed(seed, number));
  for (int i = 0;; ++i) {
    Outcome outcome =
        run_claim(generator, i % 2 == 1 ? seed_of(Emphasis::units, rng.next()) : seed_at(number, rng.next()));
    if (outcome.status != Status::skipped || i == kRedraws) return outcome;
  }
}

Trial trial_of(const Claim& claim, const Options& options) {
  const int64_t elements = footprint(claim);
  const int64_t fewest = std::clamp<int64_t>(kMostElements / elements, kEmphasisCount, kEmphasisCycle);
  return {is_fixed(claim) ? 1 : case_count(options, kUsualCases, fewest, elements),
          std::clamp<int64_t>(100'000 / elements, 1, 250), 1,
          [&claim, seed = seed_for(claim, options)](int64_t begin, int64_t end, Tally& tally) {
            ValueGenerator generator(claim);
            for (int64_t i = begin; i < end; ++i) {
              const Outcome outcome = run_number(claim, generator, seed, i);
              if (!tally.count(i, outcome)) return;
              if (outcome.status == Status::passed) generator.count(tally.coverage);
            }
          }};
}

/// As many as there is memory for.
int threads_for(const Claim& claim, const Options& options) {
  return static_cast<int>(
      std::clamp<int64_t>(usable_bytes() / peak_bytes(footprint(claim)), 1, thread_count(options.jobs)));
}

class ClaimSubject final : public Subject {
 public:
  /// Unless it `explains`, a result has only the verdict.
  ClaimSubject(const Claim& claim, int64_t line, const Options& options, bool explains = true)
      : claim_(claim), line_(line), options_(options), explains_(explains) {}

  std::optional<Trial> next_trial() override {
    return std::exchange(is_tried_, true) ? std::nullopt : std::optional(trial_of(claim_, options_));
  }

  void learn(const Tally& tally) override { tally_ = tally; }

  Result result() override {
    Result result;
    result.line = line_;
    result.rule = to_string(claim_);
    result.op = claim_.op->name;
    result.label = claim_.label;
    result.is_claim = true;
    result.checks = tally_.failure ? *tally_.failure + 1 : tally_.passed;
    if (!tally_.failure && !tally_.too_few()) {
      result.verdict = Verdict::holds;
      result.coverage = tally_.coverage;
      return result;
    }
    if (tally_.failure) result.verdict = Verdict::refuted;
    if (!explains_) return result;
    ValueGenerator generator(claim_);
    const uint64_t seed = seed_for(claim_, options_);
    const Outcome outcome = run_number(claim_, generator, seed, tally_.failure.value_or(0));
    if (!tally_.failure) {
      result.notes.push_back("too few cases could be checked; in the first, " + outcome.message);
      return result;
    }
    if (!outcome.failed()) throw std::logic_error(not_repeatable(*claim_.op));
    result.counterexample = shrink_claim(claim_, generator.current_seed(), seed, result.notes);
    return result;
  }

 private:
  const Claim& claim_;
  int64_t line_;
  const Options& options_;
  bool explains_;
  bool is_tried_ = false;
  Tally tally_;
};

void add_fixes(std::span<const NumberedClaim> claims, std::span<Result> results, const Options& options,
               TimeBudget& budget) {
  std::vector<std::optional<Claim>> fixes(claims.size());
  for_each_to_fix(results, options,
                  [&](size_t i, const Options& own) { fixes[i] = fixed_claim(claims[i].claim, own); });
  std::vector<NumberedClaim> fixed;
  std::vector<Result> judged;
  for (size_t i = 0; i < fixes.size(); ++i) {
    const std::optional<Claim>& fix = fixes[i];
    if (!fix) continue;
    fixed.push_back({*fix, static_cast<int64_t>(i)});
    judged.emplace_back().verdict = Verdict::holds;
    results[i].fix = to_string(*fix);
  }
  add_proofs(fixed, judged, options, budget);
  for (size_t i = 0; i < fixed.size(); ++i) results[fixed[i].line].fix_proof = judged[i].proof;
}

}  // namespace

std::vector<Result> search_claims(const std::vector<NumberedClaim>& claims, const Options& options,
                                  TimeBudget& budget) {
  std::vector<std::unique_ptr<Subject>> subjects;
  int threads = thread_count(options.jobs);
  for (const NumberedClaim& numbered : claims) {
    subjects.push_back(std::make_unique<ClaimSubject>(numbered.claim, numbered.line, options));
    threads = std::min(threads, threads_for(numbered.claim, options));
  }
  return search(subjects, threads, budget);
}

std::vector<Result> judge_claims(const std::vector<NumberedClaim>& claims, const Options& options,
                                 TimeBudget& budget, Proving proving) {
  std::vector<NumberedClaim> small;
  std::ranges::copy_if(claims, std::back_inserter(small),
                       [](const NumberedClaim& each) { return !is_at_model_size(each.claim); });
  std::vector<Result> searched = search_claims(small, options, budget);
  if (proving == Proving::always) add_proofs(small, searched, options, budget);
  add_fixes(small, searched, options, budget);
  std::vector<Result> results;
  auto next = searched.begin();
  for (const auto& [claim, line] : claims) {
    const bool is_large = is_at_model_size(claim);
    results.push_back(is_large ? judge_at_model_size(claim, options).result : std::move(*next++));
    results.back().line = line;
    if (is_large) budget.skip(1);
  }
  return results;
}

bool claim_holds(const Claim& claim, const Options& options) {
  auto subject = std::make_unique<ClaimSubject>(claim, 0, options, /*explains=*/false);
  return search(std::move(subject), threads_for(claim, options), {options, 1}).verdict == Verdict::holds;
}

}  // namespace spmdcheck::detail
