#pragma once

#include "spmdcheck/props/rapidcheck.h"
#include "support/helpers.h"

// This needs GoogleTest to be included first.
#include <rapidcheck/gtest.h>

namespace spmdcheck {

/// Any layout that the tensor can have. For use inside a property.
inline Layout any_layout(const Tensor& tensor) {
  const Mesh mesh = *gen::meshes();
  const Layout layout{mesh, *gen::placements({tensor.shape(), tensor.dtype()}, mesh),
                      *rc::gen::elementOf(kSplits)};
  return split_problem(tensor.shape(), layout) ? Layout{mesh, layout.placements, Split::chunk} : layout;
}

}  // namespace spmdcheck
