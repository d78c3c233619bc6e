// How a scatter combines its updates, for one dtype and reduction.
#pragma once

#include <memory>

#include "spmdcheck/kernels/cpu/walk.h"

namespace spmdcheck::cpu {

/// A cell holds what a slot's updates come to so far. Each thread has its own Fold.
class Fold : public Mover {
 public:
  Fold() = default;
  Fold(const Fold&) = delete;
  Fold& operator=(const Fold&) = delete;
  virtual ~Fold() = default;

  virtual int cell_width() const = 0;
  /// Whether an element of the output can be its own cell, starting as the input.
  virtual bool in_place() const = 0;

  /// To no updates.
  virtual void clear(std::byte* cells, int64_t count) const = 0;
  virtual void merge(std::byte* cells, const std::byte* others, int64_t count) const = 0;
  /// Writes the output from this offset on, from the input and the cells.
  virtual void finish(const std::byte* cells, int64_t offset, int64_t count) const = 0;
};

std::unique_ptr<Fold> reducing(const Scatter& scatter);
/// Where the input does not count, and updates are few, `reducing` works in place and leaves it to this to
/// empty the slots that are picked. Null in all other cases.
std::unique_ptr<Fold> emptying(const Scatter& scatter);
/// An update replaces what was there.
std::unique_ptr<Fold> replacing(const Scatter& scatter);

}  // namespace spmdcheck::cpu
