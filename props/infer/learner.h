#pragma once

#include <deque>
#include <unordered_set>

#include "spmdcheck/props/gate/gate.h"
#include "spmdcheck/props/infer/forms.h"
#include "spmdcheck/props/infer/guard_search.h"
#include "spmdcheck/rules/syntax/compose.h"

namespace spmdcheck::detail {

/// Placements, and the guards under which they have been seen to hold.
struct CandidateRule {
  /// It may have a guard of its own, to which the others add.
  Rule rule;
  bool is_users = false;
  std::vector<Clause> clauses;
  Record record = {};
  std::vector<Conjunction> guards = {};
  int refutations = 0;

  /// With one more guard, if one is given.
  Rule with(const std::optional<Expr>& guard) const { return guard ? with_clause(rule, *guard) : rule; }
};

/// Guesses guards from the evidence, puts each to the real check, and learns from those that fail it.
class Learner {
 public:
  Learner(Evidence& evidence, uint64_t seed);

  CandidateRule& start(Rule rule, bool is_users);

  /// The best guard for the telling uses that are not covered, if it lets in `least` of them or more. With
  /// `among`, only those uses count.
  std::optional<Conjunction> propose(CandidateRule& candidate, int64_t least,
                                     const std::unordered_set<UseKey>* among = nullptr);
  /// The telling uses that a guard lets in.
  std::vector<UseKey> uses_under(CandidateRule& candidate, const Conjunction& guard);
  /// If the rule holds on the smallest calls and on `cases` more, its uses become covered.
  bool accept(CandidateRule& candidate, const Conjunction& guard, int64_t cases);
  /// Whether it has failed too often to be worth another guess.
  static bool is_hopeless(const CandidateRule& candidate);

  /// Whether a rule holds on the smallest calls and on `cases` more. A counterexample joins the evidence.
  bool verify(const Rule& rule, int64_t cases);
  int64_t checks() const { return checks_; }

  std::unordered_set<UseKey> covered;

 private:
  Evidence& evidence_;
  uint64_t seed_;
  Gate gate_;
  std::deque<CandidateRule> candidates_;
  int64_t checks_ = 0;
};

}  // namespace spmdcheck::detail
