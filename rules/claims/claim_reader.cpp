#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/oracles/registry/registry.h"
#include "spmdcheck/rules/claims/claims.h"

namespace spmdcheck::detail {
namespace {

bool lists_values(const JsonNode& root) {
  try {
    return std::ranges::any_of(root.items_at("inputs"), [](const JsonNode& input) {
      return !input.is_null() && (input.find("values") || input.find("pieces"));
    });
  } catch (const JsonFault&) {
    return false;  // It is reported when the inputs are read.
  }
}

/// Reads each part of a claim on its own, so that one fault does not hide the next.
class ClaimReader {
 public:
  explicit ClaimReader(const ReadOptions& options) : options_(options) { claim().split = options.split; }

  void read(const JsonNode& root) {
    // The keys of a later format would only be noise.
    if (!attempt([&] { read_format(root); })) return;
    // `plan` writes the last two, and a claim to plan may carry the answer that a test wants.
    std::vector<std::string> keys = {"op",    "attrs",          "mesh",   "inputs",      "outputs",
                                     "split", "label",          "format", "collectives", "kernel",
                                     "seed",  "refutes_kernel", "sampled"};
    if (options_.to_plan) keys.emplace_back("want");
    if (!attempt([&] { note(root.unknown_keys(keys)); })) return;
    attempt([&] { read_split(root); });
    attempt([&] {
      if (const auto label = root.find("label")) claim().label = label->text();
      // Files that were saved before there was a key for this have it in their label.
      claim().refutes_kernel =
          root.flag_at("refutes_kernel") || claim().label.starts_with("a kernel's fault, under ");
      claim().is_sampled = root.flag_at("sampled") && claim().refutes_kernel;
    });
    attempt([&] {
      const auto seed = root.find("seed");
      if (seed && seed->integer() < 0) seed->fail("a seed cannot be negative");
      if (seed) claim().seed = seed->integer();
    });
    attempt([&] {
      is_stored_ = !options_.allow_model_size || claim().refutes_kernel || lists_values(root);
      if (options_.placed || root.find("mesh"))
        claim().mesh = read_mesh(root.at("mesh"), is_stored_ ? kMaxRanks : kMaxStatedRanks);
    });
    if (!attempt([&] { read_op(root.at("op")); })) return;
    attempt([&] { claim().attrs = read_attrs(root, op(), faults); });
    attempt([&] { read_inputs(root.at("inputs")); });
    if (op().with_outputs && faults.empty()) attempt([&] { count_outputs(root); });
    if (options_.placed && !options_.to_plan) attempt([&] { read_outputs(root.at("outputs")); });
    attempt([&] {
      if (const auto outputs = root.find("outputs"); outputs && options_.to_plan)
        outputs->fail(
            "plan chooses the outputs' placements, so leave them out; check judges a claim that has them");
      if (const auto kernel = root.find("kernel"); kernel && !options_.allow_kernel)
        kernel->fail("this plan needs a sharded kernel; run it with spmdcheck kernels --replay");
    });
    if (claim().mesh.empty()) claim().mesh = {1};
  }

  ReadClaim result;
  std::vector<JsonFault> faults;

 private:
  Claim& claim() { return result.claim; }
  const Op& op() const { return *result.claim.op; }
  void note(const std::vector<JsonFault>& found) { faults.insert(faults.end(), found.begin(), found.end()); }

  template <class F>
  bool attempt(const F& step) {
    try {
      step();
      return true;
    } catch (const JsonFault& fault) {
      faults.push_back(fault);
      return false;
    }
  }

  static void read_format(const JsonNode& root) {
    const auto format = root.find("format");
    if (format && format->integer() != 1) {
      format->fail(fmt::format("this is format {}, and this spmdcheck reads format 1", format->integer()));
    }
  }

  void read_split(const JsonNode& root) {
    const auto name = root.find("split");
    if (!name) return;
    const auto split = split_named(name->text());
    if (!split) name->fail(unknown_name("split", name->text(), names_of(kSplits)));
    claim().split = *split;
  }

  void read_op(const JsonNode& name) {
    claim().op = find_op(name.text());
    if (claim().op == nullptr) name.fail(unknown_op(name.text()));
  }

  [[noreturn]] static void wrong_count(const JsonNode& list, const std::string& wanted) {
    list.fail(fmt::format("{}, but the claim gives {}", wanted, list.size()));
  }

  void read_inputs(const JsonNode& list) {
    claim().op = &op_with_inputs(op(), list.size());
    const std::vector<InputSpec>& specs = op().inputs;
    const bool rest_optional =
        list.size() <= specs.size() && std::all_of(specs.begin() + static_cast<int>(list.size()), specs.end(),
                                                   [](const InputSpec& spec) { return spec.optional; });
    if (!rest_optional) wrong_count(list, inputs_text(op()));
    claim().inputs.resize(specs.size());
    for (size_t i = 0; i < list.size(); ++i)
      attempt([&] { claim().inputs[i] = read_input(list[i], specs[i]); });
  }

  std::optional<Operand> read_input(const JsonNode& tensor, const InputSpec& spec) {
    if (tensor.is_null()) {
      if (!spec.optional)
        tensor.fail(fmt::format("the input '{}' of {} is not optional", spec.name, op().name));
      return std::nullopt;
    }
    note(tensor.unknown_keys(
        {"shape", "dtype", "placements", "dims_mapping", "partial", "values", "pieces", "finite"}));
    Layout layout{{1}, {Placement::replicate()}};
    const bool placed = !claim().mesh.empty() && attempt([&] {
      layout = claim().layout(read_placements(tensor, claim().mesh, options_.placed));
    });
    const TensorType type = read_type(tensor, spec, is_stored_ && !claim().is_sampled);
    if (claim().is_sampled && numel(type.shape) >= int64_t{1} << 40)
      tensor.at("shape").fail("a sampled tensor has under 2^40 elements");
    if (const auto mapping = tensor.find("dims_mapping"); placed && mapping) {
      if (mapping->size() != static_cast<size_t>(type.shape.size())) {
        mapping->fail(
            fmt::format("dims_mapping needs an entry for each dim of shape {}", to_string(type.shape)));
      }
    }
    if (const auto pieces = tensor.find("pieces"); pieces && !placed) {
      if (faults.empty()) pieces->fail("pieces need a mesh and placements");
      return std::nullopt;
    }
    return read_operand(tensor, type, layout);
  }

  void count_outputs(const JsonNode& root) {
    try {
      claim().op = &op_for_call(op(), sketch_of(claim()));
    } catch (const OpError& error) {
      root.at("inputs").fail(fmt::format("{} rejects these inputs: {}", op().name, error.what()));
    }
  }

  void read_outputs(const JsonNode& list) {
    // One entry may stand for a whole list.
    if (list.size() != op().outputs.size() && !(op().with_outputs && list.size() == 1))
      wrong_count(list, outputs_text(op()));
    for (size_t o = 0; o < op().outputs.size(); ++o) {
      const size_t i = std::min(o, list.size() - 1);
      attempt([&] {
        note(list[i].unknown_keys({"placements", "dims_mapping", "partial"}));
        if (claim().mesh.empty()) return;
        claim().outputs.push_back(read_placements(list[i], claim().mesh, true));
        const auto mapping = list[i].find("dims_mapping");
        result.mapped_dims.push_back(mapping ? static_cast<int>(mapping->size()) : -1);
      });
    }
  }

  ReadOptions options_;
  bool is_stored_ = true;
};

}  // namespace

std::optional<ReadClaim> read_claim(std::string_view json, const ReadOptions& options,
                                    std::vector<Problem>& problems) {
  if (auto problem = json_problem(json)) {
    problems.push_back(std::move(*problem));
    return std::nullopt;
  }
  ClaimReader reader(options);
  JsonNode::with_root(json, [&](const JsonNode& root) { reader.read(root); });
  if (reader.faults.empty()) return std::move(reader.result);
  for (const JsonFault& fault : reader.faults)
    problems.push_back(problem_at(json, fault.path, fault.message, fault.on_key));
  std::stable_sort(problems.begin(), problems.end(),
                   [](const Problem& a, const Problem& b) { return a.begin < b.begin; });
  return std::nullopt;
}

}  // namespace spmdcheck::detail
