#include <fmt/core.h>

#include <deque>
#include <system_error>

#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/infer/infer.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck::detail {
namespace {

constexpr size_t kBatch = 256;
constexpr int64_t kBatchElements = 1 << 19;

using TakeBatch = std::function<void(std::vector<Result>)>;
/// Takes what `ShareDealer::deal` does.
using IsOwn = std::function<bool(const Op*, int64_t)>;

void add_rule_fixes(std::span<const Rule> rules, std::span<Result> results, const Options& options) {
  for_each_to_fix(results, options, [&](size_t i, const Options& own) {
    // The fixer learns from calls that it can run often, as those of the search are.
    const std::optional<Counterexample>& example = results[i].counterexample;
    if (results[i].fix.empty() && example && is_fixed(example->shrunk) &&
        footprint(example->shrunk) <= kLargestFootprint)
      results[i].fix = fix_for(rules[i], example->shrunk, own);
  });
  std::vector<Rule> fixes;
  for (const Result& result : results) {
    if (!result.fix.empty()) fixes.push_back(only_rule(result.fix));
  }
  const std::vector<Proof> proofs = proofs_of(fixes, options);
  auto proof = proofs.begin();
  for (Result& result : results) {
    if (!result.fix.empty()) result.fix_proof = *proof++;
  }
}

void judge_rule_source(const Source& source, const Options& options, const CheckPolicy& policy,
                       TimeBudget& budget, const IsOwn& is_own, const TakeBatch& take) {
  std::vector<Rule> batch;
  const auto flush = [&] {
    if (batch.empty()) return;
    std::vector<Result> results = judge_rules(batch, options, budget, policy);
    add_proofs(batch, results, options, policy.proving, budget);
    add_rule_fixes(batch, results, options);
    take(std::move(results));
    batch.clear();
  };
  int64_t count = 0;
  source.read_rules(throw_error, [&](Rule rule) {
    if (is_own(rule.op, count)) batch.push_back(std::move(rule));
    if (++count % kRulesTogether == 0) flush();
  });
  flush();
}

void judge_claim_source(const Source& source, const Options& options, Proving proving, TimeBudget& budget,
                        const IsOwn& is_own, const TakeBatch& take) {
  std::vector<NumberedClaim> batch;
  int64_t elements = 0;
  const auto flush = [&] {
    if (batch.empty()) return;
    take(judge_claims(batch, options, budget, proving));
    batch.clear();
    elements = 0;
  };
  source.read_claims(throw_error, [&](const Excerpt& text) {
    if (!is_own(nullptr, 0)) return;
    auto claim =
        load_claim(text, {.split = options.split, .allow_model_size = true}, /*vet=*/false, throw_error);
    if (!claim) return;
    elements += footprint(*claim) + std::ssize(claim->label);
    batch.push_back({std::move(*claim), text.line});
    if (batch.size() == kBatch || elements > kBatchElements) flush();
  });
  flush();
}

void save(Counterexample& example, const std::string& folder, std::vector<std::string>& notes) {
  const std::string json = to_json(example.recipe ? *example.recipe : example.shrunk);
  const std::string path =
      fmt::format("{}/{}-{:010x}.json", folder, example.shrunk.op->name, fingerprint(json) >> 24);
  try {
    write_file(path, json + "\n");
    example.path = path;
  } catch (const std::system_error& error) {
    notes.push_back(fmt::format("{}; the claim is {}", error.what(), json));
  }
}

}  // namespace

void for_each_to_fix(std::span<const Result> results, const Options& options,
                     const std::function<void(size_t, const Options&)>& fix) {
  std::vector<size_t> refuted;
  for (size_t i = 0; i < results.size() && options.suggest_fixes; ++i) {
    if (results[i].verdict == Verdict::refuted) refuted.push_back(i);
  }
  if (refuted.empty()) return;
  const int threads = thread_count(options.jobs);
  Options own = options;
  own.jobs = std::max(threads / static_cast<int>(refuted.size()), 1);
  parallel_for(refuted.size(), threads, [&](size_t i) { fix(refuted[i], own); });
}

int64_t vet_sources(const std::vector<Source>& sources, const Options& options, const ErrorSink& errors) {
  int64_t count = 0;
  for (const Source& source : sources) {
    if (source.holds_rules()) {
      source.read_rules(errors, [&](const Rule&) { ++count; });
    } else {
      source.read_claims(errors, [&](const Excerpt& text) {
        count += load_claim(text, {.split = options.split, .allow_kernel = false, .allow_model_size = true},
                            /*vet=*/true, errors)
                     ? 1
                     : 0;
      });
    }
  }
  return count;
}

void judge_sources(const std::vector<Source>& sources, const Options& options, TimeBudget& budget,
                   const std::function<void(Result)>& take, const CheckPolicy& policy, ShareDealer* dealer) {
  std::deque<int64_t> positions;
  const IsOwn is_own = [&](const Op* op, int64_t number) {
    const std::optional<int64_t> position = dealer != nullptr ? dealer->deal(op, number) : -1;
    if (position) positions.push_back(*position);
    return position.has_value();
  };
  for (const Source& source : sources) {
    const TakeBatch hand_over = [&](std::vector<Result> results) {
      for (Result& result : results) {
        result.file = source.name();
        result.position = positions.front();
        positions.pop_front();
        save_counterexample(result, options.save_in);
        take(std::move(result));
      }
    };
    if (source.holds_rules()) {
      judge_rule_source(source, options, policy, budget, is_own, hand_over);
    } else {
      judge_claim_source(source, options, policy.proving, budget, is_own, hand_over);
    }
  }
}

void evaluate_sources(const std::vector<Source>& sources, const Options& options, const ErrorSink& errors,
                      const std::function<void(const std::string&)>& take) {
  const ReadOptions reading{options.split, /*placed=*/false};
  bool faulty = false;
  const ErrorSink note = [&](const std::string& error) {
    faulty = true;
    errors(error);
  };
  for (const Source& source : sources) {
    if (source.holds_rules()) {
      note(printable(source.name()) + ":1:1: no claims here; eval reads .jsonl and .json files");
    } else {
      source.read_claims(note, [&](const Excerpt& text) { load_claim(text, reading, /*vet=*/true, note); });
    }
  }
  for (size_t i = 0; i < sources.size() && !faulty; ++i) {
    sources[i].read_claims(throw_error, [&](const Excerpt& text) {
      auto claim = load_claim(text, reading, /*vet=*/false, throw_error);
      if (!claim) return;
      const Outputs dense = accepted_outputs(std::move(*claim), options.seed);
      const auto output_json = [](const Tensor& output) { return tensor_json(rounded(output)); };
      take(Json::object({{"outputs", Json::list(dense, output_json)}}).text());
    });
  }
}

void save_counterexample(Result& result, const std::string& folder) {
  if (folder.empty() || !result.counterexample) return;
  save(*result.counterexample, folder, result.notes);
  for (OtherFinding& other : result.other_findings) save(other.counterexample, folder, other.notes);
}

}  // namespace spmdcheck::detail
