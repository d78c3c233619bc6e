#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace spmdcheck::detail {

/// A set of rows. Two that are combined must have the same size.
class Bits {
 public:
  size_t size() const { return size_; }
  bool operator[](size_t row) const { return (words_[row / 64] >> (row % 64) & 1) != 0; }

  void push_back(bool bit) {
    if (size_ % 64 == 0) words_.push_back(0);
    words_.back() |= static_cast<uint64_t>(bit) << (size_++ % 64);
  }

  int64_t count() const { return count_shared(*this); }
  int64_t count_shared(const Bits& other) const {
    int64_t count = 0;
    for (size_t i = 0; i < words_.size(); ++i) {
      if (const uint64_t both = words_[i] & other.words_[i]; both != 0) count += std::popcount(both);
    }
    return count;
  }

  /// The first row in the set from `from` on, or `size()`.
  size_t next(size_t from) const {
    while (from < size_ && words_[from / 64] >> (from % 64) == 0) from = from / 64 * 64 + 64;
    return from < size_ ? from + std::countr_zero(words_[from / 64] >> (from % 64)) : size_;
  }

  friend Bits operator&(Bits a, const Bits& b) {
    for (size_t i = 0; i < a.words_.size(); ++i) a.words_[i] &= b.words_[i];
    return a;
  }
  friend Bits operator|(Bits a, const Bits& b) {
    for (size_t i = 0; i < a.words_.size(); ++i) a.words_[i] |= b.words_[i];
    return a;
  }

 private:
  std::vector<uint64_t> words_;
  size_t size_ = 0;
};

}  // namespace spmdcheck::detail
