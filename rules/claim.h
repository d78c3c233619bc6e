#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spmdcheck/core/layout.h"
#include "spmdcheck/oracles/op.h"

namespace spmdcheck {

/// One input of a claim.
struct Operand {
  TensorType type;
  Placements placements;
  /// Generated where absent.
  std::optional<Tensor> values = {};
  /// A Partial input's terms, one for each rank, which combine to `values`. Generated where empty.
  std::vector<Tensor> pieces = {};
  /// Only finite values are generated.
  bool finite = false;
};

/// One concrete decision: with its inputs placed so, the op run on every rank leaves its outputs placed so.
struct Claim {
  const Op* op = nullptr;
  Attrs attrs;
  Mesh mesh;
  Split split = Split::chunk;
  std::vector<std::optional<Operand>> inputs;
  std::vector<Placements> outputs;
  std::string label;
  /// Picks the values of the first case. A counterexample too large to list its values has this instead.
  std::optional<uint64_t> seed = {};
  /// Whether it is the counterexample to a kernel, and so says nothing against a rule.
  bool refutes_kernel = false;
  /// Of such a counterexample: its tensors are too large to store, so it has no values.
  bool is_sampled = false;

  Layout layout(const Placements& placements) const { return {mesh, placements, split}; }
};

/// A claim that fixes every value, and so is one thing to run.
using Case = Claim;

/// Whether nothing is left to generate.
bool is_fixed(const Claim& claim);

/// Reads one claim. Throws InputError, listing every fault.
Claim parse_claim(std::string_view json);

/// On one line, in the form that `parse_claim` reads.
std::string to_json(const Claim& claim);

/// Written as a rule: "gather([S(0), R], [S(0), R]) -> [S(0), R]".
std::string to_string(const Claim& claim);

}  // namespace spmdcheck
