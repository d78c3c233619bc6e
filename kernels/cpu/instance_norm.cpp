// An instance is cut into chunks by its length alone, and their sums are merged in order. So the bits do not
// depend on the number of threads, though that decides whether long instances take the fused way.
#include <algorithm>
#include <array>
#include <cmath>

#include "spmdcheck/kernels/cpu/kernels.h"
#include "spmdcheck/kernels/cpu/numbers.h"
#include "spmdcheck/kernels/cpu/parallel.h"
#include "spmdcheck/kernels/cpu/simd/simd.h"

namespace spmdcheck::cpu {
namespace {

constexpr int64_t kChunk = 32768;
constexpr int64_t kMostTogether = 32;

Floats floats_of(const Piece& piece) {
  return {piece.data, with_float(piece.dtype, []<class T>(T) { return std::is_same_v<T, BFloat16>; })};
}

[[gnu::always_inline]] inline float read(const Piece& piece, int64_t i, float if_absent = 0) {
  if (piece.data == nullptr) return if_absent;
  return with_float(piece.dtype,
                    [&]<class T>(T) { return static_cast<float>(static_cast<T*>(piece.data)[i]); });
}

[[gnu::always_inline]] inline void write(const Piece& piece, int64_t i, double value) {
  if (piece.data == nullptr) return;
  with_float(piece.dtype,
             [&]<class T>(T) { static_cast<T*>(piece.data)[i] = static_cast<T>(static_cast<float>(value)); });
}

/// Part of one instance.
struct Chunk {
  int64_t instance;
  int64_t offset;
  int64_t size;
};

struct Instances {
  explicit Instances(const Piece& input)
      : channels(input.shape[1]),
        count(input.shape[0] * channels),
        length(Lanes(input.shape, 1).inner),
        chunks(std::max<int64_t>(ceil_div(length, kChunk), 1)),
        threads(threads_for(count * (length + 32) / 2)) {}

  Chunk chunk(int64_t instance, int64_t number) const {
    return {instance, instance * length + number * kChunk, std::min(kChunk, length - number * kChunk)};
  }

  /// Some processors take several times as long to divide 64 bits.
  int64_t channel_of(int64_t instance) const {
    return count > UINT32_MAX ? instance % channels
                              : static_cast<uint32_t>(instance) % static_cast<uint32_t>(channels);
  }

  /// An empty instance has one chunk too.
  template <class Body>
  void for_chunks(const Body& body) const {
    for_ranges(count * chunks, threads, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(chunks == 1 ? chunk(i, 0) : chunk(i / chunks, i % chunks));
    });
  }

  /// Calls `done(instance, total)` with what `measure` gives for its chunks, merged.
  template <class Total, class Measure, class Done>
  void reduce(const Measure& measure, const Done& done) const {
    if (chunks == 1) return for_chunks([&](const Chunk& chunk) { done(chunk.instance, measure(chunk)); });
    const Scratch scratch(count * chunks * static_cast<int64_t>(sizeof(Total)));
    auto* totals = scratch.data<Total>();
    for_chunks([&](const Chunk& chunk) {
      totals[chunk.instance * chunks + (chunk.offset - chunk.instance * length) / kChunk] = measure(chunk);
    });
    for (int64_t instance = 0; instance < count; ++instance) {
      Total total;
      for (int64_t i = 0; i < chunks; ++i) total.merge(totals[instance * chunks + i]);
      done(instance, total);
    }
  }

  int64_t channels;
  int64_t count;
  int64_t length;
  int64_t chunks;
  int threads;
};

Moments rounded(const Spread& spread) {
  return {static_cast<float>(spread.count), static_cast<float>(spread.mean), static_cast<float>(spread.m2)};
}

Standard standard_of(const Spread& spread, double eps) {
  return {static_cast<float>(spread.mean), static_cast<float>(1 / std::sqrt(spread.m2 / spread.count + eps))};
}

/// Also writes the instance's statistics, if the chunk is its first.
void scale_chunk(const InstanceNorm& norm, const Instances& instances, const Chunk& chunk, Standard standard,
                 int64_t next) {
  if (chunk.offset == chunk.instance * instances.length) {
    write(norm.mean, chunk.instance, standard.mean);
    write(norm.rstd, chunk.instance, standard.rstd);
  }
  const Floats input = floats_of(norm.input);
  const int64_t channel = instances.channel_of(chunk.instance);
  scale_row(input + chunk.offset, chunk.size, standard, read(norm.weight, channel, 1),
            read(norm.bias, channel), floats_of(norm.out) + chunk.offset, input + next);
}

/// Each step is taken for all the instances in turn, so that none waits for its own divisions and roots.
void normalize_batch(const InstanceNorm& norm, const Instances& instances, int64_t first, int64_t count) {
  const Floats input = floats_of(norm.input);
  std::array<Moments, kMostTogether> moments;
  for (int64_t n = 0; n < count; ++n) {
    Spread spread;
    for (int64_t i = 0; i < instances.chunks; ++i) {
      const Chunk chunk = instances.chunk(first + n, i);
      spread.merge(spread_of(input + chunk.offset, chunk.size));
    }
    moments[n] = rounded(spread);
  }
  std::array<Standard, kMostTogether> standards;
  for (int64_t n = 0; n < count; ++n)
    standards[n] = standard_of({moments[n].count, moments[n].mean, moments[n].m2}, norm.eps);
  const int64_t ahead = instances.chunks <= 2 ? std::max<int64_t>(count * instances.length, 1024) : 1024;
  for (int64_t n = 0; n < count; ++n) {
    for (int64_t i = 0; i < instances.chunks; ++i) {
      const Chunk chunk = instances.chunk(first + n, i);
      scale_chunk(norm, instances, chunk, standards[n], chunk.offset + ahead);
    }
  }
}

/// For instances too short to fill a vector, where the calls and merges would cost more than the sums.
template <class T>
void normalize_short(const InstanceNorm& norm, const Instances& instances, int64_t begin, int64_t end) {
  const int64_t length = instances.length;
  const double share = 1 / static_cast<double>(length);
  int64_t channel = begin % instances.channels;
  for (int64_t instance = begin; instance < end; ++instance) {
    const T* input = static_cast<const T*>(norm.input.data) + instance * length;
    double sum = 0;
    double m2 = 0;
    for (int64_t i = 0; i < length; ++i) sum += static_cast<float>(input[i]);
    const double mean = sum * share;
    for (int64_t i = 0; i < length; ++i) m2 += std::pow(static_cast<float>(input[i]) - mean, 2);
    const float rstd = 1 / std::sqrt(static_cast<float>(m2 * share + norm.eps));
    const float weight = read(norm.weight, channel, 1);
    const float bias = read(norm.bias, channel);
    T* out = static_cast<T*>(norm.out.data) + instance * length;
    for (int64_t i = 0; i < length; ++i)
      out[i] =
          static_cast<T>((static_cast<float>(input[i]) - static_cast<float>(mean)) * rstd * weight + bias);
    write(norm.mean, instance, mean);
    write(norm.rstd, instance, rstd);
    channel = channel + 1 == instances.channels ? 0 : channel + 1;
  }
}

Standard standard_of(const InstanceNormBackward& norm, int64_t instance) {
  return {read(norm.mean, instance), read(norm.rstd, instance)};
}

}  // namespace

void moments(const Piece& input, Moments* moments) {
  const Floats floats = floats_of(input);
  Instances(input).reduce<Spread>(
      [&](const Chunk& chunk) { return spread_of(floats + chunk.offset, chunk.size); },
      [&](int64_t i, const Spread& spread) { moments[i] = rounded(spread); });
}

void normalize(const InstanceNorm& norm, const Moments* moments, int parts) {
  const Instances instances(norm.input);
  instances.for_chunks([&](const Chunk& chunk) {
    Spread spread;
    for (int part = 0; part < parts; ++part) {
      const Moments& own = moments[part * instances.count + chunk.instance];
      spread.merge({own.count, own.mean, own.m2});
    }
    scale_chunk(norm, instances, chunk, standard_of(spread, norm.eps), chunk.offset + 1024);
  });
}

/// An instance is still in cache when it is scaled, and the next one is fetched meanwhile.
bool normalize_whole(const InstanceNorm& norm) {
  const Instances instances(norm.input);
  if (instances.chunks > 1 && instances.count < int64_t{4} * instances.threads) return false;
  const int64_t batch = std::clamp<int64_t>(2048 / (instances.length + 1), 1, kMostTogether);
  for_ranges(instances.count, instances.threads, [&](int64_t begin, int64_t end) {
    if (instances.length > 0 && instances.length < 32)
      return with_float(norm.input.dtype,
                        [&]<class T>(T) { normalize_short<T>(norm, instances, begin, end); });
    for (int64_t first = begin; first < end; first += batch)
      normalize_batch(norm, instances, first, std::min(batch, end - first));
  });
  return true;
}

void gradient_sums(const InstanceNormBackward& norm, GradientSums* sums) {
  const Floats grad = floats_of(norm.grad);
  const Floats input = floats_of(norm.input);
  Instances(norm.input)
      .reduce<Sums>(
          [&](const Chunk& chunk) {
            return sums_of(grad + chunk.offset, input + chunk.offset, chunk.size,
                           standard_of(norm, chunk.instance));
          },
          [&](int64_t i, const Sums& total) {
            sums[i] = {static_cast<float>(total.grad), static_cast<float>(total.dot)};
          });
}

void gradients(const InstanceNormBackward& norm, const GradientSums* sums, int64_t length) {
  const Instances instances(norm.input);
  const auto size = static_cast<float>(length);
  instances.for_chunks([&](const Chunk& chunk) {
    const Standard standard = standard_of(norm, chunk.instance);
    gradient_row(floats_of(norm.grad) + chunk.offset, floats_of(norm.input) + chunk.offset, chunk.size,
                 standard, sums[chunk.instance].grad / size, sums[chunk.instance].dot / size,
                 standard.rstd * read(norm.weight, instances.channel_of(chunk.instance), 1),
                 floats_of(norm.grad_input) + chunk.offset);
  });
  for (int64_t channel = 0; channel < instances.channels; ++channel) {
    Sums total;
    for (int64_t i = channel; i < instances.count; i += instances.channels)
      total.merge({sums[i].grad, sums[i].dot});
    write(norm.grad_weight, channel, total.dot);
    write(norm.grad_bias, channel, total.grad);
  }
}

}  // namespace spmdcheck::cpu
