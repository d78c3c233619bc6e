#pragma once

#include "spmdcheck/rules/claim.h"

namespace spmdcheck::detail {

/// The elements of a tensor and of all its pieces: a measure of both the memory and the time that a check
/// takes.
int64_t footprint(const Shape& shape, const Mesh& mesh, const Placements& placements);
/// Of all the inputs.
int64_t footprint(const Claim& claim);

/// About the most memory that checking a case of this footprint takes.
int64_t peak_bytes(int64_t footprint);
/// The least of the machine's memory, the container's and the process's limits.
int64_t usable_bytes();

}  // namespace spmdcheck::detail
