#include <cuda_runtime.h>

#include "spmdcheck/bench/stopwatch/stopwatch.h"
#include "spmdcheck/kernels/backend/platform.h"

namespace spmdcheck::detail {
namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess)
    throw FaultError(FaultKind::broken, std::string("CUDA: ") + cudaGetErrorString(error));
}

class GpuClock final : public StreamClock {
 public:
  explicit GpuClock(cudaStream_t stream) : stream_(stream) {
    int device = 0;
    int cache = 0;
    check(cudaGetDevice(&device));
    check(cudaDeviceGetAttribute(&cache, cudaDevAttrL2CacheSize, device));
    generator_bytes_ = size_t{8} * cache;
    check(cudaMallocAsync(&generator_, generator_bytes_, stream_));
    check(cudaEventCreate(&started_));
    check(cudaEventCreate(&stopped_));
  }
  GpuClock(const GpuClock&) = delete;
  GpuClock& operator=(const GpuClock&) = delete;
  ~GpuClock() override {
    cudaEventDestroy(started_);
    cudaEventDestroy(stopped_);
    cudaFreeAsync(generator_, stream_);
  }

  /// It fills the cache several times over, so that the host has queued the kernel before the GPU is done.
  void empty_cache() override { check(cudaMemsetAsync(generator_, 0, generator_bytes_, stream_)); }
  void start() override { check(cudaEventRecord(started_, stream_)); }
  void stop() override { check(cudaEventRecord(stopped_, stream_)); }

  double seconds() override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, started_, stopped_));
    return milliseconds / 1e3;
  }

  void copy(void* to, const void* from, int64_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_));
  }

 private:
  cudaStream_t stream_;
  void* generator_ = nullptr;
  size_t generator_bytes_ = 0;
  cudaEvent_t started_ = nullptr;
  cudaEvent_t stopped_ = nullptr;
};

}  // namespace

extern "C" StreamClock* spmdcheck_gpu_clock(CUstream_st* stream) { return new GpuClock(stream); }

}  // namespace spmdcheck::detail
