#pragma once

#include <cstdio>
#include <functional>
#include <string_view>

#include "spmdcheck/rules/syntax/diagnostic.h"

namespace spmdcheck::detail {

/// Hands over the text of each claim in a file, holding only one in memory. The file has a claim on each line
/// if `by_line`, and otherwise an array of claims, or claims one after another. Faults in that outer form go
/// to `errors`, and so does having no claims.
void for_each_claim_text(std::FILE* file, std::string_view name, bool by_line, const ErrorSink& errors,
                         const std::function<void(const Excerpt&)>& take);

}  // namespace spmdcheck::detail
