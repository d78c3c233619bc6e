#pragma once

#include <gtest/gtest.h>

#include "spmdcheck/props/check.h"

namespace spmdcheck {

/// Succeeds if there are results and each has this verdict. Otherwise its message is the report on the
/// others.
inline ::testing::AssertionResult all_are(Verdict verdict, const std::vector<Result>& results) {
  std::string report = results.empty() ? "nothing was checked" : "";
  for (const Result& result : results) {
    if (result.verdict != verdict) report += "\n" + to_string(result);
  }
  return report.empty() ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << report;
}

}  // namespace spmdcheck

/// Each takes a rule, or several on lines of their own, and then optionally spmdcheck::Options.
#define EXPECT_RULE_HOLDS(...) \
  EXPECT_TRUE(::spmdcheck::all_are(::spmdcheck::Verdict::holds, ::spmdcheck::check_rules(__VA_ARGS__)))
#define EXPECT_RULE_REFUTED(...) \
  EXPECT_TRUE(::spmdcheck::all_are(::spmdcheck::Verdict::refuted, ::spmdcheck::check_rules(__VA_ARGS__)))

/// Takes the path of a rule file, a claim file or a folder, and then optionally spmdcheck::Options.
#define EXPECT_FILE_HOLDS(...) \
  EXPECT_TRUE(::spmdcheck::all_are(::spmdcheck::Verdict::holds, ::spmdcheck::check_path(__VA_ARGS__)))
