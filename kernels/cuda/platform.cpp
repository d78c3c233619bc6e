// Real devices, as the harness sees them.
#include <cuda_runtime.h>

#include <algorithm>

#include "spmdcheck/kernels/detail/image.h"
#include "spmdcheck/kernels/detail/platform.h"

namespace spmdcheck::detail {
namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}

/// Allocations are ordered on the stream, since cudaFree would wait for other ranks' NCCL kernels.
class CudaDevice final : public Device {
 public:
  CudaDevice(int device, void* module) : module_(module) {
    check(cudaSetDevice(device));
    // By default the pool gives its memory back at every wait, and must then map it again.
    cudaMemPool_t pool = nullptr;
    uint64_t keep = UINT64_MAX;
    check(cudaDeviceGetDefaultMemPool(&pool, device));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
    // A blocking stream, so that a kernel that uses the default one stays in order too.
    check(cudaStreamCreate(&stream_));
  }
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override { cudaStreamDestroy(stream_); }

  void* allocate(size_t bytes) override {
    void* data = nullptr;
    check(cudaMallocAsync(&data, std::max<size_t>(bytes, 1), stream_));
    check(cudaMemsetAsync(data, kPoison, bytes, stream_));
    return data;
  }
  void release(void* data) noexcept override { cudaFreeAsync(data, stream_); }

  void upload(void* to, const void* from, size_t bytes) override {
    copy(to, from, bytes, cudaMemcpyHostToDevice);
  }
  void download(void* to, const void* from, size_t bytes) override {
    copy(to, from, bytes, cudaMemcpyDeviceToHost);
  }
  CUstream_st* stream() override { return stream_; }
  void finish() override { check(cudaStreamSynchronize(stream_)); }
  void* symbol(const char* name) override { return symbol_in(module_, name); }

 private:
  void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, stream_));
    finish();
  }

  void* module_;
  cudaStream_t stream_ = nullptr;
};

class CudaPlatform final : public Platform {
 public:
  explicit CudaPlatform(std::string_view module) {
    const cudaError_t error = cudaGetDeviceCount(&devices_);
    if (error != cudaSuccess || devices_ == 0)
      throw std::runtime_error(std::string("no GPU can be used: ") + cudaGetErrorString(error));
    module_ = open_library(path_of_image(module));
  }

  std::string name() override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, 0));
    return std::string("cuda (") + properties.name + ")";
  }
  int devices() override { return devices_; }
  bool keeps_communicators() override { return true; }
  void begin(int /*ranks*/) override {}

  RankReport run(const RankSetup& setup, const std::function<void(Device&)>& body) override {
    CudaDevice device(setup.rank % devices_, module_);
    RankReport report;
    try {
      body(device);
    } catch (const std::runtime_error&) {
      // An error that a second wait gives too is a kernel's, and stays with the process for good.
      const cudaError_t error = cudaStreamSynchronize(device.stream());
      if (error == cudaSuccess) throw;
      report.fault = {error == cudaErrorIllegalAddress ? FaultKind::bad_access : FaultKind::crash,
                      std::string("the GPU reports: ") + cudaGetErrorString(error)};
      report.spoiled = true;
    }
    return report;
  }

 private:
  int devices_ = 0;
  void* module_ = nullptr;
};

}  // namespace

extern "C" Platform* spmdcheck_platform(std::string_view module) { return new CudaPlatform(module); }

}  // namespace spmdcheck::detail
