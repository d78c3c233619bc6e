// The rules, claims and kernels that were judged: each once, however many runs judged it.
#pragma once

#include "spmdcheck/core/support/json.h"
#include "spmdcheck/props/report/saved_report.h"

namespace spmdcheck::detail {

/// A list with the worst verdict on each, the coverage of its longest search, and its counterexamples.
Json verdicts_json(const std::vector<const SavedReport*>& reports);

}  // namespace spmdcheck::detail
