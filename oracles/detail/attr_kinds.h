#pragma once

#include "spmdcheck/oracles/op.h"

namespace spmdcheck::detail {

/// Whether `value` is of the type that `kind` is held as.
bool is_of_kind(const AttrValue& value, AttrKind kind);

/// As in "an integer".
std::string_view describe(AttrKind kind);

}  // namespace spmdcheck::detail
