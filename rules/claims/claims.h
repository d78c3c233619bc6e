// Claims, to and from JSON.
#pragma once

#include <cstdio>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "spmdcheck/core/support/json.h"
#include "spmdcheck/rules/claim.h"
#include "spmdcheck/rules/json/json.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {

struct ReadOptions {
  /// For a claim that names none.
  Split split = Split::chunk;
  /// If false, a claim may leave out its mesh, placements and outputs, and everything is then on one rank.
  bool placed = true;
  /// A claim to plan has a mesh and placements, but no outputs.
  bool to_plan = false;
  /// If false, a plan that needs a sharded kernel is refused.
  bool allow_kernel = true;
  /// If false, a kernel's counterexample that is too large to store is refused.
  bool allow_sampled = false;
  /// If false, a claim must be small enough to run as it is, even if it lists no values.
  bool allow_model_size = false;
};

struct ReadClaim {
  Claim claim;
  /// The length of each output's `dims_mapping`, or -1. Only the oracle knows if it is right.
  std::vector<int> mapped_dims;
};

/// Nothing if the text has faults, which are added to `problems`.
std::optional<ReadClaim> read_claim(std::string_view json, const ReadOptions& options,
                                    std::vector<Problem>& problems);

/// Hands over the text of each claim in a file, holding only one in memory. The file has a claim on each line
/// if `by_line`, and otherwise an array of claims, or claims one after another. Faults in that outer form go
/// to `errors`, and so does having no claims.
void for_each_claim_text(std::FILE* file, std::string_view name, bool by_line, const ErrorSink& errors,
                         const std::function<void(const Excerpt&)>& take);

// Each of these throws JsonFault.

Mesh read_mesh(const JsonNode& node, int most_ranks = kMaxRanks);

/// From a tensor's `placements`, or its `dims_mapping` and `partial`. Unless `required`, they default to R.
Placements read_placements(const JsonNode& tensor, const Mesh& mesh, bool required);

/// Unless it `is_stored`, its size need only fit in 63 bits.
Shape read_shape(const JsonNode& sizes, bool is_stored = true);

/// From a call's `attrs`, with defaults. The faults of single attributes are added to `faults`.
Attrs read_attrs(const JsonNode& call, const Op& op, std::vector<JsonFault>& faults);

TensorType read_type(const JsonNode& tensor, const InputSpec& spec, bool is_stored);

/// An input of the given type and layout, with whatever values and pieces it fixes.
Operand read_operand(const JsonNode& tensor, const TensorType& type, const Layout& layout);

Json claim_json(const Claim& claim);

/// `{"shape": ..., "dtype": ..., "values": ...}`. The sign of a NaN matters to a kernel, but in an oracle's
/// result it is an accident of the processor.
Json tensor_json(const Tensor& tensor, bool signed_nans = false);

}  // namespace spmdcheck::detail
