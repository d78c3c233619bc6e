#include "spmdcheck/bench/dashboard/searches.h"

#include <map>

#include "spmdcheck/bench/dashboard/drawing.h"
#include "spmdcheck/bench/dashboard/json_object.h"
#include "spmdcheck/core/error.h"
#include "spmdcheck/props/report/saved_report.h"
#include "spmdcheck/rules/claims/json_node.h"

namespace spmdcheck::detail {
namespace {

std::vector<JsonNode> items_of(const std::optional<JsonNode>& list) {
  std::vector<JsonNode> items;
  for (size_t i = 0; list && i < list->size(); ++i) items.push_back((*list)[i]);
  return items;
}

std::string text_or_nothing(const JsonNode& node, const std::string& key) {
  const std::optional<JsonNode> value = node.find(key);
  return value ? value->text() : "";
}

std::string quoted(const JsonNode& node) { return json_string(node.text()); }

void require_format(const JsonNode& root) {
  if (root.at("format").integer() != 1) root.at("format").fail("this format needs a newer spmdcheck");
}

Shape shape_at(const JsonNode& node, const std::string& key) {
  const Shape shape = std::get<Shape>(node.at(key).attr(AttrKind::output_shape));
  if (volume(shape) > kMaxElements ||
      std::any_of(shape.begin(), shape.end(), [](int64_t n) { return n < 0; }))
    node.at(key).fail("no tensor has this shape");
  return shape;
}

/// A framework has dtypes that spmdcheck lacks, so every value is taken as a double.
Tensor tensor_of(const JsonNode& node) {
  return node.at("values").tensor(shape_at(node, "shape"), DType::float64);
}

Placement placement_of(const JsonNode& node) {
  std::vector<Placement> known = {Placement::replicate()};
  for (int dim = 0; dim < kMaxDims; ++dim) known.push_back(Placement::shard(dim));
  for (const Reduction reduction : kReductions) known.push_back(Placement::partial(reduction));
  for (const Placement placement : known) {
    if (to_string(placement) == node.text()) return placement;
  }
  node.fail(in_quotes(node.text()) + " is no placement");
}

Mesh mesh_of(const JsonNode& tensors) {
  const Shape sizes = shape_at(tensors, "mesh");
  if (sizes.empty() || sizes.size() > kMaxAxes || numel(sizes) < 1 || numel(sizes) > kMaxRanks)
    tensors.at("mesh").fail("no mesh has these sizes");
  Mesh mesh;
  for (const int64_t size : sizes) mesh.push_back(static_cast<int>(size));
  return mesh;
}

std::string finding_drawing(const JsonNode& tensors, const std::string& message) {
  Drawing drawing{.mesh = mesh_of(tensors), .message = message};
  for (const JsonNode& node : items_of(tensors.at("inputs"))) {
    Figure figure{.name = node.at("name").text(), .dtype = node.at("dtype").text(), .whole = tensor_of(node)};
    const std::vector<JsonNode> placements = items_of(node.at("placements"));
    if (std::ssize(placements) != drawing.mesh.size()) node.fail("expected a placement for each mesh axis");
    for (const JsonNode& each : placements) figure.placements.push_back(placement_of(each));
    for (const JsonNode& piece : items_of(node.find("pieces"))) figure.pieces.emplace_back(tensor_of(piece));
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

std::string finding_json(const JsonNode& node) {
  const std::string message = text_or_nothing(node, "message");
  const std::string reproducer = text_or_nothing(node, "reproducer");
  const std::optional<JsonNode> known = node.find("known");
  JsonObject json;
  json.text("op", node.at("op").text())
      .text("failure", node.at("kind").text())
      .text("message", message)
      .text("table", text_or_nothing(node, "example"))
      .text("replay", reproducer.empty() ? "" : "python " + path_word(reproducer))
      .raw("others", json_list(items_of(node.find("other_ops")), quoted))
      .flag("known", known && std::get<bool>(known->attr(AttrKind::boolean)));
  if (const std::optional<JsonNode> tensors = node.find("tensors"))
    json.raw("drawing", finding_drawing(*tensors, message));
  return json.json();
}

std::string audited_op_json(const JsonNode& node) {
  return JsonObject()
      .text("op", node.at("op").text())
      .count("cases", node.at("cases").integer())
      .count("claims", node.at("claims").integer())
      .json();
}

std::string mutant_json(const JsonNode& node) {
  return JsonObject()
      .text("file", node.at("file").text())
      .count("line", node.at("line").integer())
      .text("change", node.at("change").text())
      .text("fate", node.at("fate").text())
      .text("original", node.at("original").text())
      .text("mutant", node.at("mutant").text())
      .json();
}

}  // namespace

SavedAudit audit_of(const std::string& name, const JsonNode& root) {
  require_format(root);
  const auto label = [](const JsonNode& claim) { return json_string(text_or_nothing(claim, "label")); };
  const auto skipped = [](const JsonNode& node) {
    return JsonObject().text("op", node.at("op").text()).text("reason", node.at("reason").text()).json();
  };
  return {name, JsonObject()
                    .text("source", name)
                    .text("framework", root.at("framework").text() + " " + root.at("version").text())
                    .raw("findings", json_list(items_of(root.at("findings")), finding_json))
                    .raw("ops", json_list(items_of(root.find("ops")), audited_op_json))
                    .raw("latent", json_list(items_of(root.find("latent")), label))
                    .raw("skipped", json_list(items_of(root.find("skipped")), skipped))
                    .json()};
}

SavedMutation mutation_of(const std::string& name, const JsonNode& root) {
  require_format(root);
  std::map<std::pair<std::string, std::string>, int64_t> counts;
  std::vector<std::string> uncaught;
  for (const JsonNode& mutant : items_of(root.at("mutants"))) {
    const std::string& fate = mutant.at("fate").text();
    ++counts[{mutant.at("change").text(), fate}];
    if (fate == "missed" || fate == "survived") uncaught.push_back(mutant_json(mutant));
  }
  const auto count = [](const auto& entry) {
    const auto& [change, fate] = entry.first;
    return JsonObject().text("change", change).text("fate", fate).count("count", entry.second).json();
  };
  JsonObject json;
  json.text("source", name).raw("counts", json_list(counts, count)).raw("uncaught", json_list(uncaught));
  if (const std::optional<JsonNode> rate = root.find("catch_rate")) json.real("catchRate", rate->real());
  if (const std::optional<JsonNode> cases = root.find("cases_to_catch"))
    json.count("median", cases->at("median").integer()).count("most", cases->at("most").integer());
  SavedMutation mutation{name, json.json(), {}};
  for (const JsonNode& result : items_of(root.find("unsound"))) mutation.unsound.push_back(result_of(result));
  return mutation;
}

}  // namespace spmdcheck::detail
