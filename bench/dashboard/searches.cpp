#include <map>

#include "spmdcheck/bench/dashboard/drawing.h"
#include "spmdcheck/bench/dashboard/results.h"
#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/rules/claims/claims.h"

namespace spmdcheck::detail {
namespace {

std::vector<JsonNode> required_items(const JsonNode& node, const std::string& key) {
  node.at(key);
  return node.items_at(key);
}

/// A framework has dtypes that spmdcheck lacks, so every value is taken as a double.
Tensor tensor_of(const JsonNode& node) {
  return node.at("values").tensor(node.at("shape").shape(), DType::float64);
}

Placement placement_of(const JsonNode& node) {
  std::vector<Problem> ignored;
  const std::optional<Placement> placement = parse_placement(node.text(), ignored);
  if (!placement) node.fail(in_quotes(node.text()) + " is no placement");
  return *placement;
}

Json finding_drawing(const JsonNode& tensors) {
  Drawing drawing{.mesh = read_mesh(tensors.at("mesh"))};
  for (const JsonNode& node : required_items(tensors, "inputs")) {
    Figure figure{.name = node.at("name").text(), .dtype = node.at("dtype").text(), .whole = tensor_of(node)};
    const std::vector<JsonNode> placements = required_items(node, "placements");
    if (std::ssize(placements) != drawing.mesh.size()) node.fail("expected a placement for each mesh axis");
    for (const JsonNode& each : placements) figure.placements.push_back(placement_of(each));
    for (const JsonNode& piece : node.items_at("pieces")) figure.pieces.emplace_back(tensor_of(piece));
    drawing.figures.push_back(std::move(figure));
  }
  if (const std::optional<JsonNode> output = tensors.find("output")) {
    drawing.figures.push_back({.name = output->at("name").text(),
                               .whole = tensor_of(output->at("got")),
                               .expected = tensor_of(output->at("expected")),
                               .slack = output->at("within").real()});
  }
  return to_json(drawing);
}

Json finding_json(const JsonNode& node) {
  const std::string message = node.text_at("message");
  const std::string reproducer = node.text_at("reproducer");
  Json json = Json::object();
  json.set_if_any("op", node.at("op").text())
      .set_if_any("failure", node.at("kind").text())
      .set_if_any("message", message)
      .set_if_any("table", node.text_at("example"))
      .set_if_any("replay", reproducer.empty() ? "" : "python " + path_word(reproducer))
      .set("others", Json::list(node.items_at("other_ops"), [](const JsonNode& op) { return op.text(); }))
      .set_if_any("known", node.flag_at("known"));
  if (const std::optional<JsonNode> tensors = node.find("tensors"))
    json.set("drawing", finding_drawing(*tensors));
  return json;
}

Json audited_op_json(const JsonNode& node) {
  return Json::object()
      .set_if_any("op", node.at("op").text())
      .set("cases", node.at("cases").integer())
      .set("claims", node.at("claims").integer());
}

Json mutant_json(const JsonNode& node) {
  return Json::object()
      .set_if_any("file", node.at("file").text())
      .set("line", node.at("line").integer())
      .set_if_any("change", node.at("change").text())
      .set_if_any("fate", node.at("fate").text())
      .set_if_any("original", node.at("original").text())
      .set_if_any("mutant", node.at("mutant").text());
}

}  // namespace

SavedAudit audit_of(const std::string& name, const JsonNode& root) {
  require_format(root);
  const auto label = [](const JsonNode& claim) { return claim.text_at("label"); };
  const auto skipped = [](const JsonNode& node) {
    return Json::object()
        .set_if_any("op", node.at("op").text())
        .set_if_any("reason", node.at("reason").text());
  };
  return {name, Json::object()
                    .set_if_any("source", name)
                    .set_if_any("framework", root.at("framework").text() + " " + root.at("version").text())
                    .set("findings", Json::list(required_items(root, "findings"), finding_json))
                    .set("ops", Json::list(root.items_at("ops"), audited_op_json))
                    .set("latent", Json::list(root.items_at("latent"), label))
                    .set("skipped", Json::list(root.items_at("skipped"), skipped))};
}

SavedMutation mutation_of(const std::string& name, const JsonNode& root) {
  require_format(root);
  std::map<std::pair<std::string, std::string>, int64_t> counts;
  std::vector<Json> uncaught;
  for (const JsonNode& mutant : required_items(root, "mutants")) {
    const std::string& fate = mutant.at("fate").text();
    ++counts[{mutant.at("change").text(), fate}];
    if (fate == "missed" || fate == "survived") uncaught.push_back(mutant_json(mutant));
  }
  const auto count = [](const auto& entry) {
    const auto& [change, fate] = entry.first;
    return Json::object().set_if_any("change", change).set_if_any("fate", fate).set("count", entry.second);
  };
  Json json = Json::object();
  json.set_if_any("source", name)
      .set("counts", Json::list(counts, count))
      .set("uncaught", Json::list(uncaught));
  if (const std::optional<JsonNode> rate = root.find("catch_rate"))
    json.set_if_any("catchRate", Json::rounded(rate->real()));
  if (const std::optional<JsonNode> cases = root.find("cases_to_catch"))
    json.set("median", cases->at("median").integer()).set("most", cases->at("most").integer());
  SavedMutation mutation{name, json, {}};
  for (const JsonNode& result : root.items_at("unsound")) mutation.unsound.push_back(result_of(result));
  return mutation;
}

}  // namespace spmdcheck::detail
