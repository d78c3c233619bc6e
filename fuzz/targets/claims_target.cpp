#include "spmdcheck/fuzz/targets/makers.h"
#include "spmdcheck/fuzz/targets/targets.h"
#include "spmdcheck/props/infer/infer.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/shrink/shrink.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck::detail {
namespace {

/// Some claims of one file. Only their values are left to choose.
class ClaimsTarget final : public Target {
 public:
  ClaimsTarget(const TargetSpec& spec, const std::vector<uint8_t>& closed)
      : spec_(spec), keys_(spec, closed) {}

  InputResult run(std::string_view bytes, const Features& features) override {
    const TapeInput input = decoded(bytes);
    InputResult tried{keys_.subject_of(input.keys[0])};
    tried.is_useful = keys_.is_open(tried.subject);
    if (!tried.is_useful) return tried;
    ValueGenerator& generator = generator_of(input);
    const Outcome outcome = run_claim(generator, input.value_seed);
    if (outcome.failed()) tried.cause = "claim " + std::to_string(tried.subject);
    tried.outcome = outcome;
    tried.checked = outcome.status == Status::passed;
    if (tried.checked) generator.count(tried.coverage);
    features.add_kinds(tried.subject, tried.coverage);
    return tried;
  }

  std::string fresh(size_t subject, Rng& rng) override {
    return encoded({{keys_.key_of(subject)}, rng.next()});
  }
  std::string mutated(std::string_view /*input*/, Rng& rng) override {
    return fresh(keys_.any_open(rng), rng);
  }
  std::vector<std::string> simpler(std::string_view /*input*/) override { return {}; }

  size_t show(std::string_view bytes, Result& result) override {
    const TapeInput input = decoded(bytes);
    const Case& c = generator_of(input).fill(input.value_seed);
    Counterexample& example = result.counterexample.emplace();
    example.shrunk = c;
    example.table = inputs_table(c);
    return keys_.subject_of(input.keys[0]);
  }

  void refute(std::string_view bytes, const Options& options, Result& result) override {
    const TapeInput input = decoded(bytes);
    if (!run_claim(generator_of(input), input.value_seed).failed()) return;
    const Claim claim = claim_of(keys_.subject_of(input.keys[0]));
    result.counterexample = shrink_claim(claim, input.value_seed, options.seed, result.notes);
    if (const auto fix = options.suggest_fixes ? fixed_claim(claim, options) : std::nullopt)
      result.fix = to_string(*fix);
  }

 private:
  Claim claim_of(size_t subject) const {
    std::vector<Problem> problems;
    std::optional<ReadClaim> read = read_claim(spec_.subjects[subject].text, {spec_.split}, problems);
    if (!read) throw std::logic_error("a claim that was vetted cannot be read");
    return std::move(read->claim);
  }

  ValueGenerator& generator_of(const TapeInput& input) {
    constexpr size_t kMostKept = 64;
    const size_t subject = keys_.subject_of(input.keys[0]);
    if (!generators_.contains(subject)) {
      if (generators_.size() == kMostKept || !spec_.subjects[subject].is_fuzzed) generators_.clear();
      generators_.emplace(subject, ValueGenerator(claim_of(subject)));
    }
    return generators_.at(subject);
  }

  const TargetSpec& spec_;
  SubjectKeys keys_;
  std::map<size_t, ValueGenerator> generators_;
};

}  // namespace

std::unique_ptr<Target> claims_target(const TargetSpec& spec, const std::vector<uint8_t>& closed) {
  return std::make_unique<ClaimsTarget>(spec, closed);
}

}  // namespace spmdcheck::detail
