// The kernels of one back end, on one device. The sharded forms are written against this alone.
//
// Values are float32, bfloat16 or, outside instance_norm, int64. Index inputs are int64 or int32. Sizes and
// offsets are 64-bit throughout. Every call is asynchronous, in order on the device's stream.
#pragma once

#include "spmdcheck/kernels/backend/platform.h"

namespace spmdcheck::detail {

/// Elements picked along `dim` of a tensor that holds positions [first, first + size) of that dim.
/// An index outside them is passed over, so that no index can reach outside the tensor.
struct Picks {
  Piece index;
  int dim = 0;
  int64_t first = 0;
};

enum class Reduce : uint8_t { sum, prod, mean, amax, amin };

struct Scatter {
  /// Zeros if absent.
  Piece input;
  Picks picks;
  Piece src;
  Piece out;
  Reduce reduce = Reduce::sum;
  bool include_self = true;
};

/// The first elements of each lane in sorted order: as many as `indices` has along `dim`.
/// NaN is greatest whatever its sign, -0 ties with +0, and ties go to the lowest position.
struct Selection {
  Piece input;
  int dim = 0;
  bool descending = false;
  /// May be absent. They are the input's very bits.
  Piece values;
  Piece indices;
  /// The index given for an element is `first` plus its entry here, or plus its position if this is null.
  const int64_t* origins = nullptr;
  int64_t first = 0;
  /// If not, they may be in the order of their positions instead.
  bool sorted = true;
};

/// `count` elements to copy. Offsets are in bytes, and strides in elements.
struct Run {
  int64_t from;
  int64_t to;
  int64_t count;
  int64_t from_stride = 1;
  int64_t to_stride = 1;
  /// Added to each element, as an integer.
  int64_t add = 0;
};

struct RunCopy {
  const void* from;
  void* to;
  /// Of an element, in bytes: 2, 4 or 8. It is extended with zeros, or cut.
  int from_width;
  int to_width;
  const Run* runs;
  int64_t run_count;
  int64_t longest;
};

struct Moments {
  float count;
  float mean;
  /// The sum of squared distances from the mean.
  float m2;
};

struct InstanceNorm {
  Piece input;
  Piece weight;
  Piece bias;
  float eps = 0;
  Piece out;
  Piece mean;
  Piece rstd;
};

struct GradientSums {
  float grad;
  /// Of grad times the normalised input.
  float dot;
};

struct InstanceNormBackward {
  Piece grad;
  Piece input;
  Piece weight;
  Piece mean;
  Piece rstd;
  Piece grad_input;
  Piece grad_weight;
  Piece grad_bias;
};

class KernelSet {
 public:
  KernelSet() = default;
  KernelSet(const KernelSet&) = delete;
  KernelSet& operator=(const KernelSet&) = delete;
  virtual ~KernelSet() = default;

  /// Copies bits, so it is deterministic. An index that is passed over gives -0, which any sum ignores.
  virtual void gather(const Piece& input, const Picks& picks, const Piece& out) = 0;
  /// `out` is zeros, but for `src` at the picks, which must be distinct. Copies bits; deterministic.
  virtual void place(const Picks& picks, const Piece& src, const Piece& out) = 0;

  /// Updates are combined in any order, in float32 or int64, and rounded once. So the last bits of a float
  /// sum, mean or product vary from run to run; all else is deterministic. amax and amin keep NaN.
  virtual void scatter(const Scatter& scatter) = 0;
  /// A sum with `include_self`, in an order that the index alone decides: the same bits on every run.
  virtual void scatter_in_order(const Scatter& scatter) = 0;

  /// Both are stable, sorted and deterministic. `sort` selects whole lanes.
  virtual void topk(const Selection& selection) = 0;
  virtual void sort(const Selection& selection) = 0;

  /// For each of a sorted lane's `per_lane` probes, how many of its keys are no greater. A key is an
  /// unsigned integer as wide as the dtype, which rises along the lane. `counts` has the dtype given.
  virtual void count_keys(const Piece& sorted, int dim, bool descending, const uint64_t* probes,
                          int64_t per_lane, const Piece& counts) = 0;
  virtual void copy_runs(const RunCopy& copy) = 0;

  // instance_norm is two steps, so that ranks can pool their statistics in between. Sums are float32, in an
  // order that the shape alone decides: deterministic.

  /// One for each instance.
  virtual void moments(const Piece& input, Moments* moments) = 0;
  /// `moments` is [parts, instances].
  virtual void normalize(const InstanceNorm& norm, const Moments* moments, int parts) = 0;
  /// Both steps at once, for whole instances. False if the back end has no quicker way than the two.
  virtual bool normalize_whole(const InstanceNorm& /*norm*/) { return false; }
  virtual void gradient_sums(const InstanceNormBackward& norm, GradientSums* sums) = 0;
  /// `length` is that of a whole instance.
  virtual void gradients(const InstanceNormBackward& norm, const GradientSums* sums, int64_t length) = 0;
};

/// A module of built-in kernels exports this as "spmdcheck_kernels".
using MakeKernelSet = KernelSet*(CUstream_st* stream);

}  // namespace spmdcheck::detail
