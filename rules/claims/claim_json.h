#pragma once

#include "spmdcheck/core/support/json.h"
#include "spmdcheck/rules/claim.h"

namespace spmdcheck::detail {

Json claim_json(const Claim& claim);

/// `{"shape": ..., "dtype": ..., "values": ...}`. The sign of a NaN matters to a kernel, but in an oracle's
/// result it is an accident of the processor.
Json tensor_json(const Tensor& tensor, bool signed_nans = false);

}  // namespace spmdcheck::detail
