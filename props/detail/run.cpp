#include "spmdcheck/props/detail/run.h"

#include <fmt/core.h>

#include <system_error>

#include "spmdcheck/core/detail/files.h"
#include "spmdcheck/core/detail/text.h"

#include "spmdcheck/props/detail/footprint.h"
#include "spmdcheck/props/detail/judge_claims.h"
#include "spmdcheck/props/detail/judge_rules.h"
#include "spmdcheck/props/detail/validation.h"
#include "spmdcheck/rules/detail/tensor_json.h"

namespace spmdcheck::detail {
namespace {

constexpr size_t kBatch = 256;
constexpr int64_t kBatchElements = 1 << 19;

using TakeBatch = std::function<void(std::vector<Result>)>;

[[noreturn]] void changed_since_vetted(const std::string& error) { throw InputError(error); }

void judge_rule_source(const Source& source, const Options& options, Pace& pace, const TakeBatch& take) {
  std::vector<Rule> batch;
  const auto flush = [&] {
    if (!batch.empty()) take(judge_rules(batch, options, pace));
    batch.clear();
  };
  source.read_rules(changed_since_vetted, [&](Rule rule) {
    batch.push_back(std::move(rule));
    if (batch.size() == kBatch) flush();
  });
  flush();
}

void judge_claim_source(const Source& source, const Options& options, Pace& pace, const TakeBatch& take) {
  std::vector<NumberedClaim> batch;
  int64_t elements = 0;
  const auto flush = [&] {
    if (!batch.empty()) take(judge_claims(batch, options, pace));
    batch.clear();
    elements = 0;
  };
  source.read_claims(changed_since_vetted, [&](const Excerpt& text) {
    auto claim = load_claim(text, {options.split}, /*vet=*/false, changed_since_vetted);
    if (!claim) return;
    elements += footprint(*claim) + std::ssize(claim->label);
    batch.push_back({std::move(*claim), text.line});
    if (batch.size() == kBatch || elements > kBatchElements) flush();
  });
  flush();
}

}  // namespace

int64_t vet_sources(const std::vector<Source>& sources, const Options& options, const ErrorSink& errors) {
  int64_t count = 0;
  for (const Source& source : sources) {
    if (source.holds_rules()) {
      source.read_rules(errors, [&](const Rule&) { ++count; });
    } else {
      source.read_claims(errors, [&](const Excerpt& text) {
        count += load_claim(text, {options.split}, /*vet=*/true, errors) ? 1 : 0;
      });
    }
  }
  return count;
}

void judge_sources(const std::vector<Source>& sources, const Options& options, Pace& pace,
                   const std::function<void(Result)>& take) {
  for (const Source& source : sources) {
    (source.holds_rules() ? judge_rule_source : judge_claim_source)(
        source, options, pace, [&](std::vector<Result> results) {
          for (Result& result : results) {
            result.file = source.name();
            save_counterexample(result, options.save_in);
            take(std::move(result));
          }
        });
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
    sources[i].read_claims(changed_since_vetted, [&](const Excerpt& text) {
      auto claim = load_claim(text, reading, /*vet=*/false, changed_since_vetted);
      if (!claim) return;
      const Outputs dense = accepted_outputs(std::move(*claim), options.seed);
      take(R"({"outputs": [)" +
           join(dense, ", ", [](const Tensor& output) { return tensor_json(rounded(output)); }) + "]}");
    });
  }
}

void save_counterexample(Result& result, const std::string& folder) {
  if (folder.empty() || !result.counterexample) return;
  const std::string json = to_json(result.counterexample->shrunk);
  const std::string path = fmt::format("{}/{}-{:010x}.json", folder, result.op, fingerprint(json) >> 24);
  try {
    AtomicFile file(path);
    file.write(json + "\n");
    file.commit();
    result.counterexample->path = path;
  } catch (const std::system_error& error) {
    result.notes.push_back(fmt::format("{}; the claim is {}", error.what(), json));
  }
}

}  // namespace spmdcheck::detail
