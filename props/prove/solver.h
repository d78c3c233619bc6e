// Questions to Z3.
#pragma once

#include <memory>
#include <stdexcept>

#include "spmdcheck/oracles/formula/formula.h"

namespace spmdcheck::detail {

/// The proof has used all the steps that it may.
struct OutOfSteps : std::runtime_error {
  OutOfSteps() : std::runtime_error("the solver reached its limit") {}
};

/// One proof's share of Z3. Its limits are in Z3's own steps, so they do not depend on the machine.
class SolverContext {
 public:
  /// That takes longer than most proofs, so it is done once, before their processes are forked. Each then
  /// finds Z3 in the same state.
  static void start_z3();

  /// There may be only one in a process.
  SolverContext();
  SolverContext(const SolverContext&) = delete;
  SolverContext& operator=(const SolverContext&) = delete;
  ~SolverContext();

  /// Allows this many more steps, in place of any that are left.
  void allow(int64_t steps);

  /// While it lives, steps come out of an allowance of its own.
  class Extra {
   public:
    Extra(SolverContext& context, int64_t steps);
    Extra(const Extra&) = delete;
    Extra& operator=(const Extra&) = delete;
    ~Extra() { context_.allow(left_); }

   private:
    SolverContext& context_;
    int64_t left_;
  };

 private:
  friend class Solver;
  struct State;
  std::unique_ptr<State> state_;
};

/// Formulas that it is given must have no atoms. Its functions throw OutOfSteps.
class Solver {
 public:
  enum class Answer : uint8_t { possible, impossible, unknown };

  /// Unless it `is_exact`, it knows only a few laws of the product and the quotient of two unknowns. That is
  /// sound and far quicker, but what it finds possible may not be.
  Solver(SolverContext& context, bool is_exact);
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  ~Solver();

  SolverContext& context() const { return context_; }
  bool is_exact() const;
  Formula fresh(Formula::Sort sort);
  FormulaIndex fresh_index(const FormulaShape& shape);
  /// The same for formulas that are written alike.
  int64_t identity(const Formula& formula);

  /// Hard questions are then asked for each value of this slot of a shape in turn.
  void split_on(const Formula& slot);
  void assume(const Formula& fact);
  Answer ask(const Formula& condition);
  bool proves(const Formula& claim) { return ask(!claim) == Answer::impossible; }

  /// Its value, as a constant, in the example behind the latest `possible`.
  Formula value_of(const Formula& formula);

 private:
  class State;
  SolverContext& context_;
  std::unique_ptr<State> state_;
};

}  // namespace spmdcheck::detail
