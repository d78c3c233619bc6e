#include <fmt/core.h>

#include <map>
#include <tuple>

#include "spmdcheck/bench/dashboard/drawing.h"
#include "spmdcheck/bench/dashboard/results.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

struct Judged {
  /// The result that speaks for all.
  const Result* worst;
  /// From `gate`.
  const Result* enumerated = nullptr;
  std::optional<Proof> proof = {};
  std::vector<const Result*> refutations = {};
  std::vector<std::string> sources = {};
  bool known = false;
};

/// A counterexample stands, whatever another search missed.
bool outweighs(const Result& a, const Result& b) {
  const auto weight = [](const Result& result) {
    return std::tuple(result.verdict == Verdict::refuted, result.verdict == Verdict::vacuous,
                      !result.fix.empty(), result.checks);
  };
  return weight(a) > weight(b);
}

void absorb(Judged& subject, const Result& result, const std::string& source) {
  if (outweighs(result, *subject.worst)) subject.worst = &result;
  if (!result.bounds.empty()) subject.enumerated = &result;
  if (result.proof && (!subject.proof || result.proof->is_proved)) subject.proof = result.proof;
  subject.known |= result.known;
  if (subject.sources.empty() || subject.sources.back() != source) subject.sources.push_back(source);
  const auto is_same = [&](const Result* each) { return is_same_fault(*each, result); };
  if (result.verdict == Verdict::refuted && std::ranges::none_of(subject.refutations, is_same))
    subject.refutations.push_back(&result);
}

Json coverage_json(const Coverage& coverage) {
  int64_t on_several_axes = 0;
  std::vector<int> meshes;
  for (const auto& [mesh, count] : coverage.meshes) {
    if (mesh.size() > 1) on_several_axes += count;
    if (mesh.size() == 1) meshes.push_back(mesh[0]);
  }
  std::vector<std::string> patterns;
  for (const IndexPattern pattern : kIndexPatterns) {
    if (coverage.patterns[static_cast<size_t>(pattern)] > 0) patterns.emplace_back(name_of(pattern));
  }
  return Json::object()
      .set("uneven", coverage.uneven)
      .set("empty", coverage.empty)
      .set("colliding", coverage.colliding)
      .set("tied", coverage.tied)
      .set("axes", on_several_axes)
      .set("ranks", Json::list(meshes))
      .set("patterns", Json::list(patterns));
}

std::string setting_text(const Counterexample& example) {
  const Case& c = example.shrunk;
  std::vector<std::string> parts;
  if (rank_count(c.mesh) > 1) parts.push_back("mesh " + to_string(c.mesh));
  if (c.split != Split::chunk) parts.push_back(fmt::format("{} split", name_of(c.split)));
  for (const auto& [name, value] : c.attrs) parts.push_back(name + " = " + to_string(value));
  if (!example.variables.empty()) parts.push_back(example.variables);
  return join(parts);
}

Json& add_program_fault(Json& json, const ProgramFault& fault) {
  return json.set("failure", name_of(fault.outcome.status))
      .set("message", fault.outcome.message)
      .set("setting", rank_count(fault.mesh) > 1 ? "mesh " + to_string(fault.mesh) : "")
      .set("table", (fault.first_wrong ? first_wrong_text(*fault.first_wrong) + "\n" : "") + fault.table)
      .set_if_any("replay", fault.reproducer.empty() ? "" : "python " + path_word(fault.reproducer));
}

Json refutation_json(const Result* result) {
  constexpr size_t kLongestClaim = 1 << 16;
  Json json = Json::object();
  json.set("notes", Json::list(result->notes));
  if (result->program_fault) return add_program_fault(json, *result->program_fault);
  const std::optional<Counterexample>& example = result->counterexample;
  if (!example) return json;
  const std::string command = result->backend.empty() ? "spmdcheck check" : example->replay;
  const std::string claim = to_json(example->shrunk);
  json.set_if_any("failure", name_of(example->outcome.status))
      .set_if_any("message", example->outcome.message)
      .set_if_any("setting", setting_text(*example))
      .set_if_any("table", example->table)
      .set_if_any("claim", claim.size() <= kLongestClaim && is_fixed(example->shrunk) ? claim : "")
      .set_if_any("command", command);
  if (!command.empty() && !example->path.empty())
    json.set_if_any("replay", command + " " + path_word(example->path));
  if (const std::optional<Drawing> drawing = drawing_of(*result)) json.set("drawing", to_json(*drawing));
  return json;
}

Json subject_json(const Judged& subject) {
  const Result& result = *subject.worst;
  Json json = Json::object();
  json.set_if_any("op", result.op)
      .set_if_any("rule", result.rule)
      .set_if_any("file", result.file)
      .set("line", result.line)
      .set_if_any("label", result.label)
      .set_if_any("backend", result.backend)
      .set_if_any("comm", result.comm)
      .set_if_any("isClaim", result.is_claim)
      .set_if_any("isProgram", result.is_program && !is_of_kernel(result))
      .set_if_any("isFromPython", result.is_program)
      .set_if_any("verdict", name_of(result.verdict))
      .set_if_any("known", subject.known)
      .set("checks", result.checks)
      .set_if_any("fix", result.fix)
      .set_if_any("isFixProved", result.fix_proof && result.fix_proof->is_proved)
      .set("sources", Json::list(subject.sources))
      .set("notes",
           Json::list(result.verdict == Verdict::refuted ? std::vector<std::string>() : result.notes))
      .set("refutations", Json::list(subject.refutations, refutation_json));
  if (result.verdict != Verdict::holds) return json;
  json.set("coverage", coverage_json(result.coverage));
  if (subject.proof) json.set(subject.proof->is_proved ? "proof" : "notProved", subject.proof->text);
  if (result.smaller_claim) json.set("smaller", shapes_text(*result.smaller_claim));
  if (subject.enumerated != nullptr) {
    json.set_if_any("exhaustive", join(subject.enumerated->bounds, ", ", [](const ShapeBound& bound) {
                      return fmt::format("{} in {}", bound.size, counted(bound.ndim, "dim"));
                    }));
  }
  return json;
}

}  // namespace

Json verdicts_json(const std::vector<const SavedReport*>& reports) {
  using Text = std::string_view;
  std::map<std::tuple<Text, int64_t, Text, Text, Text, Text>, size_t> positions;
  std::vector<Judged> subjects;
  for (const SavedReport* report : reports) {
    for (const Result& result : report->results) {
      const auto [entry, is_new] = positions.try_emplace(
          {result.file, result.line, result.rule, result.label, result.backend, result.comm},
          subjects.size());
      if (is_new) subjects.push_back({&result});
      absorb(subjects[entry->second], result, report->name);
    }
  }
  return Json::list(subjects, subject_json);
}

}  // namespace spmdcheck::detail
