#include "spmdcheck/bench/timing/workloads.h"

#include <fmt/core.h>

#include <set>

#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/sharded/sharded.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/oracles/registry/registry.h"
#include "spmdcheck/props/case.h"
#include "spmdcheck/rules/claims/claims.h"

namespace spmdcheck::detail {
namespace {

template <class T, size_t Count>
T one_of(const JsonNode& node, const std::array<T, Count>& all, std::string_view what) {
  for (const T each : all) {
    if (name_of(each) == node.text()) return each;
  }
  node.fail(unknown_name(what, node.text(), names_of(all)));
}

void refuse_unknown(const std::vector<JsonFault>& faults) {
  if (!faults.empty()) throw JsonFault(faults[0]);
}

void read_op(const JsonNode& name, bool any_op, Workload& workload) {
  workload.kernel = name.text();
  const BuiltinKernel* builtin = builtin_named(workload.kernel);
  workload.op = find_op(builtin != nullptr ? builtin->op : workload.kernel);
  if (builtin == nullptr && !any_op) {
    std::vector<std::string> known;
    for (const BuiltinKernel& kernel : builtin_kernels()) known.emplace_back(kernel.name);
    name.fail(unknown_name("built-in kernel", workload.kernel, known));
  }
  if (workload.op == nullptr) name.fail(unknown_op(workload.kernel));
}

void read_shapes(const JsonNode& list, Workload& workload) {
  const Op& op = *workload.op;
  workload.shapes.resize(op.inputs.size());
  for (size_t i = 0; i < std::max(list.size(), op.inputs.size()); ++i) {
    const bool given = i < list.size() && !list[i].is_null();
    if (i >= op.inputs.size() || (!given && !op.inputs[i].optional))
      list.fail(fmt::format("{} needs a shape for each of its inputs: {}", op.name, join(input_names(op))));
    if (!given) continue;
    if (numel(workload.shapes[i].emplace(read_shape(list[i]))) == 0)
      list[i].fail("an empty tensor leaves nothing to time");
  }
}

void read_index(const JsonNode& node, Workload& workload) {
  const std::optional<JsonNode> given = node.find("index");
  for (const InputSpec& spec : workload.op->inputs) {
    if (!is_index(spec.domain)) continue;
    const bool distinct = spec.domain == Domain::distinct_index;
    workload.index = given      ? one_of(*given, kCollisions, "index pattern")
                     : distinct ? Collisions::distinct
                                : Collisions::uniform;
    if (given && distinct && workload.index != Collisions::distinct)
      given->fail(
          fmt::format("the indices of {} may not repeat, so they must be distinct", workload.op->name));
    return;
  }
  if (given) given->fail(workload.op->name + " takes no index");
}

/// With small sizes that are in the same order, and so are almost always right or wrong together.
Workload miniature(Workload workload) {
  std::set<int64_t> sizes = {0, 1, 2};
  const auto* k = std::get_if<int64_t>(workload.attrs.find("k"));
  if (k != nullptr && *k > 0) sizes.insert(*k);
  for (const std::optional<Shape>& shape : workload.shapes) {
    if (shape) sizes.insert(shape->begin(), shape->end());
  }
  const auto small = [&](int64_t size) -> int64_t { return std::distance(sizes.begin(), sizes.find(size)); };
  if (k != nullptr && *k > 0) workload.attrs.set("k", small(*k));
  for (std::optional<Shape>& shape : workload.shapes) {
    if (shape) std::transform(shape->begin(), shape->end(), shape->begin(), small);
  }
  return workload;
}

/// Only the oracle knows whether the shapes and attributes make a call, and it is slow on a large one.
void require_valid(const JsonNode& node, const Workload& workload) {
  std::string cause;
  for (const Workload& each : {miniature(workload), workload}) {
    try {
      dense_outputs(case_of(each, 0));
      return;
    } catch (const OpError& error) {
      cause = error.what();
    }
  }
  node.fail(fmt::format("{} rejects this call: {}", workload.op->name, cause));
}

Workload workload_of(const JsonNode& node, bool any_op) {
  refuse_unknown(node.unknown_keys({"name", "op", "attrs", "shapes", "index", "dtype"}));
  Workload workload{node.at("name").text(), ""};
  if (workload.name.empty()) node.at("name").fail("a workload needs a name");
  read_op(node.at("op"), any_op, workload);
  std::vector<JsonFault> faults;
  workload.attrs = read_attrs(node, *workload.op, faults);
  refuse_unknown(faults);
  read_shapes(node.at("shapes"), workload);
  if (const auto dtype = node.find("dtype")) workload.dtype = one_of(*dtype, kTimedDTypes, "dtype");
  read_index(node, workload);
  return workload;
}

}  // namespace

std::vector<Workload> read_workloads(const std::string& name, std::string_view json, bool any_op) {
  std::vector<Workload> workloads;
  read_json_file(name, json, [&](const JsonNode& root) {
    if (root.size() == 0) root.fail("there are no workloads here");
    for (size_t i = 0; i < root.size(); ++i) {
      const Workload workload = workload_of(root[i], any_op);
      for (const Workload& earlier : workloads) {
        if (earlier.name == workload.name) root[i].at("name").fail("an earlier workload has this name");
      }
      require_valid(root[i], workloads.emplace_back(workload));
    }
  });
  return workloads;
}

std::string_view name_of(Collisions collisions) {
  constexpr std::array<std::string_view, 5> kNames = {"uniform", "same_along_rows", "half_on_one_slot",
                                                      "all_on_one_slot", "distinct"};
  return kNames[static_cast<size_t>(collisions)];
}

std::vector<Workload> load_workloads(const std::string& path, bool any_op) {
  if (path.empty()) return read_workloads("workloads.json", bench_resource("workloads.json"), any_op);
  return read_workloads(path, read_document(path), any_op);
}

}  // namespace spmdcheck::detail
