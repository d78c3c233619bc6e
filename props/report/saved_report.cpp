#include <charconv>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/subjects/subjects.h"
#include "spmdcheck/rules/json/json.h"

namespace spmdcheck::detail {
namespace {

int64_t integer_at(const JsonNode& node, const std::string& key, int64_t otherwise) {
  const auto found = node.find(key);
  return found ? found->integer() : otherwise;
}

int64_t integer_in(const JsonNode& node, int64_t least, int64_t most) {
  if (node.integer() < least || node.integer() > most) node.fail("this number is out of range");
  return node.integer();
}

/// Small enough to be added up.
int64_t count_at(const JsonNode& node, const std::string& key) {
  return integer_in(node.at(key), 0, 1LL << 48);
}

uint64_t unsigned_in(const JsonNode& node, const std::string& digits, int base) {
  uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  if (const auto [stop, error] = std::from_chars(digits.data(), end, value, base);
      stop != end || error != std::errc())
    node.fail("expected a number of at most 64 bits");
  return value;
}

template <class F>
auto list_at(const JsonNode& node, const std::string& key, const F& read) {
  std::vector<decltype(read(node))> items;
  for (const JsonNode& item : node.items_at(key)) items.push_back(read(item));
  return items;
}

template <class Enum>
Enum named(const JsonNode& node, std::string_view name, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (name_of(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
  }
  node.fail("unknown name " + in_quotes(name));
}

Mesh mesh_named(const JsonNode& node, std::string_view name) {
  Mesh mesh;
  for (size_t at = 0;
       (at = name.find_first_of("123456789", at)) != std::string_view::npos && mesh.size() < kMaxAxes;) {
    int ranks = 1;
    at = std::from_chars(name.data() + at, name.data() + name.size(), ranks).ptr - name.data();
    mesh.push_back(ranks);
  }
  if (mesh.empty() || to_string(mesh) != name) node.fail(in_quotes(name) + " is no mesh");
  return mesh;
}

Coverage coverage_of(const JsonNode& node) {
  Coverage coverage{count_at(node, "uneven"),
                    count_at(node, "empty"),
                    count_at(node, "colliding"),
                    count_at(node, "tied"),
                    {}};
  const JsonNode meshes = node.at("meshes");
  for (const std::string& name : meshes.keys())
    coverage.meshes[mesh_named(meshes, name)] = count_at(meshes, name);
  const JsonNode patterns = node.at("patterns");
  for (const std::string& name : patterns.keys())
    coverage.patterns[static_cast<size_t>(named(patterns, name, kIndexPatterns.back()))] =
        count_at(patterns, name);
  return coverage;
}

ReadClaim claim_in(const JsonNode& node) {
  std::vector<Problem> problems;
  std::optional<ReadClaim> read = read_claim(node.json(), {.allow_model_size = true}, problems);
  if (!read) node.fail(problems.front().message);
  return std::move(*read);
}

Counterexample counterexample_in(const JsonNode& result, const JsonNode& claim, bool is_kernel) {
  ReadClaim read = claim_in(claim);
  const auto recipe = result.find("recipe");
  if (const std::optional<uint64_t> seed = read.claim.seed; seed && !is_fixed(read.claim)) {
    if (const auto fault = vet_claim(read)) claim.fail(fault->message);
    if (rank_count(read.claim.mesh) > kMaxRanks) claim.fail("this mesh is too large to draw values for");
    ValueGenerator generator(read.claim);
    read.claim = is_kernel ? generator.fill_harshly(*seed) : generator.fill(*seed);
  }
  // `bench` leaves a large input's values to the saved file, and has a table.
  if (!is_fixed(read.claim) && !result.find("table")) claim.fail("a counterexample needs all its values");
  const JsonNode failure = result.at("failure");
  const auto rank = result.find("rank");
  Outcome outcome{named(failure, failure.text(), Status::refused_launch), result.text_at("message"),
                  rank ? static_cast<int>(integer_in(*rank, 0, rank_count(read.claim.mesh) - 1)) : -1};
  if (const auto element = result.find("element"))
    outcome.element = {element->at("tensor").text(), count_at(*element, "offset")};
  outcome.lines = list_at(result, "lines", [](const JsonNode& line) { return line.text(); });
  auto outputs = list_at(result, "kernel_outputs", [&](const JsonNode& output) {
    if (static_cast<int>(output.size()) != rank_count(read.claim.mesh))
      output.fail("expected a piece for each rank");
    std::vector<Tensor> pieces;
    for (size_t i = 0; i < output.size(); ++i) {
      const JsonNode dtype = output[i].at("dtype");
      pieces.push_back(output[i].at("values").tensor(output[i].at("shape").shape(),
                                                     named(dtype, dtype.text(), kDTypes.back())));
    }
    return pieces;
  });
  // Without a table, showing it runs the op.
  if (const auto fault = result.find("table") ? std::nullopt : vet_claim(read)) claim.fail(fault->message);
  return {std::move(read.claim),
          std::move(outcome),
          result.text_at("variables"),
          result.text_at("saved"),
          result.text_at("table"),
          result.text_at("replay"),
          recipe ? std::optional(claim_in(*recipe).claim) : std::nullopt,
          std::move(outputs)};
}

std::optional<Proof> proof_in(const JsonNode& result, const std::string& prefix) {
  if (!result.find(prefix + "proved")) return std::nullopt;
  const bool is_proved = result.flag_at(prefix + "proved");
  return Proof{is_proved, result.text_at(prefix + (is_proved ? "proof" : "not_proved"))};
}

ProgramFault program_fault_in(const JsonNode& result, const JsonNode& failure) {
  ProgramFault fault;
  fault.mesh = read_mesh(result.at("mesh"));
  fault.outcome = {named(failure, failure.text(), Status::refused_launch), result.text_at("message")};
  if (const auto rank = result.find("rank"))
    fault.outcome.rank = static_cast<int>(integer_in(*rank, 0, rank_count(fault.mesh) - 1));
  if (const auto first = result.find("first_wrong")) {
    fault.first_wrong = {first->text_at("op"),
                         first->text_at("module"),
                         first->text_at("phase"),
                         first->text_at("file"),
                         count_at(*first, "line"),
                         first->text_at("source"),
                         list_at(*first, "clues", [](const JsonNode& clue) { return clue.text(); })};
  }
  fault.table = result.text_at("table");
  fault.reproducer = result.text_at("reproducer");
  fault.path = result.text_at("saved");
  return fault;
}

Fuzzed fuzzed_of(const JsonNode& node) {
  const auto point = [](const JsonNode& pair) {
    if (pair.size() != 2) pair.fail("expected a time and a count");
    return std::pair(pair[0].real(), pair[1].integer());
  };
  return {node.at("name").text(),   count_at(node, "runs"),           node.at("seconds").real(),
          count_at(node, "corpus"), count_at(node, "peak_megabytes"), list_at(node, "features", point)};
}

Summary summary_of(const JsonNode& root) {
  if (!root.find("format") || !root.find("results") || !root.find("seed") || !root.find("seconds"))
    root.fail("this is not what check, gate or fuzz prints with --json");
  require_format(root);
  Summary summary{.kind = kind_of(root),
                  .seed = unsigned_in(root.at("seed"), root.at("seed").json(), 10),
                  .seconds = root.at("seconds").real()};
  summary.stale = list_at(root, "stale_known", [](const JsonNode& each) {
    return Notice{each.at("file").text(), each.at("line").integer(), each.at("entry").text(),
                  each.flag_at("holds")};
  });
  if (const auto share = root.find("shard")) {
    summary.share.count = static_cast<int>(integer_in(share->at("of"), 1, 1 << 20));
    summary.share.index = static_cast<int>(integer_in(share->at("number"), 1, summary.share.count)) - 1;
    summary.inputs = unsigned_in(share->at("inputs"), share->at("inputs").text(), 16);
  }
  if (const auto saved = root.find("saved_cases"))
    summary.saved = {saved->at("folder").text(), saved->flag_at("exists"), count_at(*saved, "found")};
  summary.fuzzed = list_at(root, "targets", fuzzed_of);
  return summary;
}

}  // namespace

void require_format(const JsonNode& root) {
  if (root.at("format").integer() != 1) root.at("format").fail("this format needs a newer spmdcheck");
}

ReportKind kind_of(const JsonNode& root) {
  if (const auto kind = root.find("kind")) return named(*kind, kind->text(), ReportKind::ops);
  // Files that were saved before there was a key for this.
  if (root.find("benchmarks")) return ReportKind::bench;
  if (root.find("findings")) return ReportKind::audit;
  if (root.find("mutants")) return ReportKind::mutate;
  if (!root.find("results"))
    root.fail("this is not what check, gate, kernels, fuzz, mutate, audit or bench prints with --json");
  if (root.find("targets")) return ReportKind::fuzz;
  if (root.find("backend")) return ReportKind::kernels;
  const auto is_gated = [](const JsonNode& result) {
    return result.find("exhaustive") || result.find("known");
  };
  return std::ranges::any_of(root.items_at("results"), is_gated) ? ReportKind::gate : ReportKind::check;
}

Result result_of(const JsonNode& node) {
  Result result;
  result.file = node.at("file").text();
  result.line = node.at("line").integer();
  result.rule = node.at("rule").text();
  result.op = node.at("op").text();
  result.label = node.text_at("label");
  result.verdict = named(node.at("verdict"), node.at("verdict").text(), Verdict::vacuous);
  result.checks = count_at(node, "checks");
  if (const auto coverage = node.find("coverage")) result.coverage = coverage_of(*coverage);
  if (const auto claim = node.find("counterexample")) {
    result.counterexample = counterexample_in(node, *claim, node.find("backend").has_value());
    // It names the file that the claim is saved in.
    result.op = result.counterexample->shrunk.op->name;
  }
  const auto text = [](const JsonNode& each) { return each.text(); };
  result.notes = list_at(node, "notes", text);
  result.replayed_files = list_at(node, "replayed_files", text);
  result.unreached_lines =
      list_at(node, "unreached_lines", [](const JsonNode& each) { return std::string(each.text()); });
  result.dtypes =
      list_at(node, "dtypes", [](const JsonNode& each) { return named(each, each.text(), kDTypes.back()); });
  result.other_findings = list_at(node, "other_findings", [&](const JsonNode& each) {
    return OtherFinding{counterexample_in(each, each.at("counterexample"), /*is_kernel=*/true),
                        count_at(each, "checks"), list_at(each, "notes", text)};
  });
  result.backend = node.text_at("backend");
  result.comm = node.text_at("comm");
  result.is_claim = node.flag_at("claim");
  result.is_program = node.flag_at("program");
  if (const auto failure = node.find("failure"); failure && result.is_program)
    result.program_fault = program_fault_in(node, *failure);
  result.fix = node.text_at("fix");
  result.proof = proof_in(node, "");
  result.fix_proof = proof_in(node, "fix_");
  if (const auto claim = node.find("smaller_claim")) result.smaller_claim = claim_in(*claim).claim;
  result.replayed = integer_at(node, "replayed", 0);
  if (const auto exhaustive = node.find("exhaustive")) {
    result.enumerated = count_at(*exhaustive, "checks");
    result.bounds = list_at(*exhaustive, "bounds", [](const JsonNode& bound) {
      return ShapeBound{static_cast<int>(integer_in(bound.at("dims"), 0, kMaxDims)), count_at(bound, "size")};
    });
  }
  result.known = node.flag_at("known") && result.verdict != Verdict::holds;
  result.position = integer_at(node, "position", -1);
  return result;
}

SavedReport read_report(const std::string& name, std::string_view json) {
  SavedReport report{name, {}, {}};
  read_json_file(name, json, [&](const JsonNode& root) {
    report.summary = summary_of(root);
    report.results = list_at(root, "results", result_of);
  });
  return report;
}

Result read_result(std::string_view json) {
  Result result;
  read_json_file("result", json, [&](const JsonNode& root) { result = result_of(root); });
  return result;
}

}  // namespace spmdcheck::detail
