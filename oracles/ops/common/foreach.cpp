// PyTorch's `_foreach_` forms: one op on each item of some lists.
#include <set>

#include "spmdcheck/oracles/formula.h"
#include "spmdcheck/oracles/ops/common/common.h"
#include "spmdcheck/oracles/registry/registry.h"

namespace spmdcheck::detail {
namespace {

/// A reduction is over all dims.
bool is_fixed_attr(const AttrSpec& attr) { return attr.kind == AttrKind::dims || attr.name == "keepdim"; }

/// Calls `f` with the position and the arguments of each item. The inputs are one list after another.
template <class Input, class F>
void for_each_item(const Op& base, const Arguments<Input>& call, const F& f) {
  Attrs attrs = call.attrs();
  for (const AttrSpec& attr : base.attrs) {
    if (is_fixed_attr(attr)) attrs.set(attr.name, attr.fallback.value_or(AttrValue{}));
  }
  const size_t length = call.inputs().size() / base.inputs.size();
  for (size_t item = 0; item < length; ++item) {
    InlineVector<const Input*, kMaxInputs> inputs;
    for (size_t list = 0; list < base.inputs.size(); ++list)
      inputs.push_back(&call.input(list * length + item));
    f(item, Arguments<Input>({inputs.begin(), inputs.end()}, attrs, call.has_symbols()));
  }
}

Sketch draw_items(const Op& base, int length, Choices& choices) {
  Sketch sketch{std::vector<std::optional<TensorType>>(base.inputs.size() * length)};
  for (int item = 0; item < length; ++item) {
    const Sketch own = base.draw(choices);
    for (size_t list = 0; list < own.inputs.size(); ++list)
      sketch.inputs[list * length + item] = own.inputs[list];
    for (const auto& [name, value] : own.attrs) {
      if (item == 0 && !is_fixed_attr(*find_attr(base, name))) sketch.attrs.set(name, value);
    }
  }
  return sketch;
}

Op on_lists(const std::string& name, const Op& base, int length) {
  const int lists = static_cast<int>(base.inputs.size());
  Op op{.name = name,
        .inputs = {},
        .attrs = base.attrs,
        .outputs = {},
        .types =
            [&base](const TypeCall& call) {
              OutputTypes types;
              for_each_item(base, call,
                            [&](size_t, const TypeCall& own) { types.push_back(base.types(own)[0]); });
              return types;
            },
        .compute =
            [&base](const OpCall& call, Outputs& out) {
              for_each_item(base, call,
                            [&](size_t item, const OpCall& own) { out[item] = run_op(base, own)[0]; });
            },
        .draw = [&base, length](Choices& choices) { return draw_items(base, length, choices); },
        .copies = base.copies,
        .selects = base.selects,
        .with_inputs = [name, &base,
                        lists](int count) { return on_lists(name, base, std::max(count / lists, 1)); }};
  op.formula = [&base, length](FormulaCall& call) {
    for (int item = 0; item < length; ++item) {
      std::vector<size_t> inputs(base.inputs.size());
      for (size_t list = 0; list < inputs.size(); ++list) inputs[list] = list * length + item;
      call.give_those_of(base, inputs);
    }
  };
  std::erase_if(op.attrs, is_fixed_attr);
  const auto numbered = [](const std::string& stem, int item) {
    return item == 0 ? stem : stem + "_" + std::to_string(item);
  };
  for (const InputSpec& input : base.inputs) {
    for (int item = 0; item < length; ++item) op.inputs.emplace_back(input).name = numbered(input.name, item);
  }
  for (int item = 0; item < length; ++item) op.outputs.push_back(numbered("output", item));
  return op;
}

}  // namespace

std::optional<Op> foreach_op(std::string_view name, const std::function<const Op*(std::string_view)>& find) {
  constexpr std::string_view kPrefix = "_foreach_";
  static const std::set<std::string_view> kStems = {
      "abs",        "add",  "add_scalar", "addcdiv",    "addcmul", "clone",   "cos",  "div",
      "div_scalar", "exp",  "lerp",       "max",        "maximum", "minimum", "mul",  "mul_scalar",
      "neg",        "norm", "pow",        "reciprocal", "rsqrt",   "sin",     "sqrt", "sub"};
  const std::string_view stem = name.substr(std::min(kPrefix.size(), name.size()));
  if (!name.starts_with(kPrefix) || !kStems.contains(stem)) return std::nullopt;
  return on_lists(std::string(name),
                  *find(stem == "norm"  ? "vector_norm"
                        : stem == "max" ? "amax"
                                        : stem),
                  2);
}

}  // namespace spmdcheck::detail
