#pragma once

#include <bitset>
#include <initializer_list>
#include <limits>
#include <span>

#include "spmdcheck/core/dtype.h"
#include "spmdcheck/core/shape.h"

namespace spmdcheck {

/// What a choice stands for, so that each driver can pick and shrink it sensibly.
enum class ChoiceKind : uint8_t {
  option,   ///< one of a few things, none likelier
  rare,     ///< 0 or, now and then, 1
  ndim,     ///< how many dims a shape has
  size,     ///< the size of a dim
  slack,    ///< by how much one size differs from another
  dim,      ///< one dim of a shape
  count,    ///< a number up to some size, such as k
  integer,  ///< any other number
  ranks,    ///< the size of a mesh axis
};

/// One decision: an integer in [lo, hi].
struct Choice {
  ChoiceKind kind;
  int64_t lo;
  int64_t hi;
  int64_t simplest;
  /// `step` counts the generator's calls, and `axis` is the dim within a shape, or -1.
  /// Together they name a choice in a way that survives a change to the number of dims.
  int step;
  int axis;
  /// It picks a dtype, or one of two ways to write the same call, and so no shape or attribute.
  bool incidental = false;
};

using DimSet = std::bitset<kMaxDims>;

/// What a generator draws from. Random search, shrinking, RapidCheck, fuzzers and enumeration each supply
/// `pick`.
class Choices {
 public:
  static constexpr int64_t kLargestSize = int64_t{1} << 20;
  /// Most mesh axes that are drawn have at most this many ranks.
  static constexpr int kUsualRanks = 8;

  Choices() = default;
  Choices(const Choices&) = delete;
  Choices& operator=(const Choices&) = delete;
  virtual ~Choices() = default;

  bool flag(bool simplest = false) { return (option(2) == 1) != simplest; }
  /// True now and then.
  bool rarely() { return next(ChoiceKind::rare, 0, 1, 0) == 1; }
  /// In [0, count).
  int64_t option(int64_t count) { return next(ChoiceKind::option, 0, count - 1, 0); }
  /// The first is the simplest.
  template <class T>
  T one_of(std::initializer_list<T> items) {
    return items.begin()[option(std::ssize(items))];
  }

  /// In [lo, hi], a range of at most 2^32 numbers.
  int64_t integer(int64_t lo, int64_t hi);
  /// In [0, most], and mostly not 0.
  int64_t count(int64_t most);
  /// One of `usual`, or a number at or near one that the guard mentions, no lower than `least`.
  double real(std::initializer_list<double> usual, double least = -std::numeric_limits<double>::infinity());

  DType dtype();
  DType floating_dtype();
  DType index_dtype() { return incidentally() ? DType::int32 : DType::int64; }
  /// The first is the simplest.
  DType dtype_among(std::initializer_list<DType> dtypes);
  /// As `rarely`, for a choice that changes only a dtype, or how the call is written.
  bool incidentally();

  /// The size of a dim: now and then 0, unless `least` forbids it.
  int64_t size(int64_t least = 0);
  Shape shape(int min_ndim = 0, int max_ndim = kMaxDims);
  /// At least as large as `inner` in every dim.
  Shape shape_around(Shape inner);
  /// A non-negative dim; 0 for a shape with none. An attribute `dim` is made negative at times by the caller.
  int dim_of(const Shape& shape);
  /// How many dims a shape has, for a generator that works out the sizes itself.
  int ndim(int least = 0, int most = kMaxDims);
  /// Each of `among`, as by `flag`.
  DimSet some_dims(DimSet among) { return dims_by(ChoiceKind::option, among); }
  /// Each of `among`, as by `rarely`.
  DimSet rare_dims(DimSet among) { return dims_by(ChoiceKind::rare, among); }
  /// Stands for calls that this branch of a generator does not make, so that later choices keep their steps.
  void skip(int calls = 1) { step_ += calls; }
  /// The size of a mesh axis.
  int ranks(int least = 2, int most = kUsualRanks);

 protected:
  /// A value in [choice.lo, choice.hi].
  virtual int64_t pick(const Choice& choice) = 0;
  /// The numbers in the guard that is being tried.
  virtual std::span<const double> mentioned() const { return {}; }

 private:
  int64_t next(ChoiceKind kind, int64_t lo, int64_t hi, int64_t simplest);
  DimSet dims_by(ChoiceKind kind, DimSet among);

  int64_t next_incidental(ChoiceKind kind, size_t count);

  int step_ = -1;
};

}  // namespace spmdcheck
