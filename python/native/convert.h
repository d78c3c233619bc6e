// Values as Python sees them. A tensor is (shape, dtype, flat values), and a placement is its text.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/check.h"

namespace spmdcheck::python {

namespace nb = nanobind;
using namespace detail;

/// Thrown through the library, which takes any std::exception from an oracle for the oracle's fault. Python's
/// own exception is set by then, or is set by whoever catches this.
struct Interrupted {};

// Each of these throws InputError or Python's TypeError for a value that does not fit.
Shape shape_from(nb::handle sizes);
Mesh mesh_from(nb::handle sizes);
/// From the start of a sequence: a shape, and a dtype's name.
TensorType type_from(nb::handle type);
Tensor tensor_from(nb::handle tensor);
Placements placements_from(nb::handle texts);
Layout layout_from(nb::handle mesh, nb::handle placements);
Attrs attrs_from(const nb::dict& attrs);

nb::object to_python(const Shape& shape);
nb::object to_python(const TensorType& type);
nb::object to_python(const Tensor& tensor);
nb::object to_python(Placement placement);
nb::object to_python(const AttrValue& value);
nb::object to_python(const Attrs& attrs);

template <class T>
nb::object to_python(const std::optional<T>& value) {
  return value ? to_python(*value) : nb::none();
}

template <class Range>
nb::tuple tuple_of(const Range& items) {
  nb::list list;
  for (const auto& item : items) list.append(to_python(item));
  return nb::tuple(list);
}

/// Calls `function(inputs, attrs)`, which gives the outputs, or a text that says why it rejects the call.
Outputs run_in_python(nb::handle function, const OpCall& call, size_t input_count);

// The parts of the module.
void bind_commands(nb::module_& module);
void bind_choices(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_search(nb::module_& module);
void bind_values(nb::module_& module);

/// Calls `draw` with a Python object that stands for `choices`, and is of no use afterwards.
nb::object call_with_choices(nb::handle draw, Choices& choices);

}  // namespace spmdcheck::python
