#pragma once

#include <optional>
#include <vector>

#include "spmdcheck/props/case.h"

namespace spmdcheck::detail {

/// For each input or output, every rank's piece. An absent input has none.
using Pieces = std::vector<std::vector<Tensor>>;

Pieces split_inputs(const Case& c);

/// Runs the op on one rank's pieces. Throws OpError.
Outputs run_rank(const Case& c, const Pieces& inputs, const Outputs& dense, int rank);

/// Runs the op on every rank, up to the first that fails.
std::optional<Outcome> run_ranks(const Case& c, const Pieces& inputs, const Outputs& dense, Pieces& outputs);

/// `run_case`, but a case that overflows is skipped if its values were `generated`.
Outcome judge_case(const Case& c, bool generated);

/// `judge_case`, but inputs that the op rejects are skipped too.
Outcome try_case(const Case& c, bool generated);

}  // namespace spmdcheck::detail
