#pragma once

#include <string>

#include "spmdcheck/rules/claim.h"

namespace spmdcheck {

enum class Status : uint8_t {
  passed,
  wrong_values,  ///< no error was raised, and a value is wrong
  wrong_shape,   ///< no error was raised, and a piece has the wrong shape or dtype, or lacks the dim to shard
  rank_error,    ///< the op rejects one rank's pieces
  skipped,       ///< nothing can be said: an output has no such split, or generated values overflowed
  // The rest are only for kernels.
  data_race,
  bad_access,  ///< out of bounds, freed, misaligned, the host's, or a write to an input
  uninitialised_read,
  unwritten_output,
  divergent_barrier,
  hang,
  mismatched_collective,
  bad_call,  ///< CUDA or NCCL is used against its rules
  crash,
  nondeterministic,
  refused_launch,
};

std::string_view name_of(Status status);

/// An element of an input or an output.
struct Element {
  std::string tensor;
  /// In the whole tensor, in row-major order.
  int64_t offset = 0;
};

struct Outcome {
  Status status = Status::passed;
  /// As in "output[1, 0] is 2 and should be 1".
  std::string message = {};
  /// The rank at fault, where there is one.
  int rank = -1;
  /// The element that is wrong, or that was wrongly accessed, where there is one.
  std::optional<Element> element = {};
  /// Of a kernel: each "file:line" that is at fault, sorted.
  std::vector<std::string> lines = {};

  bool failed() const { return status != Status::passed && status != Status::skipped; }
};

/// The claim, with values and terms drawn wherever it leaves them open.
Case with_values(const Claim& claim, uint64_t seed);

/// The oracle's result on the whole inputs, not yet rounded to their dtypes. Throws OpError if the op rejects
/// them.
Outputs dense_outputs(const Case& c);

/// One check: splits the inputs, runs the op on every rank, assembles, and compares with the dense result.
/// Throws OpError if the op rejects the whole inputs, and std::invalid_argument if the case is malformed or
/// not fixed.
Outcome run_case(const Case& c);

/// A table of the case, rank by rank.
std::string explain(const Case& c);

}  // namespace spmdcheck
