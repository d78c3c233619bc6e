#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/generate/recipe.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

std::string coverage_json(const Coverage& coverage) {
  const auto mesh = [](const auto& entry) {
    return fmt::format(R"("{}": {})", to_string(entry.first), entry.second);
  };
  std::vector<std::string> patterns;
  for (IndexPattern pattern : kIndexPatterns) {
    const int64_t count = coverage.patterns[static_cast<size_t>(pattern)];
    if (count > 0) patterns.push_back(fmt::format(R"("{}": {})", name_of(pattern), count));
  }
  return fmt::format(
      R"({{"uneven": {}, "empty": {}, "colliding": {}, "tied": {}, "meshes": {{{}}}, "patterns": {{{}}}}})",
      coverage.uneven, coverage.empty, coverage.colliding, coverage.tied, join(coverage.meshes, ", ", mesh),
      join(patterns));
}

std::string backend_json(const std::string& backend, const std::string& comm) {
  return (backend.empty() ? "" : R"(, "backend": )" + json_string(backend)) +
         (comm.empty() ? "" : R"(, "comm": )" + json_string(comm));
}

std::string bound_json(const ShapeBound& bound) {
  return fmt::format(R"({{"dims": {}, "size": {}}})", bound.ndim, bound.size);
}

std::string findings_json(const Summary& summary) {
  const auto notice = [](const Notice& each) {
    return fmt::format(R"({{"file": {}, "line": {}, "entry": {}, "holds": {}}})", json_string(each.file),
                       each.line, json_string(each.entry), each.holds);
  };
  const auto missing = [](const MissingRule& each) {
    return fmt::format(R"({{"op": {}, "rule": {}, "in_part": {}}})", json_string(each.op),
                       json_string(each.rule), each.in_part);
  };
  const auto fuzzed = [](const Fuzzed& each) {
    const auto point = [](const auto& at) { return fmt::format("[{:.1f}, {}]", at.first, at.second); };
    return fmt::format(
        R"({{"name": {}, "runs": {}, "seconds": {:.1f}, "corpus": {}, "peak_megabytes": {}, "features": [{}]}})",
        json_string(each.name), each.runs, each.seconds, each.corpus, each.peak_megabytes,
        join(each.features, ", ", point));
  };
  const std::string share = fmt::format(R"(, "shard": {{"number": {}, "of": {}, "inputs": "{:x}"}})",
                                        summary.share.index + 1, summary.share.count, summary.inputs);
  const SavedFolder folder = summary.saved.value_or(SavedFolder{});
  const std::string saved =
      fmt::format(R"(, "saved_cases": {{"folder": {}, "exists": {}, "found": {}, "replayed": {}}})",
                  json_string(folder.path), folder.exists, folder.found, summary.replayed_files.size());
  return (summary.inputs != 0 ? share : "") + (summary.saved ? saved : "") +
         (summary.fuzzed.empty() ? "" : ", \"targets\": [\n " + join(summary.fuzzed, ",\n ", fuzzed) + "]") +
         (summary.bound ? R"(, "bound": )" + bound_json(*summary.bound) : "") +
         (summary.stale.empty() ? "" : R"(, "stale_known": [)" + join(summary.stale, ", ", notice) + "]") +
         (summary.missing ? R"(, "missing": [)" + join(*summary.missing, ",\n ", missing) + "]" : "");
}

std::string texts_json(const std::vector<std::string>& texts) {
  return "[" + join(texts, ", ", json_string) + "]";
}

/// Its keys and values, each after a comma.
std::string counterexample_json(const Counterexample& example) {
  std::string json;
  const auto add = [&](std::string_view key, const std::string& value) {
    json += fmt::format(R"(, "{}": {})", key, value);
  };
  add("failure", json_string(name_of(example.outcome.status)));
  add("message", json_string(example.outcome.message));
  constexpr int64_t kMostListed = 500'000;
  add("counterexample",
      to_json(example.recipe && listed_values(example.shrunk) > kMostListed ? *example.recipe
                                                                            : example.shrunk));
  if (example.recipe) add("recipe", to_json(*example.recipe));
  if (example.outcome.rank >= 0) add("rank", std::to_string(example.outcome.rank));
  if (!example.variables.empty()) add("variables", json_string(example.variables));
  if (!example.table.empty()) add("table", json_string(example.table));
  if (!example.replay.empty()) add("replay", json_string(example.replay));
  if (!example.path.empty()) add("saved", json_string(example.path));
  return json;
}

std::string finding_json(const OtherFinding& finding) {
  return fmt::format(R"({{"checks": {}{}, "notes": {}}})", finding.checks,
                     counterexample_json(finding.counterexample), texts_json(finding.notes));
}

/// The totals come last, since results are written as they come.
class JsonReport final : public Report {
 public:
  JsonReport(Writer write, uint64_t seed) : write_(std::move(write)) {
    write_(fmt::format(R"({{"format": 1, "seed": {}, "results": [)", seed));
  }

  void add(const Result& result) override {
    write_((first_ ? "\n " : ",\n ") + result_json(result));
    first_ = false;
  }

  void finish(const Summary& summary) override {
    write_(fmt::format("\n], \"checks\": {}, \"seconds\": {:.6f}{}{}}}\n", summary.checks, summary.seconds,
                       backend_json(summary.backend, summary.comm), findings_json(summary)));
  }

 private:
  Writer write_;
  bool first_ = true;
};

}  // namespace

std::string result_json(const Result& result) {
  std::string json =
      fmt::format(R"({{"file": {}, "line": {}, "rule": {}, "op": {}, "verdict": "{}", "checks": {})",
                  json_string(result.file), result.line, json_string(result.rule), json_string(result.op),
                  name_of(result.verdict), result.checks);
  const auto add = [&](std::string_view key, const std::string& value) {
    json += fmt::format(R"(, "{}": {})", key, value);
  };
  json += backend_json(result.backend, result.comm);
  if (result.position >= 0) add("position", std::to_string(result.position));
  if (result.is_claim) add("claim", "true");
  if (!result.label.empty()) add("label", json_string(result.label));
  if (result.verdict == Verdict::holds) add("coverage", coverage_json(result.coverage));
  if (!result.dtypes.empty()) add("dtypes", texts_json(names_of(result.dtypes)));
  if (result.counterexample) json += counterexample_json(*result.counterexample);
  if (!result.other_findings.empty())
    add("other_findings", "[" + join(result.other_findings, ", ", finding_json) + "]");
  if (!result.fix.empty()) add("fix", json_string(result.fix));
  if (result.known) add("known", "true");
  if (result.replayed > 0) add("replayed", std::to_string(result.replayed));
  if (!result.replayed_files.empty()) add("replayed_files", texts_json(result.replayed_files));
  if (!result.bounds.empty()) {
    add("exhaustive", fmt::format(R"({{"checks": {}, "ranks": [2, 3, 4], "bounds": [{}]}})",
                                  result.enumerated, join(result.bounds, ", ", bound_json)));
  }
  if (!result.notes.empty()) add("notes", texts_json(result.notes));
  return json + "}";
}

std::unique_ptr<Report> json_report(Writer write, uint64_t seed) {
  return std::make_unique<JsonReport>(std::move(write), seed);
}

}  // namespace spmdcheck::detail
