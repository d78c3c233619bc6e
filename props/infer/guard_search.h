#pragma once

#include <optional>

#include "spmdcheck/props/infer/clauses.h"

namespace spmdcheck::detail {

/// Clauses that must all be true.
struct Conjunction {
  std::vector<std::string> clauses;
  double ease = 1;
};

/// The conjunction that shuts out every wrong row of a record, and lets in most of the right ones, those that
/// are `wanted` above all, for the length of it. Nothing unless it lets in enough wanted rows to be no
/// coincidence: `least`, and more for each clause.
std::optional<Conjunction> weakest_guard(Evidence& evidence, const std::vector<Clause>& clauses,
                                         const Record& record, const Bits& wanted, int64_t least);

/// Those of `rows` on which all the clauses are true.
Bits rows_meeting(Evidence& evidence, const std::vector<std::string>& clauses, Bits rows);

/// One guard that is true on just the rows where any of the conjunctions is; nothing if none can be written,
/// since a clause that reads out of range stops a whole guard. Only `rows` count.
std::optional<std::string> either(Evidence& evidence, const std::vector<Conjunction>& conjunctions,
                                  const Bits& rows);

}  // namespace spmdcheck::detail
