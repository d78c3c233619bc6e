#pragma once

#include "spmdcheck/rules/claim.h"
#include "spmdcheck/rules/claims/json_node.h"

namespace spmdcheck::detail {

// Each of these throws JsonFault.

Mesh read_mesh(const JsonNode& node);

/// From a tensor's `placements`, or its `dims_mapping` and `partial`. Unless `required`, they default to R.
Placements read_placements(const JsonNode& tensor, const Mesh& mesh, bool required);

Shape read_shape(const JsonNode& sizes);

/// From a call's `attrs`, with defaults. The faults of single attributes are added to `faults`.
Attrs read_attrs(const JsonNode& call, const Op& op, std::vector<JsonFault>& faults);

TensorType read_type(const JsonNode& tensor, const InputSpec& spec);

/// An input of the given type and layout, with whatever values and pieces it fixes.
Operand read_operand(const JsonNode& tensor, const TensorType& type, const Layout& layout);

}  // namespace spmdcheck::detail
