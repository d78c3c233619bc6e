#include "spmdcheck/props/check.h"

#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck {
namespace {

using detail::ErrorSink;
using detail::Source;

std::vector<Result> check_all(const std::function<std::vector<Source>(const ErrorSink&)>& open,
                              const Options& options, const detail::CheckPolicy& policy = {}) {
  std::vector<Source> sources;
  int64_t subjects = 0;
  detail::throw_all_errors([&](const ErrorSink& errors) {
    subjects = detail::vet_sources(sources = open(errors), options, errors);
  });
  std::vector<Result> results;
  detail::TimeBudget budget(options, subjects);
  detail::judge_sources(
      sources, options, budget, [&](Result result) { results.push_back(std::move(result)); }, policy);
  return results;
}

Result judge_claim(const Claim& claim, const Options& options, detail::Proving proving) {
  detail::require_well_formed(claim);
  if (const auto fault = detail::vet_claim({claim, {}}, /*allow_model_size=*/true))
    throw InputError(fault->message);
  detail::TimeBudget budget(options, 1);
  Result result = detail::judge_claims({{claim, 1}}, options, budget, proving).front();
  result.file = "claim";
  detail::save_counterexample(result, options.save_in);
  return result;
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  return verdict == Verdict::holds ? "holds" : verdict == Verdict::refuted ? "refuted" : "vacuous";
}

Result check_rule(std::string_view rule, const Options& options) {
  detail::only_rule(rule);
  return check_rules(rule, options).front();
}

std::vector<Result> check_rules(std::string_view rules, const Options& options) {
  return check_all(
      [&](const ErrorSink&) { return std::vector{Source::of_rules("rule", std::string(rules))}; }, options);
}

std::vector<Result> prove_rules(std::string_view rules, const Options& options) {
  return check_all(
      [&](const ErrorSink&) { return std::vector{Source::of_rules("rule", std::string(rules))}; }, options,
      detail::proof_policy(1));
}

Result check_claim(const Claim& claim, const Options& options) {
  return judge_claim(claim, options, detail::Proving::beyond_the_search);
}

Result prove_claim(const Claim& claim, const Options& options) {
  return judge_claim(claim, options, detail::Proving::always);
}

std::vector<Result> check_path(const std::string& path, const Options& options) {
  return check_all([&](const ErrorSink& errors) { return Source::at_path(path, errors); }, options);
}

std::vector<Result> check_catalog(const Options& options) {
  return check_all([](const ErrorSink&) { return Source::catalog(); }, options);
}

std::string to_string(const Result& result) { return detail::result_text(result, /*colour=*/false); }

}  // namespace spmdcheck
