// How far a right kernel's floats may be from the oracle's. docs/kernels.md has the method.
#pragma once

#include <optional>

#include "spmdcheck/props/compare/conditioning.h"

namespace spmdcheck::detail {

/// Half the gap between 1 and the next value.
inline double unit_roundoff(DType dtype) { return epsilon(dtype) / 2; }

/// The bound starts at a few units in the last place, and is measured further only for as long as some
/// element is outside it. So a right result costs few runs of the oracle, and a wrong one is sure to be
/// wrong.
class Tolerance {
 public:
  /// Both must outlive this.
  Tolerance(const Case& c, const Outputs& dense);

  /// For an element of a floating output. `slack` is added to its bound.
  bool accepts(size_t output, int64_t at, double got, double slack = 0);
  /// As far as it has been measured.
  double bound(size_t output, int64_t at) const;

 private:
  bool is_within(size_t output, int64_t at, double got, double slack) const;
  /// Whether further measuring cannot bring it within its bound.
  bool is_beyond_doubt(size_t output, int64_t at, double got) const;
  /// How many roundings an element may go through, one after another.
  double steps_of(const Response& response) const;
  /// The part of an element's noise that is due to any one step.
  double noise_of_a_step(size_t output, const Response& response) const;
  /// For what underflows, in a step that is `step` apart from the next value.
  double amplified(double step) const;
  void note_values(const Tensor& values, const InputSpec& spec);
  void measure_more();

  const Case& case_;
  const Outputs& dense_;
  /// Whether the op does no arithmetic, so that only storing a result may round it.
  bool is_exact_;
  /// Whether results may be added up in their own dtype, as atomics do, and not in float32 or better.
  bool sums_in_dtype_;
  /// The dtypes in which a few steps on the way may be stored, and in which the rest are computed.
  DType stored_ = DType::float64;
  DType working_ = DType::float64;
  /// About the most that a step can be, and that one can be multiplied by, from each input's greatest
  /// magnitude.
  double gain_ = 1;
  double amplification_ = 1;
  /// Whether an input of a wider dtype holds a value that `stored_` cannot, so that converting it loses all.
  bool is_out_of_range_ = false;
  /// The value of the last bit that is set in any input; 0 unless sums of its multiples may be exact.
  double quantum_ = 0;
  /// Whether an input holds an infinity that is not one of its special values.
  bool has_stray_infinity_ = false;
  int64_t least_steps_ = 0;
  std::optional<Conditioning> conditioning_;
  int measurements_ = 0;
};

}  // namespace spmdcheck::detail
