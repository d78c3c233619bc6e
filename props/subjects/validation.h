#pragma once

#include <optional>

#include "spmdcheck/rules/claims/claim_reader.h"

namespace spmdcheck::detail {

/// For a claim built in code. Throws std::invalid_argument unless its parts fit its op, its mesh and each
/// other.
void require_well_formed(const Claim& claim);

/// The dense result on the first values drawn that the op accepts. Throws OpError if it accepts none.
Outputs accepted_outputs(Claim claim, uint64_t seed);

/// Of that result. The op is run only if values could decide whether it accepts the claim.
OutputTypes output_types(const Claim& claim);

/// A fault that only running the op shows, and the JSON path of the part to blame.
struct ClaimFault {
  std::string path;
  std::string message;
};

ClaimFault rejection(const Op& op, const OpError& error);

/// Whether the claim fits in memory, the op accepts its inputs, and its outputs can be split as it says.
std::optional<ClaimFault> vet_claim(const ReadClaim& read);

/// Reads and vets the claim in `text`. Every fault goes to `errors`.
std::optional<Claim> load_claim(const Excerpt& text, const ReadOptions& options, bool vet,
                                const ErrorSink& errors);

}  // namespace spmdcheck::detail
