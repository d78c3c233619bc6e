// Sets the same element of several runs of an op side by side.
#pragma once

#include <span>
#include <unordered_map>

#include "spmdcheck/props/prove/solver.h"

namespace spmdcheck::detail {

/// How the terms of two groups of ranks make the term of both.
struct Combination {
  Reduction reduction = Reduction::sum;
  Formula order = 2;
  /// The first group's share of the ranks, for an average. The second is the one rank `rank`.
  Formula share = {};
  Formula rank = {};

  Formula operator()(const Formula& first, const Formula& second) const;
};

/// The runs are a whole call and a rank's. Or they are three: the ranks up to and including one, those
/// before it, and that one.
///
/// The solver cannot add up an unknown number of terms. So each fold becomes an unknown, and those of the
/// other runs are tied to it by one of three laws:
///   1. Folds of equal terms are equal.
///   2. If each term combines two others, in a way that commutes with the fold, then so does the fold.
///   3. A fold over two adjoining parts is the combination of the folds over each.
class Alignment {
 public:
  struct Aligned {
    /// For each run, with no atoms.
    std::vector<Formula> values;
    /// False where a rank alone may divide by zero, or otherwise leave the real numbers.
    Formula is_defined = true;
  };

  /// `sought` is what the caller will try to show of three runs. `has_averages` if any input is one.
  Alignment(Solver& solver, Combination sought = {}, bool has_averages = false, bool has_shards = false)
      : solver_(solver), sought_(std::move(sought)), has_averages_(has_averages), has_shards_(has_shards) {}

  /// What it finds is true where `given` is.
  Aligned aligned(std::span<const Formula> runs, const Formula& given);

 private:
  using Replacements = std::unordered_map<const FormulaNode*, std::pair<Formula, Formula>>;

  void list_atoms(const Formula& formula, std::unordered_map<const FormulaNode*, bool>& seen,
                  std::vector<Formula>& atoms) const;
  void replace(const Formula& formula, const Formula& by);
  Formula replaced(const Formula& formula);
  Formula unknown_for(const Formula& atom, std::vector<Formula> args);
  void align_applications(std::span<const Formula> atoms, const Formula& given);
  void align_folds(std::span<const Formula> folds, const Formula& given);
  /// The terms at an index of each shape, where that lies within `inside`.
  Aligned aligned_terms(std::span<const Formula> folds, std::span<const FormulaIndex> indices,
                        const Formula& inside);
  /// The condition of law 3.
  Formula are_adjoining(std::span<const Formula> folds, const Formula& given);

  Solver& solver_;
  Combination sought_;
  bool has_averages_;
  bool has_shards_;
  /// What holds only within the innermost fold is dropped on leaving it.
  Replacements replacements_;
  std::vector<std::pair<Formula, Formula>> rising_;
  Formula is_defined_ = true;
};

}  // namespace spmdcheck::detail
