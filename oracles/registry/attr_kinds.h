#pragma once

#include "spmdcheck/oracles/op.h"

namespace spmdcheck::detail {

/// Whether `value` is of the type that `kind` is held as.
bool is_of_kind(const AttrValue& value, AttrKind kind);

constexpr bool names_dims(AttrKind kind) {
  return kind == AttrKind::dim || kind == AttrKind::dims || kind == AttrKind::new_dim;
}

/// What is added to a negative dim of this kind, where the first input has `ndim` dims.
constexpr int dim_count(AttrKind kind, int ndim) {
  return kind == AttrKind::new_dim ? ndim + 1 : std::max(ndim, 1);
}

/// As in "an integer".
std::string_view describe(AttrKind kind);

}  // namespace spmdcheck::detail
