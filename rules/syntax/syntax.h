// Rules: reading them, putting them together, and applying them to a call.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "spmdcheck/oracles/op.h"
#include "spmdcheck/rules/claim.h"
#include "spmdcheck/rules/syntax/expr.h"

namespace spmdcheck::detail {

/// Something wrong with bytes [begin, end) of a text.
struct Problem {
  size_t begin;
  size_t end;
  std::string message;
};

/// A piece of a file, and where it starts.
struct Excerpt {
  std::string_view file;
  int64_t line;
  int64_t column;
  std::string_view text;
};

/// "file:line:column: message", then the line with the bytes underlined.
std::string format_problem(const Excerpt& excerpt, const Problem& problem);

/// Takes each error as it is found, ready to show.
using ErrorSink = std::function<void(const std::string&)>;

/// The sink for a text that has been vetted, or whose first error is enough.
[[noreturn]] inline void throw_error(const std::string& error) { throw InputError(error); }

/// Runs `work`, and then throws one InputError with all that its sink was given, if anything.
void throw_all_errors(const std::function<void(const ErrorSink&)>& work);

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

// Rules and guards that are put together from their parts, with the text that reads back as them.

/// Takes the inputs' placements, and then the outputs'. Any that are left out are R.
Rule make_rule(const Op& op, std::vector<Pattern> patterns = {}, std::optional<Expr> guard = {});

/// With this guard in place of its own, and its placements as they were written.
Rule with_guard(Rule rule, std::optional<Expr> guard);

/// With `test` as well as its own guard.
Rule with_clause(const Rule& rule, const Expr& test);

/// The operands, of which there is at least one, joined by `and` or by `or`.
Expr joined(Expr::Kind kind, const std::vector<Expr>& operands);

Expr parenthesised(Expr expr);

/// `expr + by`, or for a negative number, a difference.
Expr shifted(Expr expr, int64_t by);

/// With `replacement` in the place of `node`, which is part of it. The rest reads as it did.
Expr replaced(const Expr& whole, const Expr& node, Expr replacement);

/// The same for two rules that differ only in spacing, parentheses, quotes or the spelling of placements.
std::string identity_of(const Rule& rule);

/// A rule on one mesh axis, with its variables given values.
struct AxisRule {
  const Rule* rule = nullptr;
  int ranks = 2;
  int64_t d = 0;
  int64_t e = 0;
};

using AxisRules = InlineVector<AxisRule, kMaxAxes>;

/// What rules, one on each mesh axis, say about a call.
struct Binding {
  /// Whether every rule applies, to every piece that the axes before it leave.
  bool applies = true;
  /// 0 when they apply, and the last one in the way aimed at. Otherwise lower is nearer.
  double distance = 0;
  /// Meaningful when they apply. An output's computed dim below 0 is given as one that no tensor has.
  std::vector<Placements> inputs;
  std::vector<Placements> outputs;
  /// The inputs without whose `finite` a guard would be false.
  InputSet finite;
};

/// Reuses the storage of `binding`, since search calls this millions of times.
void bind_rules(const AxisRules& axes, const Sketch& call, Split split, Aim aim, Binding& binding);

/// The number of dims that `d` and `e` range over.
int widest_ndim(const Sketch& call);

Sketch sketch_of(const Claim& claim);

/// Calls `f` with the axes and their binding for each `d` and `e` with which `rule` applies, on an axis of
/// `ranks` that follows `axes`.
template <class F>
void for_each_use(const Rule& rule, AxisRules axes, int ranks, const Sketch& call, Split split, const F& f) {
  const int ndim = widest_ndim(call);
  axes.push_back({&rule, ranks});
  AxisRule& axis = axes[axes.size() - 1];
  Binding binding;
  for (axis.d = 0; axis.d < (rule.uses_d ? ndim : 1); ++axis.d) {
    for (axis.e = 0; axis.e < (rule.uses_e ? ndim : 1); ++axis.e) {
      bind_rules(axes, call, split, kAnyWay, binding);
      if (binding.applies) f(std::as_const(axes), std::as_const(binding));
    }
  }
}

}  // namespace spmdcheck::detail
