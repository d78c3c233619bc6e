#include <fmt/core.h>

#include <cmath>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/rules/claims/claims.h"

namespace spmdcheck::detail {
namespace {

Json coverage_json(const Coverage& coverage) {
  Json meshes = Json::object();
  for (const auto& [mesh, count] : coverage.meshes) meshes.set(to_string(mesh), count);
  Json patterns = Json::object();
  for (const IndexPattern pattern : kIndexPatterns) {
    if (const int64_t count = coverage.patterns[static_cast<size_t>(pattern)]; count > 0)
      patterns.set(name_of(pattern), count);
  }
  return Json::object({{"uneven", coverage.uneven},
                       {"empty", coverage.empty},
                       {"colliding", coverage.colliding},
                       {"tied", coverage.tied},
                       {"meshes", meshes},
                       {"patterns", patterns}});
}

Json bound_json(const ShapeBound& bound) {
  return Json::object({{"dims", bound.ndim}, {"size", bound.size}});
}

Json notice_json(const Notice& each) {
  return Json::object(
      {{"file", each.file}, {"line", each.line}, {"entry", each.entry}, {"holds", each.holds}});
}

Json missing_json(const MissingRule& each) {
  return Json::object({{"op", each.op}, {"rule", each.rule}, {"in_part", each.in_part}});
}

Json summary_json(const Summary& summary) {
  Json json = Json::object({{"checks", summary.checks}, {"seconds", Json::rounded(summary.seconds)}});
  json.set_if_any("backend", summary.backend).set_if_any("comm", summary.comm);
  if (summary.inputs != 0) {
    json.set("shard", Json::object({{"number", summary.share.index + 1},
                                    {"of", summary.share.count},
                                    {"inputs", fmt::format("{:x}", summary.inputs)}}));
  }
  if (const std::optional<SavedFolder>& folder = summary.saved) {
    json.set("saved_cases", Json::object({{"folder", folder->path},
                                          {"exists", folder->exists},
                                          {"found", folder->found},
                                          {"replayed", summary.replayed_files.size()}}));
  }
  json.set_if_any("targets", Json::list(summary.fuzzed, fuzzed_json));
  if (summary.bound) json.set("bound", bound_json(*summary.bound));
  json.set_if_any("stale_known", Json::list(summary.stale, notice_json));
  if (summary.missing) json.set("missing", Json::list(*summary.missing, missing_json));
  return json;
}

/// Nothing for outputs that are too large to be worth keeping.
Json kernel_outputs_json(const std::vector<std::vector<Tensor>>& outputs) {
  constexpr int64_t kMostListed = 20'000;
  int64_t values = 0;
  for (const std::vector<Tensor>& pieces : outputs) {
    for (const Tensor& piece : pieces) values += piece.numel();
  }
  if (values > kMostListed) return {};
  return Json::list(outputs, [](const std::vector<Tensor>& pieces) {
    return Json::list(pieces, [](const Tensor& piece) { return tensor_json(piece, /*signed_nans=*/true); });
  });
}

void add_counterexample(Json& json, const Counterexample& example) {
  constexpr int64_t kMostListed = 500'000;
  const Outcome& outcome = example.outcome;
  const Case& listed =
      example.recipe && listed_values(example.shrunk) > kMostListed ? *example.recipe : example.shrunk;
  json.set("failure", name_of(outcome.status)).set("message", outcome.message);
  json.set("counterexample", claim_json(listed));
  if (example.recipe) json.set("recipe", claim_json(*example.recipe));
  if (outcome.rank >= 0) json.set("rank", outcome.rank);
  if (const std::optional<Element>& element = outcome.element)
    json.set("element", Json::object({{"tensor", element->tensor}, {"offset", element->offset}}));
  json.set_if_any("lines", Json::list(outcome.lines))
      .set_if_any("kernel_outputs", kernel_outputs_json(example.kernel_outputs))
      .set_if_any("variables", example.variables)
      .set_if_any("table", example.table)
      .set_if_any("replay", example.replay)
      .set_if_any("saved", example.path);
}

void add_program_fault(Json& json, const ProgramFault& fault) {
  json.set("failure", name_of(fault.outcome.status)).set("message", fault.outcome.message);
  if (fault.outcome.rank >= 0) json.set("rank", fault.outcome.rank);
  json.set("mesh", Json::list(fault.mesh)).set("table", fault.table);
  if (const std::optional<FirstWrong>& first = fault.first_wrong) {
    json.set("first_wrong", Json::object({{"op", first->op},
                                          {"module", first->module},
                                          {"phase", first->phase},
                                          {"file", first->file},
                                          {"line", first->line},
                                          {"source", first->source},
                                          {"clues", Json::list(first->clues)}}));
  }
  json.set_if_any("reproducer", fault.reproducer).set_if_any("saved", fault.path);
}

Json finding_json(const OtherFinding& finding) {
  Json json = Json::object({{"checks", finding.checks}});
  add_counterexample(json, finding.counterexample);
  return json.set("notes", Json::list(finding.notes));
}

/// Results are written as they come, so the one object is written in three parts, with the totals last.
class JsonReport final : public Report {
 public:
  JsonReport(Writer write, ReportKind kind, uint64_t seed) : write_(std::move(write)) {
    const std::string head = report_head(kind).set("seed", seed).set("results", Json::list()).text();
    write_(head.substr(0, head.rfind(']')));
  }

  void add(const Result& result) override {
    write_((std::exchange(first_, false) ? "\n " : ",\n ") + result_json(result).text());
  }

  void finish(const Summary& summary) override {
    write_("\n], " + summary_json(summary).document().substr(1));
  }

 private:
  Writer write_;
  bool first_ = true;
};

}  // namespace

Json report_head(ReportKind kind) { return Json::object({{"format", 1}, {"kind", name_of(kind)}}); }

Json fuzzed_json(const Fuzzed& target) {
  const auto tenths = [](double seconds) { return std::round(10 * seconds) / 10; };
  const auto point = [&](const auto& at) { return Json::list({tenths(at.first), at.second}); };
  return Json::object({{"name", target.name},
                       {"runs", target.runs},
                       {"seconds", tenths(target.seconds)},
                       {"corpus", target.corpus},
                       {"peak_megabytes", target.peak_megabytes},
                       {"features", Json::list(target.features, point)}});
}

Json result_json(const Result& result) {
  Json json = Json::object({{"file", result.file},
                            {"line", result.line},
                            {"rule", result.rule},
                            {"op", result.op},
                            {"verdict", name_of(result.verdict)},
                            {"checks", result.checks}});
  json.set_if_any("backend", result.backend).set_if_any("comm", result.comm);
  if (result.position >= 0) json.set("position", result.position);
  json.set_if_any("claim", result.is_claim)
      .set_if_any("program", result.is_program)
      .set_if_any("label", result.label);
  if (result.verdict == Verdict::holds) json.set("coverage", coverage_json(result.coverage));
  json.set_if_any("dtypes", Json::list(names_of(result.dtypes)));
  json.set_if_any("unreached_lines", Json::list(result.unreached_lines));
  if (result.counterexample) add_counterexample(json, *result.counterexample);
  if (result.program_fault) add_program_fault(json, *result.program_fault);
  json.set_if_any("other_findings", Json::list(result.other_findings, finding_json));
  if (const std::optional<Proof>& proof = result.proof)
    json.set("proved", proof->is_proved).set(proof->is_proved ? "proof" : "not_proved", proof->text);
  if (const std::optional<Proof>& proof = result.fix_proof)
    json.set("fix_proved", proof->is_proved)
        .set(proof->is_proved ? "fix_proof" : "fix_not_proved", proof->text);
  if (result.smaller_claim) json.set("smaller_claim", claim_json(*result.smaller_claim));
  json.set_if_any("fix", result.fix).set_if_any("known", result.known);
  if (result.replayed > 0) json.set("replayed", result.replayed);
  json.set_if_any("replayed_files", Json::list(result.replayed_files));
  if (!result.bounds.empty()) {
    json.set("exhaustive", Json::object({{"checks", result.enumerated},
                                         {"ranks", Json::list({2, 3, 4})},
                                         {"bounds", Json::list(result.bounds, bound_json)}}));
  }
  json.set_if_any("notes", Json::list(result.notes));
  return json;
}

std::unique_ptr<Report> json_report(Writer write, ReportKind kind, uint64_t seed) {
  return std::make_unique<JsonReport>(std::move(write), kind, seed);
}

}  // namespace spmdcheck::detail
