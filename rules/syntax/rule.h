#pragma once

#include <optional>
#include <string>
#include <vector>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/rules/syntax/diagnostic.h"
#include "spmdcheck/rules/syntax/expr.h"

namespace spmdcheck::detail {

/// A placement as a rule writes it.
struct Pattern {
  Placement placement;
  /// The argument of S, unless it is a literal. Only a literal counts from the end.
  std::optional<Expr> dim = {};
};

Pattern shard_along(Expr dim);
std::string to_string(const Pattern& pattern);

/// One line of a rule file.
struct Rule {
  const Op* op = nullptr;
  std::vector<Pattern> inputs;
  std::vector<Pattern> outputs;
  std::optional<Expr> guard;
  bool uses_d = false;
  bool uses_e = false;
  /// The inputs that it asks `finite` about.
  InputSet finite = {};
  /// The nodes in its expressions: what it costs to try on a call.
  int64_t terms = 0;
  /// A mention of a reduction's `dim`, which must then be a single one for the rule to apply.
  std::optional<Expr> single_dim = {};
  /// The numbers that it mentions, in order, each once.
  std::vector<double> numbers = {};

  /// As written, without its comment; and how much of that comes before the guard's `if`.
  std::string text;
  size_t placements_length = 0;
  int64_t line = 1;
};

/// Fills in what follows from its placements and its guard.
void note_mentions(Rule& rule);

/// Nothing for a line that is blank, a comment, or faulty. Faults are added to `problems`.
std::optional<Rule> parse_rule(std::string_view line, std::vector<Problem>& problems);

/// A placement with no variables, as a claim writes it. Faults are added to `problems`.
std::optional<Placement> parse_placement(std::string_view text, std::vector<Problem>& problems);

/// A guard or a dim, on its own. Faults are added to `problems`.
std::optional<Expr> parse_expr(const Op& op, std::string_view text, std::vector<Problem>& problems);

/// Lines may end in LF, CR LF or CR.
void for_each_line(const Excerpt& source, const std::function<void(const Excerpt&)>& take);

/// Hands over the rules in a file's text one by one. Every fault goes to `errors`, and so does having no
/// rules.
void for_each_rule(const Excerpt& source, const ErrorSink& errors, const std::function<void(Rule)>& take);

/// Throws InputError unless `text` is exactly one rule.
Rule only_rule(std::string_view text);

}  // namespace spmdcheck::detail
