// Real devices, as the harness sees them.
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "spmdcheck/kernels/backend/image.h"
#include "spmdcheck/kernels/backend/platform.h"
#include "spmdcheck/kernels/cuda/launches/launches.h"

namespace spmdcheck::detail {
namespace {

/// The harness's own calls are sound. If a kernel is to blame, `sticky_fault` says so.
void check(cudaError_t error) {
  if (error != cudaSuccess)
    throw FaultError(FaultKind::broken, std::string("CUDA: ") + cudaGetErrorString(error));
}

/// An error that stays with the process for good, if there is one. It does not wait.
Fault sticky_fault() {
  const cudaError_t error = cudaStreamQuery(nullptr);
  const std::string message = std::string("the GPU reports: ") + cudaGetErrorString(error);
  switch (error) {
    case cudaSuccess:
    case cudaErrorNotReady:
      return {};
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
      return {FaultKind::bad_access, message};
    case cudaErrorAssert:
    case cudaErrorLaunchFailure:
    case cudaErrorIllegalInstruction:
    case cudaErrorHardwareStackError:
    case cudaErrorInvalidPc:
      return {FaultKind::crash, message};
    default:
      return {FaultKind::broken, message};
  }
}

std::string text_of(dim3 size) {
  if (size.y == 1 && size.z == 1) return std::to_string(size.x);
  return "(" + std::to_string(size.x) + ", " + std::to_string(size.y) + ", " + std::to_string(size.z) + ")";
}

std::string text_of(const FailedLaunch& launch) {
  return "a launch <<<" + text_of(launch.blocks) + ", " + text_of(launch.threads) +
         (launch.shared_bytes > 0 ? ", " + std::to_string(launch.shared_bytes) : "") +
         ">>> does not run: " + cudaGetErrorString(launch.error);
}

/// Any other error, such as a missing image, says nothing of the kernel.
bool is_refusal(cudaError_t error) {
  return error == cudaErrorInvalidConfiguration || error == cudaErrorInvalidValue ||
         error == cudaErrorLaunchOutOfResources || error == cudaErrorCooperativeLaunchTooLarge ||
         error == cudaErrorInvalidClusterSize;
}

/// Allocations are ordered on the stream, since cudaFree would wait for other ranks' NCCL kernels.
class CudaDevice final : public Device {
 public:
  CudaDevice(int device, void* module, const std::function<void()>& while_waiting)
      : module_(module), while_waiting_(while_waiting) {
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

  /// It polls, since an NCCL kernel waits for ever for a rank that is lost.
  void finish() override {
    using namespace std::chrono_literals;
    const auto began = std::chrono::steady_clock::now();
    cudaError_t state = cudaSuccess;
    while ((state = cudaStreamQuery(stream_)) == cudaErrorNotReady) {
      if (std::chrono::steady_clock::now() - began < 200ms) {
        std::this_thread::yield();
        continue;
      }
      if (while_waiting_) while_waiting_();
      std::this_thread::sleep_for(1ms);
    }
    check(state);
  }

  void* symbol(const char* name) override { return symbol_in(module_, name); }

 private:
  void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    // A copy of pageable memory would wait for the stream itself, and not poll.
    finish();
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, stream_));
    finish();
  }

  void* module_;
  const std::function<void()>& while_waiting_;
  cudaStream_t stream_ = nullptr;
};

class CudaPlatform final : public Platform {
 public:
  explicit CudaPlatform(std::string_view module) {
    const cudaError_t error = cudaGetDeviceCount(&devices_);
    if (error != cudaSuccess || devices_ == 0)
      throw std::runtime_error(std::string("no GPU can be used: ") + cudaGetErrorString(error));
    module_ = open_library(path_of_image(module));
    take_launches_ = symbol_in<TakeLaunches>(module_, "spmdcheck_take_launches");
    if (const cudaError_t image = symbol_in<CheckImage>(module_, "spmdcheck_check_image")();
        image != cudaSuccess) {
      throw std::runtime_error("the kernels were not compiled for " + CudaPlatform::name() +
                               " and its driver: " + cudaGetErrorString(image));
    }
  }

  std::string name() override { return "cuda (" + CudaPlatform::card() + ")"; }
  std::string card() override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, 0));
    return properties.name;
  }
  int devices() override { return devices_; }
  bool keeps_communicators() override { return true; }
  void begin(int /*ranks*/) override {}

  RankReport run(const RankSetup& setup, const std::function<void(Device&)>& body) override {
    RankReport report;
    FailedLaunches launches;
    try {
      CudaDevice device(setup.rank % devices_, module_, setup.while_waiting);
      take_launches_(&launches);  // An exception may have left some from the last case.
      body(device);
    } catch (const FaultError& error) {
      report.fault = error.fault();
    }
    take_launches_(&launches);
    if (launches.empty.error != cudaSuccess) report.empty_launch = text_of(launches.empty);
    // Either of these is the cause of whatever else went wrong.
    if (Fault sticky = sticky_fault()) {
      report.fault = std::move(sticky);
      report.spoiled = true;
    } else if (const cudaError_t error = launches.refused.error; error != cudaSuccess) {
      report.fault = {is_refusal(error) ? FaultKind::refused_launch : FaultKind::broken,
                      text_of(launches.refused)};
    }
    return report;
  }

 private:
  int devices_ = 0;
  void* module_ = nullptr;
  TakeLaunches* take_launches_ = nullptr;
};

}  // namespace

extern "C" Platform* spmdcheck_platform(std::string_view module) { return new CudaPlatform(module); }

}  // namespace spmdcheck::detail
