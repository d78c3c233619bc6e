// instance_norm and its gradients. A block works on one chunk of one instance, 16 bytes at a load where the
// tensors allow. Statistics are merged as Welford's and Chan's updates do, never as a sum of squares.
#include "kernels.cuh"

namespace spmdcheck::cuda {
namespace {

constexpr int64_t kChunk = 4096;

template <class T, int Width>
struct alignas(sizeof(T) * Width) Pack {
  T items[Width];
};

/// A weight, bias or statistic, which may be float32 even if the input is not.
struct Reals {
  explicit Reals(const Piece& piece) : data(piece.data), wide(piece.dtype == DType::float32) {
    if (piece.present) with_float(piece.dtype, [](auto /*supported*/) {});
  }

  __device__ float get(int64_t i, float if_absent = 0) const {
    if (data == nullptr) return if_absent;
    return wide ? static_cast<const float*>(data)[i]
                : static_cast<float>(static_cast<const __nv_bfloat16*>(data)[i]);
  }
  __device__ void set(int64_t i, float value) const {
    if (wide) {
      static_cast<float*>(data)[i] = value;
    } else {
      static_cast<__nv_bfloat16*>(data)[i] = static_cast<__nv_bfloat16>(value);
    }
  }

  void* data;
  bool wide;
};

/// An empty instance has one chunk too, so that its statistics are written.
struct Chunks {
  explicit Chunks(const Piece& input)
      : channels(input.shape[1]),
        instances(input.shape[0] * channels),
        length(Lanes(input.shape, 1).inner),
        each(std::max<int64_t>(ceil_div(length, kChunk), 1)),
        count(instances * each) {}

  /// Calls `f` with the number in the tensor of each of this thread's packs. Chunk c of instance i is number
  /// `c * instances + i`.
  template <int Width, class F>
  __device__ void for_each_pack(int64_t chunk, const F& f) const {
    const int64_t begin = chunk / instances * kChunk;
    const int64_t base = chunk % instances * length;
    const int64_t end = (base + least(begin + kChunk, length)) / Width;
    for (int64_t pack = (base + begin) / Width + threadIdx.x; pack < end; pack += blockDim.x) f(pack);
  }

  int64_t channels;
  int64_t instances;
  int64_t length;
  int64_t each;
  int64_t count;
};

__device__ Moments merge(Moments a, Moments b) {
  if (b.count == 0) return a;
  if (a.count == 0) return b;
  const float count = a.count + b.count;
  const float share = b.count / count;
  const float gap = b.mean - a.mean;
  return {count, a.mean + gap * share, a.m2 + b.m2 + gap * gap * a.count * share};
}
__device__ GradientSums merge(GradientSums a, GradientSums b) { return {a.grad + b.grad, a.dot + b.dot}; }

__device__ float from_lane_above(float value, int distance) {
  return __shfl_down_sync(kAllLanes, value, distance);
}
__device__ Moments from_lane_above(Moments own, int distance) {
  return {from_lane_above(own.count, distance), from_lane_above(own.mean, distance),
          from_lane_above(own.m2, distance)};
}
__device__ GradientSums from_lane_above(GradientSums own, int distance) {
  return {from_lane_above(own.grad, distance), from_lane_above(own.dot, distance)};
}

template <class S>
__device__ S merge_every(const S* items, int64_t count, int64_t stride) {
  S total = items[0];
  for (int64_t i = 1; i < count; ++i) total = merge(total, items[i * stride]);
  return total;
}

/// Stores the merger of every thread's value. The whole block calls it.
template <class S>
__device__ void merge_block(S own, S* result) {
  __shared__ S by_warp[kBlock / kWarp];
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    own = merge(own, from_lane_above(own, distance));
  if (lane_id() == 0) by_warp[threadIdx.x / kWarp] = own;
  __syncthreads();
  if (threadIdx.x == 0) *result = merge_every(by_warp, blockDim.x / kWarp, 1);
  __syncthreads();
}

template <class S>
__global__ void merge_chunks(Chunks chunks, const S* by_chunk, S* by_instance) {
  for (int64_t i = grid_thread(); i < chunks.instances; i += grid_threads())
    by_instance[i] = merge_every(by_chunk + i, chunks.each, chunks.instances);
}

template <class T, int Width>
__global__ void find_moments(Chunks chunks, const Pack<T, Width>* input, Moments* moments) {
  for (int64_t chunk = blockIdx.x; chunk < chunks.count; chunk += gridDim.x) {
    Moments own{0, 0, 0};
    chunks.for_each_pack<Width>(chunk, [&](int64_t at) {
      const Pack<T, Width> pack = input[at];
      Moments packed{Width, 0, 0};
      for (const T item : pack.items) packed.mean += static_cast<float>(item) / Width;
      for (const T item : pack.items) {
        const float gap = static_cast<float>(item) - packed.mean;
        packed.m2 += gap * gap;
      }
      own = merge(own, packed);
    });
    merge_block(own, moments + chunk);
  }
}

struct Affine {
  Reals weight;
  Reals bias;
  Reals mean;
  Reals rstd;
};

template <class T, int Width>
__global__ void normalize_chunks(Chunks chunks, const Pack<T, Width>* input, const Moments* moments,
                                 int parts, float eps, Affine affine, Pack<T, Width>* out) {
  for (int64_t chunk = blockIdx.x; chunk < chunks.count; chunk += gridDim.x) {
    const int64_t instance = chunk % chunks.instances;
    const Moments whole = merge_every(moments + instance, parts, chunks.instances);
    const float rstd = 1 / sqrtf(whole.m2 / whole.count + eps);
    if (chunk == instance && threadIdx.x == 0) {
      affine.mean.set(instance, whole.mean);
      affine.rstd.set(instance, rstd);
    }
    const float weight = affine.weight.get(instance % chunks.channels, 1);
    const float bias = affine.bias.get(instance % chunks.channels);
    chunks.for_each_pack<Width>(chunk, [&](int64_t at) {
      Pack<T, Width> pack = input[at];
      for (T& item : pack.items)
        item = static_cast<T>((static_cast<float>(item) - whole.mean) * rstd * weight + bias);
      out[at] = pack;
    });
  }
}

template <class T, int Width>
__global__ void find_gradient_sums(Chunks chunks, const Pack<T, Width>* grad, const Pack<T, Width>* input,
                                   Affine affine, GradientSums* sums) {
  for (int64_t chunk = blockIdx.x; chunk < chunks.count; chunk += gridDim.x) {
    const float mean = affine.mean.get(chunk % chunks.instances);
    const float rstd = affine.rstd.get(chunk % chunks.instances);
    GradientSums own{0, 0};
    chunks.for_each_pack<Width>(chunk, [&](int64_t at) {
      const Pack<T, Width> g = grad[at];
      const Pack<T, Width> x = input[at];
      for (int i = 0; i < Width; ++i) {
        own.grad += static_cast<float>(g.items[i]);
        own.dot += static_cast<float>(g.items[i]) * ((static_cast<float>(x.items[i]) - mean) * rstd);
      }
    });
    merge_block(own, sums + chunk);
  }
}

template <class T, int Width>
__global__ void input_gradients(Chunks chunks, const Pack<T, Width>* grad, const Pack<T, Width>* input,
                                Affine affine, const GradientSums* sums, float length, Pack<T, Width>* out) {
  for (int64_t chunk = blockIdx.x; chunk < chunks.count; chunk += gridDim.x) {
    const int64_t instance = chunk % chunks.instances;
    const float mean = affine.mean.get(instance);
    const float rstd = affine.rstd.get(instance);
    const float scale = rstd * affine.weight.get(instance % chunks.channels, 1);
    const GradientSums means{sums[instance].grad / length, sums[instance].dot / length};
    chunks.for_each_pack<Width>(chunk, [&](int64_t at) {
      Pack<T, Width> g = grad[at];
      const Pack<T, Width> x = input[at];
      for (int i = 0; i < Width; ++i) {
        const float normed = (static_cast<float>(x.items[i]) - mean) * rstd;
        g.items[i] =
            static_cast<T>((static_cast<float>(g.items[i]) - means.grad - normed * means.dot) * scale);
      }
      out[at] = g;
    });
  }
}

__global__ void parameter_gradients(Chunks chunks, const GradientSums* sums, Reals grad_weight,
                                    Reals grad_bias) {
  for (int64_t channel = grid_thread(); channel < chunks.channels; channel += grid_threads()) {
    GradientSums total{0, 0};
    for (int64_t i = channel; i < chunks.instances; i += chunks.channels) total = merge(total, sums[i]);
    grad_weight.set(channel, total.dot);
    grad_bias.set(channel, total.grad);
  }
}

/// Calls `f` with the widest pack that every instance of these tensors is aligned to, and the threads for it.
template <class F>
void with_pack(const Chunks& chunks, std::initializer_list<const Piece*> tensors, const F& f) {
  constexpr int kVectorBytes = 16;
  constexpr int kPacksEach = 2;
  const DType dtype = (*tensors.begin())->dtype;
  uintptr_t offsets = chunks.length * width_of(dtype);
  for (const Piece* tensor : tensors) {
    if (tensor->dtype != dtype) throw Declined(tensor->name);
    offsets |= reinterpret_cast<uintptr_t>(tensor->data);
  }
  with_float(dtype, [&](auto value) {
    using T = decltype(value);
    constexpr int kWidth = kVectorBytes / sizeof(T);
    const auto threads = [&](int width) {
      return Stream::threads_for(ceil_div(chunks.length, width * kPacksEach));
    };
    if (offsets % kVectorBytes == 0) return f(Pack<T, kWidth>{}, threads(kWidth));
    f(Pack<T, 1>{}, threads(1));
  });
}

/// `find` leaves a value for each chunk, and these are merged into one for each instance.
template <class S, class Find>
void by_instance(const Stream& stream, const Chunks& chunks, S* result, const Find& find) {
  if (chunks.each == 1) return find(result);
  const Scratch<S> by_chunk(chunks.count, stream);
  find(by_chunk.get());
  stream.for_each(merge_chunks<S>, chunks.instances, chunks, by_chunk.get(), result);
}

Affine affine_of(const InstanceNormBackward& norm) {
  return {Reals(norm.weight), Reals(Piece{}), Reals(norm.mean), Reals(norm.rstd)};
}

}  // namespace

void Kernels::moments(const Piece& input, Moments* moments) {
  const Chunks chunks(input);
  by_instance(stream_, chunks, moments, [&](Moments* found) {
    with_pack(chunks, {&input}, [&]<class T, int Width>(Pack<T, Width>, int threads) {
      stream_.launch(find_moments<T, Width>, chunks.count, threads, 0, chunks, data_of<Pack<T, Width>>(input),
                     found);
    });
  });
}

void Kernels::normalize(const InstanceNorm& norm, const Moments* moments, int parts) {
  const Chunks chunks(norm.input);
  const Affine affine{Reals(norm.weight), Reals(norm.bias), Reals(norm.mean), Reals(norm.rstd)};
  with_pack(chunks, {&norm.input, &norm.out}, [&]<class T, int Width>(Pack<T, Width>, int threads) {
    stream_.launch(normalize_chunks<T, Width>, chunks.count, threads, 0, chunks,
                   data_of<Pack<T, Width>>(norm.input), moments, parts, norm.eps, affine,
                   data_of<Pack<T, Width>>(norm.out));
  });
}

void Kernels::gradient_sums(const InstanceNormBackward& norm, GradientSums* sums) {
  const Chunks chunks(norm.input);
  by_instance(stream_, chunks, sums, [&](GradientSums* found) {
    with_pack(chunks, {&norm.grad, &norm.input}, [&]<class T, int Width>(Pack<T, Width>, int threads) {
      stream_.launch(find_gradient_sums<T, Width>, chunks.count, threads, 0, chunks,
                     data_of<Pack<T, Width>>(norm.grad), data_of<Pack<T, Width>>(norm.input), affine_of(norm),
                     found);
    });
  });
}

void Kernels::gradients(const InstanceNormBackward& norm, const GradientSums* sums, int64_t length) {
  const Chunks chunks(norm.input);
  with_pack(chunks, {&norm.grad, &norm.input, &norm.grad_input},
            [&]<class T, int Width>(Pack<T, Width>, int threads) {
              stream_.launch(input_gradients<T, Width>, chunks.count, threads, 0, chunks,
                             data_of<Pack<T, Width>>(norm.grad), data_of<Pack<T, Width>>(norm.input),
                             affine_of(norm), sums, static_cast<float>(length),
                             data_of<Pack<T, Width>>(norm.grad_input));
            });
  stream_.for_each(parameter_gradients, chunks.channels, chunks, sums, Reals(norm.grad_weight),
                   Reals(norm.grad_bias));
}

}  // namespace spmdcheck::cuda
