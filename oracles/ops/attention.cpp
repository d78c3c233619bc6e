// Scaled dot-product attention.

#include <fmt/core.h>

#include <numeric>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/scalar/scalar.h"

namespace spmdcheck::detail {
namespace {

int64_t from_end(const Shape& shape, int place) {
  return place > shape.size() ? 1 : shape[shape.size() - place];
}

/// [..., heads, queries, keys]
Shape scores_shape(const Shape& query, const Shape& key) {
  return with_size(query, query.size() - 1, from_end(key, 2));
}

/// The query, the key, the value and the mask start at `first`.
TensorType attended_type(const TypeCall& call, size_t first) {
  const TensorType& query = call.input(first);
  const TensorType& key = call.input(first + 1);
  const TensorType& value = call.input(first + 2);
  const bool is_grouped = call.attr<bool>("enable_gqa");
  const int ndim = query.ndim();
  require_floating(query, "query");
  require_ndim(query, "query", is_grouped ? 3 : 2, kMaxDims);
  require_ndim(key, "key", ndim, ndim);
  require_ndim(value, "value", ndim, ndim);
  require_dtype(key, "key", query.dtype, "query");
  require_dtype(value, "value", query.dtype, "query");
  Shape key_shape = with_size(query.shape, ndim - 2, key.shape[ndim - 2]);
  if (is_grouped) {
    const int64_t heads = query.shape[ndim - 3];
    const int64_t key_heads = key_shape[ndim - 3] = key.shape[ndim - 3];
    if (key_heads == 0 ? heads > 0 : heads % key_heads != 0)
      throw OpError(
          fmt::format("{} query heads do not make equal groups for {} key heads", heads, key_heads));
  }
  require_shape(key, "key", key_shape, "query");
  require_shape(value, "value", with_size(key.shape, ndim - 1, value.shape.back()), "key");
  if (const TensorType* mask = call.optional_input(first + 3)) {
    if (call.attr<bool>("is_causal")) throw OpError("it takes attn_mask or is_causal, not both");
    if (mask->dtype != DType::boolean) require_dtype(*mask, "attn_mask", query.dtype, "query");
    require_ndim(*mask, "attn_mask", 2, ndim);
    require_broadcasts(mask->shape, scores_shape(query.shape, key.shape));
  }
  return {with_size(query.shape, ndim - 1, value.shape.back()), query.dtype};
}

OutputTypes attention_types(const TypeCall& call) { return {attended_type(call, 0)}; }

OutputTypes attention_backward_types(const TypeCall& call) {
  const TensorType out = attended_type(call, 1);
  require_shape(call.input(0), "grad", out.shape, "the output");
  require_dtype(call.input(0), "grad", out.dtype, "query");
  return {call.input(1), call.input(2), call.input(3)};
}

template <class T>
std::span<const T> row_of(const Tensor& tensor, int64_t i) {
  return tensor.values<T>().subspan(i * tensor.shape().back(), tensor.shape().back());
}

template <class T>
T dot(std::span<const T> a, std::span<const T> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), T{0});
}

// out[i] += factor * row
template <class T>
void add_to_row(Tensor& out, int64_t i, T factor, std::span<const T> row) {
  for (size_t j = 0; j < row.size(); ++j) out.values<T>()[i * row.size() + j] += factor * row[j];
}

double scale_of(const OpCall& call, const Tensor& query) {
  const auto* scale = std::get_if<double>(call.attrs().find("scale"));
  return scale != nullptr ? *scale
                          : 1 / std::sqrt(static_cast<double>(std::max<int64_t>(query.shape().back(), 1)));
}

/// The rows of the key that a row of the query may see, their scores, and the softmax of those.
template <class T>
struct Attended {
  std::vector<int64_t> keys;
  std::vector<T> scores;
  std::vector<T> weights;
};

/// Calls `f(i, attended)` for each row of the query. A row that sees no key gives zeros.
template <class T, class F>
void for_each_query(const OpCall& call, size_t first, const F& f) {
  const Tensor& query = call.input(first);
  const Tensor& key = call.input(first + 1);
  const Shape shape = scores_shape(query.shape(), key.shape());
  const int64_t queries = from_end(shape, 2);
  const int64_t length = shape.back();
  const int64_t group = from_end(shape, 3) / std::max<int64_t>(from_end(key.shape(), 3), 1);
  const bool is_causal = call.attr<bool>("is_causal");
  const double scale = scale_of(call, query);
  std::optional<Conformed> mask;
  if (const Tensor* given = call.optional_input(first + 3))
    mask.emplace(*given, TensorType{shape, given->dtype()});
  const bool is_added = mask && is_floating(mask->tensor().dtype());
  Attended<T> row;
  auto& [keys, scores, weights] = row;
  for (int64_t i = 0; i * length < numel(shape); ++i) {
    keys.clear();
    scores.clear();
    for (int64_t j = 0; j < (is_causal ? std::min(i % queries + 1, length) : length); ++j) {
      if (mask && mask->tensor().get(i * length + j) == (is_added ? -HUGE_VAL : 0)) continue;
      keys.push_back(i / queries / group * length + j);
      const T score = dot(row_of<T>(query, i), row_of<T>(key, keys.back())) * scale;
      scores.push_back(is_added ? score + mask->values<T>()[i * length + j] : score);
    }
    weights = scores;
    log_softmax_in_place(std::span(weights));
    std::ranges::transform(weights, weights.begin(), exp_of);
    f(i, row);
  }
}

// out = softmax(query @ key.T * scale + mask) @ value
void attention(const OpCall& call, Outputs& out) {
  with_real(call, [&]<class T>(T) {
    for_each_query<T>(call, 0, [&](int64_t i, const Attended<T>& row) {
      const auto& [keys, scores, weights] = row;
      for (size_t j = 0; j < keys.size(); ++j)
        add_to_row(out[0], i, weights[j], row_of<T>(call.input(2), keys[j]));
    });
  });
}

// With p the weights and g = grad @ value.T, the scores' gradient is p * (g - sum(p * g)).
void attention_backward(const OpCall& call, Outputs& out) {
  const double scale = scale_of(call, call.input(1));
  with_real(call, [&]<class T>(T) {
    std::vector<T> pulls;
    for_each_query<T>(call, 1, [&](int64_t i, const Attended<T>& row) {
      const auto& [keys, scores, weights] = row;
      const std::span<const T> grad = row_of<T>(call.input(0), i);
      pulls.clear();
      for (const int64_t key : keys) pulls.push_back(dot(grad, row_of<T>(call.input(3), key)));
      const T mean = dot<T>(weights, pulls);
      for (size_t j = 0; j < keys.size(); ++j) {
        const T slope = weights[j] * (pulls[j] - mean) * scale;
        add_to_row(out[0], i, slope, row_of<T>(call.input(2), keys[j]));
        add_to_row(out[1], keys[j], slope, row_of<T>(call.input(1), i));
        add_to_row(out[2], keys[j], weights[j], grad);
      }
    });
  });
}

Tensor magnitudes(Tensor tensor) {
  for (double& value : tensor.values<double>()) value = std::abs(value);
  return tensor;
}

// A fused kernel gets sum(p * g) from the output that the forward stored, and p from a saved logsumexp, whose
// error in float32 grows with the scores. So the terms that cancel in the oracle do not quite cancel there.
void attention_backward_terms(const OpCall& call, Outputs& out) {
  const Tensor grad = magnitudes(call.input(0));
  const Tensor query = magnitudes(call.input(1));
  const Tensor key = magnitudes(call.input(2));
  const Tensor value = magnitudes(call.input(3));
  const double scale = std::abs(scale_of(call, query));
  const double score_error = std::sqrt(static_cast<double>(query.shape().back())) * epsilon(DType::float32);
  const double score_share = std::min(1.0, score_error / epsilon(query.dtype()));
  std::vector<double> pulls;
  for_each_query<double>(call, 1, [&](int64_t i, const Attended<double>& row) {
    const auto& [keys, scores, weights] = row;
    if (keys.empty()) return;
    pulls.clear();
    for (const int64_t at : keys) pulls.push_back(dot(row_of<double>(grad, i), row_of<double>(value, at)));
    const auto mean = dot<double>(weights, pulls);
    const double largest_score = std::abs(std::ranges::max(scores));
    for (size_t j = 0; j < keys.size(); ++j) {
      const double score = scale * dot(row_of<double>(query, i), row_of<double>(key, keys[j]));
      const double growth = 1 + score_share * std::max(score, largest_score);
      const double slope = growth * weights[j] * (pulls[j] + mean) * scale;
      add_to_row(out[0], i, slope, row_of<double>(key, keys[j]));
      add_to_row(out[1], keys[j], slope, row_of<double>(query, i));
      add_to_row(out[2], keys[j], growth * weights[j], row_of<double>(grad, i));
    }
  });
}

Sketch draw_attention(Choices& choices) {
  const DType dtype = choices.floating_dtype();
  // The batch and the key heads; then the numbers of queries and of keys, and the width of a head.
  const int lead = choices.one_of({2, 2, 2, 1, 0, 3});
  const Shape sizes = choices.shape(lead + 3, lead + 3);
  const int64_t width = std::max<int64_t>(sizes.back(), 1);
  const bool is_grouped = choices.flag() && lead > 0;
  const int64_t group = 1 + choices.count(7);
  const Shape key_lead = dims_between(sizes, 0, lead);
  const Shape query_lead = is_grouped ? with_size(key_lead, lead - 1, key_lead.back() * group) : key_lead;
  const int64_t value_width = choices.size(1);
  const TensorType key{joined(key_lead, {sizes[lead + 1], width}), dtype};
  const TensorType value{joined(key_lead, {sizes[lead + 1], choices.rarely() ? value_width : width}), dtype};
  Shape mask = joined(query_lead, {sizes[lead], sizes[lead + 1]});
  const DimSet shared = choices.some_dims(dims_from(0, lead)) | choices.rare_dims(dims_from(lead, lead + 2));
  for (int d = 0; d < mask.size(); ++d) mask[d] = shared[d] ? 1 : mask[d];
  const int lacked = static_cast<int>(choices.option(lead + 1));
  const TensorType attn_mask{dims_between(mask, choices.rarely() ? lacked : 0, mask.size()),
                             choices.dtype_among({DType::boolean, dtype})};
  const int64_t masking = choices.option(3);  // None, causal, or a mask.
  const double scale = choices.real({1, 0.5, 0.125});
  return {{TensorType{joined(query_lead, {sizes[lead], width}), dtype}, key, value,
           masking == 2 ? std::optional(attn_mask) : std::nullopt},
          {{"is_causal", masking == 1},
           {"scale", choices.rarely() ? scale : AttrValue{}},
           {"enable_gqa", is_grouped}}};
}

Sketch draw_attention_backward(Choices& choices) {
  Sketch sketch = draw_attention(choices);
  TensorType grad = sketch.inputs[0].value_or(TensorType{});
  grad.shape[grad.ndim() - 1] = sketch.inputs[2].value_or(grad).shape.back();
  sketch.inputs.insert(sketch.inputs.begin(), grad);
  return sketch;
}

}  // namespace

std::vector<Op> attention_ops() {
  const InputSpec mask{
      .name = "attn_mask", .domain = Domain::mask, .optional = true, .specials = {-HUGE_VAL}, .finite = true};
  const std::vector<AttrSpec> attrs = {{"is_causal", AttrKind::boolean, false},
                                       {"scale", AttrKind::optional_real, AttrValue{}},
                                       {"enable_gqa", AttrKind::boolean, false}};
  return {
      {.name = "scaled_dot_product_attention",
       .inputs = {finite_input("query"), finite_input("key"), finite_input("value"), mask},
       .attrs = attrs,
       .types = attention_types,
       .compute = attention,
       .draw = draw_attention,
       .formula = formulas::attention},
      {.name = "scaled_dot_product_attention_backward",
       .inputs = {finite_input("grad"), finite_input("query"), finite_input("key"), finite_input("value"),
                  mask},
       .attrs = attrs,
       .outputs = {"grad_query", "grad_key", "grad_value"},
       .types = attention_backward_types,
       .compute = attention_backward,
       .draw = draw_attention_backward,
       .term_sizes = attention_backward_terms,
       .formula = formulas::attention_backward},
  };
}

}  // namespace spmdcheck::detail
