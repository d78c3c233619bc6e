#include "convert.h"

#include <fmt/core.h>

#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::python {

Shape shape_from(nb::handle sizes) {
  if (nb::len(sizes) > kMaxDims)
    throw InputError(fmt::format("a shape is past the limit of {} dims", kMaxDims));
  Shape shape;
  for (const nb::handle size : sizes) shape.push_back(nb::cast<int64_t>(size));
  return shape;
}

Mesh mesh_from(nb::handle sizes) {
  const Shape shape = shape_from(sizes);
  if (shape.empty() || shape.size() > kMaxAxes || volume(shape) > kMaxRanks || volume(shape) != numel(shape))
    throw InputError(fmt::format("a mesh has 1 to {} axes, and 1 to {} ranks", kMaxAxes, kMaxRanks));
  Mesh mesh;
  for (const int64_t size : shape) mesh.push_back(static_cast<int>(size));
  return mesh;
}

TensorType type_from(nb::handle type) {
  return {shape_from(type[0]), named(kDTypes, "dtype", nb::cast<std::string>(type[1]))};
}

Tensor tensor_from(nb::handle tensor) {
  const TensorType type = type_from(tensor);
  Tensor result(type.shape, type.dtype);
  with_storage_type(type.dtype, [&]<class T>(T /*zero*/) {
    const auto values = nb::cast<std::vector<T>>(tensor[2]);
    if (std::ssize(values) != result.numel())
      throw InputError(fmt::format("{} values do not fill shape {}", values.size(), to_string(type.shape)));
    std::copy(values.begin(), values.end(), result.values<T>().begin());
  });
  return result;
}

Placements placements_from(nb::handle texts) {
  if (nb::len(texts) > kMaxAxes) throw InputError(fmt::format("a mesh has at most {} axes", kMaxAxes));
  Placements placements;
  for (const nb::handle each : texts) {
    const auto text = nb::cast<std::string>(each);
    std::vector<Problem> problems;
    const std::optional<Placement> placement = parse_placement(text, problems);
    if (!placement) throw InputError(in_quotes(text) + " is not a placement");
    placements.push_back(*placement);
  }
  return placements;
}

Layout layout_from(nb::handle mesh, nb::handle placements) {
  Layout layout{mesh_from(mesh), placements_from(placements)};
  if (layout.placements.size() != layout.mesh.size()) throw InputError("each mesh axis needs one placement");
  return layout;
}

Attrs attrs_from(const nb::dict& attrs) {
  const auto value_of = [](nb::handle value) -> AttrValue {
    if (value.is_none()) return {};
    if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
    if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
    if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
    if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
    return shape_from(value);
  };
  Attrs result;
  for (const auto [name, value] : attrs) result.set(nb::cast<std::string>(name), value_of(value));
  return result;
}

nb::object to_python(const Shape& shape) {
  return nb::tuple(nb::cast(std::vector<int64_t>(shape.begin(), shape.end())));
}

nb::object to_python(const TensorType& type) {
  return nb::make_tuple(to_python(type.shape), name_of(type.dtype));
}

nb::object to_python(const Tensor& tensor) {
  const nb::object values = with_storage_type(tensor.dtype(), [&]<class T>(T /*zero*/) {
    return nb::cast(std::vector<T>(tensor.values<T>().begin(), tensor.values<T>().end()));
  });
  return nb::make_tuple(to_python(tensor.shape()), name_of(tensor.dtype()), values);
}

nb::object to_python(Placement placement) { return nb::cast(to_string(placement)); }

nb::object to_python(const AttrValue& value) {
  const auto convert = []<class T>(const T& held) -> nb::object {
    if constexpr (std::is_same_v<T, std::monostate>) {
      return nb::none();
    } else if constexpr (std::is_same_v<T, Shape>) {
      return nb::list(to_python(held));
    } else {
      return nb::cast(held);
    }
  };
  return std::visit(convert, value);
}

nb::object to_python(const Attrs& attrs) {
  nb::dict dict;
  for (const auto& [name, value] : attrs) dict[name.c_str()] = to_python(value);
  return dict;
}

Outputs run_in_python(nb::handle function, const OpCall& call, size_t input_count) {
  nb::list inputs;
  for (size_t i = 0; i < input_count; ++i)
    inputs.append(call.optional_input(i) != nullptr ? to_python(call.input(i)) : nb::none());
  const nb::object answer = function(inputs, to_python(call.attrs()));
  if (nb::isinstance<nb::str>(answer)) throw OpError(nb::cast<std::string>(answer));
  Outputs outputs;
  for (const nb::handle output : answer) outputs.push_back(tensor_from(output));
  return outputs;
}

}  // namespace spmdcheck::python
