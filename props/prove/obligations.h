// What must be shown for placements to be right on one mesh axis.
#pragma once

#include <map>

#include "spmdcheck/props/case.h"
#include "spmdcheck/props/prove/cuts.h"

namespace spmdcheck::detail {

/// Goes through every sequence of choices, one for each pass.
class Branches {
 public:
  /// In [0, count).
  int pick(int count);
  /// Starts the next pass. False after the last.
  bool next();

 private:
  std::vector<std::pair<int, int>> taken_;
  size_t at_ = 0;
};

/// Ends a pass through the branches that no call can take.
struct NoSuchCall {};

/// Decides a formula's conditions by branching, and assumes what it has decided.
FormulaCall::Decide branching(Solver& solver, Branches& branches);

/// A placement whose dim, counted from the start, and whose factor or order may be unknown.
struct FormulaPlacement {
  Placement kind;
  Formula dim = 0;
  Formula amount = 1;
};

struct AxisCall {
  /// The inputs have no elements yet.
  FormulaArguments whole;
  std::vector<FormulaPlacement> inputs = {};
  /// The dim of one may count from the end, or be one that the output lacks.
  std::vector<FormulaPlacement> outputs = {};
};

/// An obligation that could not be shown.
struct Gap {
  /// How the call would fail.
  Status status;
  size_t output;
  /// True in the calls that may fail.
  Formula condition;
  /// The element of the whole output that may be wrong.
  FormulaIndex element = {};
  /// Whether the solver gave up, and did not find such a call.
  bool is_past_limit = false;
};

/// As in "the solver could not show that output has the right shape".
std::string gap_text(const Gap& gap, const Op& op);

class Obligations {
 public:
  /// Assumes that the op accepts the whole call. Throws NoSuchCall if it cannot.
  Obligations(Solver& solver, Cuts& cuts, AxisCall call, FormulaCall::Decide decide);

  /// Nothing if every rank accepts its pieces, and gives the right shapes and values.
  std::optional<Gap> first_gap();

 private:
  enum class Run : uint8_t { whole, rank, through_rank, before_rank };

  FormulaTensor input_of(size_t input, Run run);
  FormulaResults results_of(Run run);
  FormulaShape piece_shape(const FormulaShape& shape, const FormulaPlacement& placement);
  Gap accepts_elements(const FormulaResults::ForEach& whole, const FormulaResults::ForEach& own);
  Gap same_values(size_t output, const FormulaTensor& own);
  Gap terms_combine(size_t output, const FormulaTensor& own);

  Solver& solver_;
  Cuts& cuts_;
  AxisCall call_;
  FormulaCall::Decide decide_;
  Formula share_ = unknown("share", Formula::Sort::real);
  FormulaResults whole_;
};

}  // namespace spmdcheck::detail
