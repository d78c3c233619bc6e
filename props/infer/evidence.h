#pragma once

#include <deque>
#include <map>
#include <string>

#include "spmdcheck/props/infer/bits.h"
#include "spmdcheck/props/infer/sample_call.h"
#include "spmdcheck/props/infer/survey.h"
#include "spmdcheck/rules/syntax/rule.h"

namespace spmdcheck::detail {

/// Stands for one use on one sample.
using UseKey = uint64_t;
UseKey key_of(size_t sample, const Use& use);

/// How a rule fares on each row. Where it does not apply, it is neither right nor wrong.
struct Record {
  Bits right;
  Bits wrong;
  Bits telling;
  std::vector<UseKey> uses;
};

/// What is known of one op: a table with a row for each sample and each value of `d`, and perhaps of `e`.
class Evidence {
 public:
  Evidence(const Op& op, Split split, uint64_t seed, int threads, bool with_e = false)
      : op_(op), split_(split), seed_(seed), threads_(threads), with_e_(with_e) {}

  const Op& op() const { return op_; }
  Split split() const { return split_; }
  int threads() const { return threads_; }
  std::deque<SampleCall>& samples() { return samples_; }
  size_t rows() const { return rows_.size(); }

  /// Adds those that the op has a result for.
  void add(const std::vector<Site>& sites);
  /// Adds plain sites and then awkward ones.
  void survey(int plain, int awkward);
  /// Adds a case on one axis whose placements are wrong. False if it cannot be used.
  bool add_counterexample(const Case& failure);

  /// Brings a record up to date with the rows. If `strict`, a row on which an input's computed dim is
  /// negative counts as wrong, so that a guard must spell out what a reader might take for counting from the
  /// end.
  void update(const Rule& rule, bool strict, Record& record);

  /// Whether `d` is the same on all these rows.
  bool pins_d(const Bits& rows) const;

  /// The rows on which a guard is true. Null if it does not parse.
  const Bits* truth_of(const std::string& guard);
  /// Nothing if it is empty, or does not parse.
  std::optional<Expr> expr_of(const std::string& guard);

 private:
  struct Row {
    size_t sample;
    int64_t d;
    int64_t e;
  };
  struct Truth {
    std::optional<Rule> rule;
    Bits rows;
  };

  Truth& entry_of(const std::string& guard);
  void add_rows(SampleCall sample);

  const Op& op_;
  Split split_;
  uint64_t seed_;
  int threads_;
  bool with_e_;
  std::deque<SampleCall> samples_;
  std::vector<Row> rows_;
  /// For each sample, its first row.
  std::vector<size_t> starts_;
  std::map<std::string, Truth> truths_;
};

}  // namespace spmdcheck::detail
