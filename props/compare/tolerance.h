#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/props/case.h"

namespace spmdcheck::detail {

// How an op's result responds to rounding, measured by running its oracle. Nothing here knows any op.

/// What is known of one element of an output. Each measurement can only raise these.
struct Response {
  /// How far it moves for each unit of relative change in the inputs.
  double sensitivity = 0;
  /// What the oracle's own roundings add up to in it, in units of a double's epsilon. This shows cancellation
  /// that no change to the inputs does, as in log(1 + exp(-20)).
  double noise = 0;
  /// About how many roundings lead to it, whatever the values.
  float steps = 0;
  /// Its magnitude where the inputs are about 1.
  float usual = 0;
  /// A change to the inputs makes it finite where it was not, or the reverse, or flips an infinity.
  bool unstable = false;
  /// In some order of its terms, a step would leave the range given to `measure_range`.
  bool may_overflow = false;
  bool may_underflow = false;
};

/// The results of one call under three rounding modes.
using Roundings = std::array<Outputs, 3>;

class Conditioning {
 public:
  /// Both must outlive this.
  Conditioning(const Case& c, const Outputs& dense);

  const Response& of(size_t output, int64_t at) const { return responses_[output][at]; }
  /// The greatest `steps` of any element.
  double most_steps() const { return most_steps_; }
  /// That of an output's median element, which a few that happen to cancel do not sway.
  double median_steps(size_t output) const { return median_steps_[output]; }

  /// Moves each float input by up to this fraction of itself: all upwards, or each in its own direction.
  void measure_sensitivity(double fraction, bool upwards);
  /// Runs the oracle rounding up, down and to nearest, on inputs moved by this tiny fraction. No step is
  /// expected to be much larger than `scale`.
  void measure_noise(double fraction, double scale, bool nudge_attributes);
  /// The same where inputs within this fraction of each other are made equal, which is where an op that
  /// divides by their spread is at its worst.
  void measure_ties(double fraction, double scale);
  /// The same on positive values of about 1, where little cancels and every rounding shows.
  void measure_steps();
  /// Of long products, and if `of_sums` of sums too, that are computed in `dtype`.
  void measure_range(DType dtype, bool of_sums);

 private:
  /// Takes an element, and the sum of the magnitudes of its terms.
  using Edit = std::function<double(double value, double size)>;
  using Inputs = std::vector<std::optional<Tensor>>;

  Inputs edited(const Edit& edit) const;
  /// Nothing if the op rejects these inputs, or gives outputs of other types.
  std::optional<Outputs> run(const Inputs& inputs, const Attrs& attrs, int rounding) const;
  std::optional<Outputs> run(const Edit& edit) const;
  std::optional<Roundings> run_rounding_each_way(const Inputs& inputs, const Attrs& attrs) const;
  void note_term_sizes();
  void note_noise(const Roundings& results, double scale);
  /// Calls `f(response, output, at)` for each element of the floating outputs.
  template <class F>
  void for_each_element(const F& f);

  const Case& case_;
  const Outputs& dense_;
  /// For an input with terms, the sum of their magnitudes.
  Inputs sizes_;
  std::vector<std::vector<Response>> responses_;
  double most_steps_ = 0;
  std::vector<double> median_steps_;
  Rng rng_{0};
};

// How far a right kernel's floats may be from the oracle's. docs/kernels.md has the method.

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
