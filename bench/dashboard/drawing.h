// A counterexample as grids of cells, each with the rank that holds it and whether it is wrong.
#pragma once

#include <functional>

#include "spmdcheck/core/support/json.h"
#include "spmdcheck/props/check.h"

namespace spmdcheck::detail {

/// One input or output.
struct Figure {
  std::string name;
  std::string dtype = {};
  /// Empty where they are not known.
  Placements placements = {};
  /// An output has none if its pieces do not fit together, or were not kept.
  std::optional<Tensor> whole = {};
  /// For each rank, where it is known.
  std::vector<std::optional<Tensor>> pieces = {};

  /// Only an output has this.
  std::optional<Tensor> expected = {};
  /// How far a value may be from the one expected.
  double slack = 0;
  /// For a kernel's floats: whether this value, at this offset, is within their tolerance and so much more.
  std::function<bool(int64_t at, double value, double slack)> accepts = {};
  /// Whether another answer may be as right, as among ties.
  bool is_open = false;
};

struct Drawing {
  Mesh mesh;
  Split split = Split::chunk;
  std::optional<Element> element = {};
  /// The rank at fault, or -1.
  int focus = -1;
  /// Whether values are shown to the last bit.
  bool is_exact = false;
  /// Whether a piece is missing because its rank failed.
  bool ran_here = false;
  std::vector<Figure> figures = {};
};

/// A large tensor is cut to the cells around its first wrong one.
Json to_json(const Drawing& drawing);

/// Of a result that has a counterexample. Nothing if its case is too large, lacks values, or cannot be split.
std::optional<Drawing> drawing_of(const Result& result);

}  // namespace spmdcheck::detail
