// Sums and maps over contiguous floats, for instance_norm.
#pragma once

#include <cstdint>

namespace spmdcheck::cpu {

struct Floats {
  void* data;
  /// bfloat16, or else float32.
  bool bfloat;

  Floats operator+(int64_t offset) const {
    return {static_cast<char*>(data) + offset * (bfloat ? 2 : 4), bfloat};
  }
};

/// Moments that are merged in double, so that their error does not grow with the length.
struct Spread {
  double count = 0;
  double mean = 0;
  double m2 = 0;

  void merge(const Spread& other) {
    if (other.count == 0) return;
    if (count == 0) {
      *this = other;
      return;
    }
    const double share = other.count / (count + other.count);
    const double gap = other.mean - mean;
    m2 += other.m2 + gap * gap * count * share;
    mean = mean * (1 - share) + other.mean * share;
    count += other.count;
  }
};

struct Sums {
  double grad = 0;
  double dot = 0;

  void merge(const Sums& other) {
    grad += other.grad;
    dot += other.dot;
  }
};

struct Standard {
  float mean;
  float rstd;
};

Spread spread_of(Floats input, int64_t count);
/// out = (input - mean) * rstd * weight + bias. Meanwhile it prefetches as much from `next`.
void scale_row(Floats input, int64_t count, Standard standard, float weight, float bias, Floats out,
               Floats next);

Sums sums_of(Floats grad, Floats input, int64_t count, Standard standard);
/// out = (grad - mean_grad - normalised input * mean_dot) * scale
void gradient_row(Floats grad, Floats input, int64_t count, Standard standard, float mean_grad,
                  float mean_dot, float scale, Floats out);

}  // namespace spmdcheck::cpu
