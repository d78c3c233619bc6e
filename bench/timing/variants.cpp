#include <fmt/core.h>

#include <cmath>

#include "spmdcheck/bench/timing/workloads.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/sharded/sharded.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {
namespace {

/// The first way that the rule applies, if any does.
std::optional<Variant> placed_by(const Rule& rule, Variant variant, Split split) {
  std::optional<Variant> found;
  for_each_use(rule, {}, variant.ranks, sketch_of(variant.workload), split,
               [&](const AxisRules& /*axes*/, const Binding& binding) {
                 variant.inputs = binding.inputs;
                 variant.outputs = binding.outputs;
                 if (!found) found = variant;
               });
  return found;
}

/// The built-in kernel's sharded form along the op's own axis.
std::optional<Rule> own_rule(const Workload& workload) {
  const std::string_view rules = builtin_named(workload.kernel)->own_rules;
  if (rules.empty()) return std::nullopt;
  return only_rule(rules.substr(0, rules.find('\n')));
}

void add_sizes(const Workload& base, const std::vector<double>& factors, std::vector<Variant>& variants) {
  for (const double factor : factors) {
    const std::optional<Workload> other = scaled(base, factor);
    if (!other) {
      throw InputError(fmt::format("--sizes: {} times {} is past the limit of 2^26 elements a tensor",
                                   short_number(factor), printable(base.name)));
    }
    const auto is_same = [&](const Variant& variant) { return variant.workload.shapes == other->shapes; };
    if (std::ranges::none_of(variants, is_same)) variants.push_back({"size:" + short_number(factor), *other});
  }
}

void add_dtypes(Workload other, std::vector<Variant>& variants) {
  const DType own = other.dtype;
  for (const DType dtype : kTimedDTypes) {
    other.dtype = dtype;
    if (dtype != own && (is_floating(dtype) || !other.op->name.starts_with("instance_norm")))
      variants.push_back({fmt::format("dtype:{}", name_of(dtype)), other});
  }
}

void add_collisions(Workload other, std::vector<Variant>& variants) {
  const std::optional<Collisions> own = other.index;
  for (size_t i = 0; i < other.shapes.size(); ++i) {
    const Domain domain = other.op->inputs[i].domain;
    if (!is_index(domain) || domain == Domain::distinct_index) continue;
    for (const Collisions collisions : kCollisions) {
      const bool has_rows = other.shapes[i].value_or(Shape{}).size() > 1;
      other.index = collisions;
      if (collisions != own && collisions != Collisions::distinct &&
          (has_rows || collisions != Collisions::same_along_rows))
        variants.push_back({fmt::format("index:{}", name_of(collisions)), other});
    }
    return;
  }
}

}  // namespace

void Variant::place(Case& c, Split split) const {
  c.mesh = {ranks};
  c.split = split;
  c.outputs = outputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (std::optional<Operand>& input = c.inputs[i]) {
      input->placements = inputs[i];
      input->pieces.clear();
    }
  }
}

bool Variant::can_gather_first() const {
  return ranks > 1 && builtin_named(workload.kernel) != nullptr &&
         std::ranges::none_of(inputs, has_partial) && std::ranges::none_of(outputs, has_partial);
}

std::optional<Workload> scaled(const Workload& workload, double factor) {
  const bool has_channels = workload.op->name.starts_with("instance_norm");
  Workload other = workload;
  std::vector<Shape*> shapes;
  for (std::optional<Shape>& shape : other.shapes) {
    if (shape && (!has_channels || shape->size() > 1)) shapes.push_back(&*shape);
  }
  for (int dim = 0; dim < kMaxDims && (dim == 0 || factor < 0.75); ++dim) {
    if (has_channels && dim == 1) continue;
    int64_t largest = 1;
    for (const Shape* shape : shapes) largest = std::max(largest, dim < shape->size() ? (*shape)[dim] : 1);
    // PyTorch needs two elements in an instance.
    const auto resized = [&](int64_t size) {
      return std::max<int64_t>(std::llround(static_cast<double>(size) * factor),
                               has_channels && dim > 1 ? std::min<int64_t>(size, 2) : 1);
    };
    for (Shape* shape : shapes) {
      if (dim < shape->size()) (*shape)[dim] = resized((*shape)[dim]);
    }
    factor *= static_cast<double>(largest) / static_cast<double>(resized(largest));
  }
  for (const Shape* shape : shapes) {
    if (volume(*shape) > kMaxElements) return std::nullopt;
  }
  if (other.op->ties && std::get_if<int64_t>(other.attrs.find("k")) != nullptr) {
    const int dim = wrap_dim(other.attrs.get<int64_t>("dim"), shapes[0]->size());
    other.attrs.set("k", std::min(other.attrs.get<int64_t>("k"), size_along(*shapes[0], dim)));
  }
  return other;
}

bool applies(const Rule& rule, const Variant& variant, Split split) {
  const std::optional<Variant> placed = placed_by(rule, variant, split);
  return placed && placed->inputs == variant.inputs && placed->outputs == variant.outputs;
}

std::vector<Variant> variants_of(const Workload& workload, const BenchRequest& request,
                                 const Rule* users_rule, Split split) {
  const auto wanted = [&](Sweep sweep) {
    return std::find(request.sweeps.begin(), request.sweeps.end(), sweep) != request.sweeps.end();
  };
  const Rule whole = users_rule != nullptr ? *users_rule : whole_rule(*workload.op, "");
  const std::optional<Rule> sharded = users_rule == nullptr          ? own_rule(workload)
                                      : request.kernels.rule.empty() ? std::nullopt
                                                                     : std::optional(whole);
  std::vector<Variant> all = {{"base", workload}};
  for (size_t i = 0; i < request.ranks.size() && sharded && wanted(Sweep::ranks); ++i)
    all.push_back({fmt::format("ranks:{}", request.ranks[i]), workload, request.ranks[i]});
  if (wanted(Sweep::size)) add_sizes(workload, request.sizes, all);
  if (wanted(Sweep::dtype)) add_dtypes(workload, all);
  if (wanted(Sweep::index)) add_collisions(workload, all);

  std::vector<Variant> taken;
  for (const Variant& variant : all) {
    if (auto placed = placed_by(variant.ranks > 1 && sharded ? *sharded : whole, variant, split))
      taken.push_back(std::move(*placed));
  }
  return taken;
}

}  // namespace spmdcheck::detail
