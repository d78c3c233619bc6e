#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "spmdcheck/bench/timing/workloads.h"
#include "spmdcheck/core/rng.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

/// Marsaglia's polar method.
void fill_normal(std::span<double> values, Rng& rng) {
  for (size_t i = 0; i < values.size();) {
    const double x = rng.signed_unit();
    const double y = rng.signed_unit();
    const double square = x * x + y * y;
    if (square >= 1 || square == 0) continue;
    const double scale = std::sqrt(-2 * std::log(square) / square);
    values[i++] = x * scale;
    if (i < values.size()) values[i++] = y * scale;
  }
}

void fill_values(Tensor& tensor, Domain domain, Rng& rng) {
  if (!is_floating(tensor.dtype())) {
    const bool truths = tensor.dtype() == DType::boolean;
    const int64_t least = truths                                                    ? 0
                          : domain == Domain::positive || domain == Domain::nonzero ? 1
                                                                                    : INT32_MIN;
    for (int64_t& value : tensor.values<int64_t>()) value = rng.between(least, truths ? 1 : INT32_MAX);
    return;
  }
  fill_normal(tensor.values<double>(), rng);
  if (domain == Domain::positive) {
    for (double& value : tensor.values<double>()) value = std::abs(value) + 0.5;
  }
  tensor = rounded(std::move(tensor));
}

void fill_distinct(Tensor& index, int dim, int64_t slots, Rng& rng) {
  const Lanes lanes(index.shape(), dim);
  if (lanes.size > slots)
    throw OpError(fmt::format("{} indices cannot be distinct in {}", lanes.size, slots));
  std::vector<int64_t> deck(slots);
  std::iota(deck.begin(), deck.end(), 0);
  for (int64_t lane = 0; lane < lanes.count(); ++lane) {
    for (int64_t i = 0; i < lanes.size; ++i) {
      std::swap(deck[i], deck[rng.between(i, slots - 1)]);
      index.values<int64_t>()[lanes.start(lane) + i * lanes.inner] = deck[i];
    }
  }
}

void fill_index(Tensor& index, const Workload& workload, const InputSpec& spec, Rng& rng) {
  const int into = input_position(*workload.op, spec.into);
  const Shape target = into < 0 ? index.shape() : workload.shapes[into].value_or(Shape{});
  const auto* given = std::get_if<int64_t>(workload.attrs.find("dim"));
  const int dim = spec.domain == Domain::class_index ? (target.size() > 1 ? 1 : 0)
                                                     : wrap_dim(given != nullptr ? *given : 0, target.size());
  const int64_t slots = size_along(target, dim);
  if (workload.index == Collisions::distinct)
    return fill_distinct(index, std::min(dim, index.ndim() - 1), slots, rng);
  const int64_t run =
      workload.index == Collisions::same_along_rows && index.ndim() > 0 ? index.shape().back() : 1;
  const std::span<int64_t> values = index.values<int64_t>();
  for (int64_t at = 0; at < index.numel(); at += run) {
    const bool on_first = workload.index == Collisions::all_on_one_slot ||
                          (workload.index == Collisions::half_on_one_slot && rng.percent(50));
    std::fill_n(values.begin() + at, run, on_first ? 0 : rng.below(slots));
  }
}

}  // namespace

Sketch sketch_of(const Workload& workload) {
  Sketch sketch{{}, workload.attrs};
  for (size_t i = 0; i < workload.shapes.size(); ++i) {
    const Domain domain = workload.op->inputs[i].domain;
    const DType dtype = is_index(domain)         ? DType::int64
                        : domain == Domain::mask ? DType::boolean
                                                 : workload.dtype;
    std::optional<TensorType>& input = sketch.inputs.emplace_back();
    if (const std::optional<Shape>& shape = workload.shapes[i]) input = {*shape, dtype};
  }
  return sketch;
}

Case case_of(const Workload& workload, uint64_t seed) {
  const Placements whole = {Placement::replicate()};
  Case c{workload.op,  workload.attrs, {1}, Split::chunk, {}, {workload.op->outputs.size(), whole},
         workload.name};
  for (const std::optional<TensorType>& type : sketch_of(workload).inputs) {
    const InputSpec& spec = workload.op->inputs[c.inputs.size()];
    Rng rng(derive_seed(seed, c.inputs.size()));
    std::optional<Operand>& input = c.inputs.emplace_back();
    if (!type) continue;
    Tensor values(type->shape, type->dtype);
    is_index(spec.domain) ? fill_index(values, workload, spec, rng) : fill_values(values, spec.domain, rng);
    input = Operand{*type, whole, std::move(values)};
  }
  return c;
}

std::string call_text(const Workload& workload) {
  std::vector<std::string> parts;
  for (const std::optional<TensorType>& type : sketch_of(workload).inputs) {
    const bool indexes = is_index(workload.op->inputs[parts.size()].domain);
    const std::string_view kind = indexes ? name_of(workload.index.value_or(Collisions::uniform))
                                          : name_of(type.value_or(TensorType{}).dtype);
    parts.push_back(type ? fmt::format("{} {}", kind, to_string(type->shape)) : "None");
  }
  for (const auto& [name, value] : workload.attrs) parts.push_back(name + "=" + to_string(value));
  return fmt::format("{}({})", workload.kernel, join(parts));
}

}  // namespace spmdcheck::detail
