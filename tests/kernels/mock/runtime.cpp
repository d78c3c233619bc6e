// Host memory as a GPU, or as MOCK_GPUS of them. A launch is vetted and runs nothing.
#include <cuda_runtime.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <thread>

#include "mock.h"

namespace {

using Clock = std::chrono::steady_clock;

constexpr int kCacheBytes = 1000;
/// A launch with this much shared memory stands for one that uses an illegal address.
constexpr size_t kIllegal = 0xbad;

struct Configuration {
  dim3 blocks;
  dim3 threads;
  size_t shared_bytes;
};

std::atomic<cudaError_t> sticky = cudaSuccess;
std::atomic<int> threads_timing = 0;
thread_local bool is_timing = false;
thread_local int device = 0;
thread_local Configuration configuration;
thread_local std::deque<std::function<bool()>> queue;

}  // namespace

void mock::enqueue(std::function<bool()> work) { queue.push_back(std::move(work)); }
void mock::drop_work() { queue.clear(); }

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): CUDA's names
extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  const char* gpus = std::getenv("MOCK_GPUS");
  *count = gpus != nullptr ? gpus[0] - '0' : 1;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int chosen) { return device = chosen, sticky.load(); }
cudaError_t cudaGetDevice(int* current) { return *current = device, cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  std::memcpy(properties->name, "mock", sizeof "mock");
  return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
  return *value = kCacheBytes, cudaSuccess;
}
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t*, int) { return sticky; }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return sticky; }

/// Each module really has a runtime of its own, so the platform learns nothing of a launch from this.
cudaError_t cudaGetLastError() { return sticky; }
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorIllegalAddress           ? "illegal address"
         : error == cudaErrorInvalidConfiguration   ? "invalid configuration"
         : error == cudaErrorNoKernelImageForDevice ? "no kernel image"
         : error == cudaErrorIllegalState           ? "a flush fell within a timing"
                                                    : "other error";
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  *stream = cudaStreamLegacy;
  return sticky;
}
cudaError_t cudaStreamDestroy(cudaStream_t) { return sticky; }
cudaError_t cudaStreamQuery(cudaStream_t) {
  while (!queue.empty() && queue.front()()) queue.pop_front();
  return sticky != cudaSuccess || queue.empty() ? sticky.load() : cudaErrorNotReady;
}

cudaError_t cudaMallocAsync(void** data, size_t bytes, cudaStream_t) {
  *data = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  return mock::is("no_memory") ? cudaErrorMemoryAllocation : sticky.load();
}
cudaError_t cudaFreeAsync(void* data, cudaStream_t) { return std::free(data), sticky.load(); }
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t) {
  return std::memcpy(to, from, bytes), sticky.load();
}
cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t) {
  std::memset(data, value, bytes);
  if (value != 0 || bytes < kCacheBytes) return sticky;
  // A flush of the cache. Every other one is slow, so that one rank is ready first.
  static std::atomic<int> flushes = 0;
  std::this_thread::sleep_for(std::chrono::milliseconds(++flushes % 2 * 2));
  return threads_timing > 0 ? cudaErrorIllegalState : sticky.load();
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = reinterpret_cast<cudaEvent_t>(new Clock::time_point);
  return sticky;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete reinterpret_cast<Clock::time_point*>(event);
  return sticky;
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  is_timing = !is_timing;
  threads_timing += is_timing ? 1 : -1;
  *reinterpret_cast<Clock::time_point*>(event) = Clock::now();
  return sticky;
}
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  const auto time = [](cudaEvent_t event) { return *reinterpret_cast<Clock::time_point*>(event); };
  *milliseconds = std::chrono::duration<float, std::milli>(time(stop) - time(start)).count();
  return sticky;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, const void*) {
  return mock::is("no_image") ? cudaErrorNoKernelImageForDevice : cudaSuccess;
}
cudaError_t cudaLaunchKernel(const void*, dim3 blocks, dim3 threads, void**, size_t shared_bytes,
                             cudaStream_t) {
  if (mock::is("no_image_at_launch")) return cudaErrorNoKernelImageForDevice;
  if (blocks.x == 0 || threads.x > 1024) return cudaErrorInvalidConfiguration;
  return shared_bytes == kIllegal ? sticky.exchange(cudaErrorIllegalAddress) : sticky.load();
}

// What nvcc's own code calls.
void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterFunction() {}
char __cudaInitModule(void**) { return 1; }
cudaError_t __cudaGetKernel(void**, const void*) { return cudaSuccess; }
unsigned __cudaPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared_bytes, cudaStream_t) {
  configuration = {blocks, threads, shared_bytes};
  return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* blocks, dim3* threads, size_t* shared_bytes, void*) {
  *blocks = configuration.blocks;
  *threads = configuration.threads;
  *shared_bytes = configuration.shared_bytes;
  return cudaSuccess;
}
cudaError_t __cudaLaunchKernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, blocks, threads, arguments, shared_bytes, stream);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-*)
