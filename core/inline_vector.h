#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <stdexcept>

namespace spmdcheck {

/// A vector of at most `Capacity` small values that never allocates.
template <class T, int Capacity>
class InlineVector {
 public:
  using value_type = T;
  using const_iterator = const T*;

  InlineVector() = default;
  InlineVector(std::initializer_list<T> items) {
    for (const T& item : items) push_back(item);
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }

  T& operator[](int i) { return items_[i]; }
  const T& operator[](int i) const { return items_[i]; }
  const T& back() const { return items_[size_ - 1]; }

  T* begin() { return items_.data(); }
  T* end() { return items_.data() + size_; }
  const T* begin() const { return items_.data(); }
  const T* end() const { return items_.data() + size_; }

  void push_back(const T& item) {
    if (size_ == Capacity) throw std::length_error("too many dims or mesh axes");
    items_[size_++] = item;
  }
  void pop_back() { --size_; }

  friend bool operator==(const InlineVector& a, const InlineVector& b) {
    if (a.size_ != b.size_) return false;
    for (int i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }
  friend bool operator<(const InlineVector& a, const InlineVector& b) {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<T, Capacity> items_{};
  int size_ = 0;
};

}  // namespace spmdcheck
