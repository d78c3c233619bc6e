#include "spmdcheck/props/detail/infer/learner.h"

#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/props/detail/judge_rules.h"
#include "spmdcheck/rules/detail/rule_text.h"

namespace spmdcheck::detail {
namespace {

constexpr int kMostRefutations = 5;
constexpr Reach kSmallest = {.calls = 120, .floor = false};

/// A reduction across ranks, for which an attribute such as a norm's order may have to be just so.
bool reduces_shards(const Rule& rule) {
  return std::any_of(rule.inputs.begin(), rule.inputs.end(),
                     [](const Pattern& p) { return p.placement.is_shard(); }) &&
         std::any_of(rule.outputs.begin(), rule.outputs.end(),
                     [](const Pattern& p) { return p.placement.is_partial(); });
}

}  // namespace

std::string Lesson::text_with(const std::string& guard) const {
  RuleParts parts = cut_at_guard(rule);
  if (!rule.guard || guard.empty()) return to_string(RuleParts{parts.placements, parts.guard + guard});
  const auto operand = [](const std::string& text, bool has_or) { return has_or ? "(" + text + ")" : text; };
  const Rule alone = only_rule(to_string(RuleParts{parts.placements, guard}));
  parts.guard = operand(parts.guard, rule.guard->kind == Expr::Kind::disjunction) + " and " +
                operand(guard, alone.guard && alone.guard->kind == Expr::Kind::disjunction);
  return to_string(parts);
}

Learner::Learner(Evidence& evidence, uint64_t seed) : evidence_(evidence), seed_(seed), gate_(kSmallest) {}

Lesson& Learner::start(Rule rule, bool is_users) {
  std::vector<Clause> clauses = clauses_for(rule, evidence_, is_users || reduces_shards(rule));
  return lessons_.emplace_back(Lesson{std::move(rule), is_users, std::move(clauses)});
}

std::optional<Conjunction> Learner::propose(Lesson& lesson, int64_t least) {
  const Record& record = lesson.record;
  evidence_.update(lesson.rule, /*strict=*/!lesson.is_users, lesson.record);
  Bits wanted;
  for (size_t row = 0; row < evidence_.rows(); ++row)
    wanted.push_back(record.telling[row] && !covered.contains(record.uses[row]));
  if (wanted.count() < least) return std::nullopt;
  std::optional<Conjunction> guard = weakest_guard(evidence_, lesson.clauses, record, wanted, least);
  // S(0) says better what `S(d) if d < 2 and d != 1` says.
  if (guard && lesson.rule.uses_d &&
      evidence_.pins_d(rows_meeting(evidence_, guard->clauses, record.telling)))
    guard->ease /= 4;
  return guard;
}

std::vector<UseKey> Learner::uses_under(Lesson& lesson, const Conjunction& guard) {
  evidence_.update(lesson.rule, /*strict=*/!lesson.is_users, lesson.record);
  const Bits rows = rows_meeting(evidence_, guard.clauses, lesson.record.telling);
  std::vector<UseKey> uses;
  for (size_t row = rows.next(0); row < rows.size(); row = rows.next(row + 1))
    uses.push_back(lesson.record.uses[row]);
  return uses;
}

bool Learner::accept(Lesson& lesson, const Conjunction& guard, int64_t cases) {
  const size_t rows = evidence_.rows();
  if (!verify(lesson.text_with(join(guard.clauses, " and ")), cases)) {
    // With nothing learnt, the next guess would be the same.
    lesson.refutations += evidence_.rows() > rows ? 1 : kMostRefutations;
    return false;
  }
  for (const UseKey use : uses_under(lesson, guard)) covered.insert(use);
  lesson.guards.push_back(guard);
  return true;
}

bool Learner::is_hopeless(const Lesson& lesson) { return lesson.refutations >= kMostRefutations; }

bool Learner::verify(const std::string& text, int64_t cases) {
  std::vector<Problem> problems;
  const std::optional<Rule> rule = parse_rule(text, problems);
  if (!rule) return false;  // A user's guard was already at a limit of the language.
  const Options options{.seed = seed_, .jobs = evidence_.threads(), .split = evidence_.split()};
  Pace pace(options, 1);
  const Result result = judge_rules({&*rule, 1}, options, pace,
                                    {.cases = cases, .gate = &gate_, .shrink = false, .no_overflow = true})
                            .front();
  checks_ += result.checks;
  if (result.counterexample) evidence_.add_counterexample(result.counterexample->shrunk);
  return result.verdict == Verdict::holds;
}

}  // namespace spmdcheck::detail
