// The kernels of emulator_rate.cpp. Each has a thread for every element.
#include <spmdcheck/kernel.h>

constexpr int kThreads = 256;

__device__ int64_t element() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }

__global__ void gather(const float* x, const int64_t* index, float* out) {
  out[element()] = x[index[element()]];
}

__global__ void scatter(const float* x, const int64_t* index, float* out) {
  atomicAdd(&out[index[element()]], x[element()]);
}

__global__ void tile(const float* x, const int64_t* /*index*/, float* out) {
  __shared__ float staged[kThreads];
  staged[threadIdx.x] = x[element()];
  __syncthreads();
  out[element()] = staged[kThreads - 1 - threadIdx.x];
}

__global__ void shuffles(const float* x, const int64_t* /*index*/, float* out) {
  float sum = x[element()];
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(0xffffffff, sum, distance);
  out[element()] = sum;
}

__global__ void tree(const float* x, const int64_t* /*index*/, float* out) {
  __shared__ float sums[kThreads];
  sums[threadIdx.x] = x[element()];
  __syncthreads();
  for (unsigned step = kThreads / 2; step > 0; step /= 2) {
    if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
    __syncthreads();
  }
  out[element()] = sums[0];
}

extern "C" void launch(const spmdcheck::Call& call) {
  const std::string name = call.attr<std::string>("kernel");
  const auto kernel = name == "gather"     ? gather
                      : name == "scatter"  ? scatter
                      : name == "tile"     ? tile
                      : name == "shuffles" ? shuffles
                                           : tree;
  const auto out = call.output(0);
  if (kernel == scatter) cudaMemset(out.data<float>(), 0, out.numel() * sizeof(float));
  kernel<<<out.numel() / kThreads, kThreads>>>(call.input(0).data<float>(), call.input(1).data<int64_t>(),
                                               out.data<float>());
}
