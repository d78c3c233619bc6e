// Running a case, and judging what it gives.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "spmdcheck/core/layout/layout.h"
#include "spmdcheck/core/tensor.h"
#include "spmdcheck/props/case.h"
#include "spmdcheck/props/compare/tolerance.h"

namespace spmdcheck::detail {

/// For each input or output, every rank's piece. An absent input has none.
using Pieces = std::vector<std::vector<Tensor>>;

Pieces split_inputs(const Case& c);
/// Nothing if a piece is missing, or they do not fit together.
std::optional<Tensor> assembled(const std::vector<std::optional<Tensor>>& pieces, const Layout& layout);
/// The greatest magnitude among its finite elements.
double largest_finite(const Tensor& tensor);

/// Runs the op on one rank's pieces. Throws OpError.
Outputs run_rank(const Case& c, const Pieces& inputs, const Outputs& dense, int rank);

/// Runs the op on every rank, up to the first that fails.
std::optional<Outcome> run_ranks(const Case& c, const Pieces& inputs, const Outputs& dense, Pieces& outputs);

/// `run_case`, but a case that overflows is skipped if its values were `generated`.
Outcome judge_case(const Case& c, bool generated);

/// `judge_case`, but inputs that the op rejects are skipped too.
Outcome try_case(const Case& c, bool generated);

// What shapes alone say, at any size. Each throws OpError if the op rejects the whole call. An oracle in one
// part cannot be asked, so unless its op has a formula, its outputs are left out.

OutputTypes stated_types(const Claim& claim);
/// The inputs that are there, and then the outputs.
std::vector<PlacedShape> placed_shapes(const Claim& claim);
/// Of the inputs and the outputs.
int64_t stated_footprint(const Claim& claim);
/// Whether its tensors can be stored, its ranks run, and all of it held in memory.
bool can_run(const Claim& claim, int64_t most_footprint);
/// Whether every rank accepts its pieces, and gives outputs of the right shapes.
Outcome judge_shapes(const Claim& claim);

// The ways in which that fails.

std::optional<Outcome> missing_dim(const Claim& claim, size_t output, const Shape& dense);
std::optional<Outcome> wrong_piece(const Claim& claim, size_t output, int rank, const TensorType& piece,
                                   const TensorType& dense);
Outcome rank_error(const Claim& claim, int rank, const OpError& error);

// What exact arithmetic leaves out: floats overflow, and integers wrap.

/// The case with each whole input overflowed or wrapped, where its terms combine to more than its dtype
/// holds.
Case with_stored_inputs(Case c);

/// Judges a case that passes in exact arithmetic again, with every result stored in its dtype. A difference
/// between finite floats is then one that rounding explains, so only the others count.
Outcome judge_in_dtypes(const Case& exact);

/// Whether the case fails there alone, and so must be shown in its dtypes.
bool fails_only_in_dtypes(const Case& c);

/// For a case that passes: a failure if its values are small, and yet the op overflows float32 on terms of
/// about a thousand that cancel.
std::optional<Outcome> overflow_of_ordinary_terms(const Case& c);

/// Whether a kernel's outputs are an answer that the op allows. Their shapes must be right.
Outcome accept_outputs(const Case& c, const Outputs& dense, const Pieces& outputs);

/// For an op with a `TieRule`, given whole outputs.
Outcome accept_selection(const Case& c, const Outputs& dense, const Outputs& got);

/// As in "values[1, 0]".
std::string element_name(const std::string& tensor, const Shape& shape, int64_t at);

// Values as a kernel sees them: rounded to their dtype, to the last bit, and with the sign of a NaN.

/// With as few digits as tell it from its neighbours.
std::string exact_element(const Tensor& tensor, int64_t at);

/// A large tensor is summed up.
std::string exact_text(const Tensor& tensor);

}  // namespace spmdcheck::detail
