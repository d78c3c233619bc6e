// Errors, and questions about the device.
#include "spmdcheck/kernels/runtime/api.h"

namespace spmdcheck::emulator {
namespace {

/// By the numbers of cudaDeviceAttr. What the emulator has no opinion on is as on an A100.
const std::map<int, int64_t>& attributes() {
  static const std::map<int, int64_t> kAttributes = {
      {1, kMostThreads},                    // MaxThreadsPerBlock
      {2, kMostThreads},                    // MaxBlockDimX
      {3, kMostThreads},                    // MaxBlockDimY
      {4, 64},                              // MaxBlockDimZ
      {5, INT32_MAX},                       // MaxGridDimX
      {6, 65535},                           // MaxGridDimY
      {7, 65535},                           // MaxGridDimZ
      {8, kUsualSharedBytes},               // MaxSharedMemoryPerBlock
      {9, 65536},                           // TotalConstantMemory
      {10, kLanes},                         // WarpSize
      {12, 65536},                          // MaxRegistersPerBlock
      {13, 1'410'000},                      // ClockRate
      {16, kMultiprocessors},               // MultiProcessorCount
      {18, 0},                              // Integrated
      {19, 1},                              // CanMapHostMemory
      {20, 0},                              // ComputeMode
      {31, 1},                              // ConcurrentKernels
      {36, 1'593'000},                      // MemoryClockRate
      {37, 5120},                           // GlobalMemoryBusWidth
      {38, 40 << 20},                       // L2CacheSize
      {39, kThreadsPerMultiprocessor},      // MaxThreadsPerMultiProcessor
      {41, 1},                              // UnifiedAddressing
      {75, 8},                              // ComputeCapabilityMajor
      {76, 0},                              // ComputeCapabilityMinor
      {81, kSharedBytesPerMultiprocessor},  // MaxSharedMemoryPerMultiprocessor
      {82, 65536},                          // MaxRegistersPerMultiprocessor
      {83, 1},                              // ManagedMemory
      {88, 0},                              // PageableMemoryAccess
      {95, 1},                              // CooperativeLaunch
      {97, kMostSharedBytes},               // MaxSharedMemoryPerBlockOptin
      {106, kBlocksPerMultiprocessor},      // MaxBlocksPerMultiprocessor
      {111, kReservedSharedBytes},          // ReservedSharedMemoryPerBlock
      {115, 1},                             // MemoryPoolsSupported
      {120, 0},                             // ClusterLaunch
  };
  return kAttributes;
}

int asked_error() {
  if (current == nullptr) return kSuccess;
  if (!current->unnoticed_refusal.empty()) fail(FaultKind::too_slow, "it notices that a launch fails");
  return current->last_error;
}

}  // namespace

CudaError refuse(CudaError error, const std::string& reason) {
  hint(reason);
  current->last_error = error;
  return error;
}

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
SPMDCHECK_API int cudaGetLastError() {
  return asked_error() != kSuccess ? std::exchange(current->last_error, kSuccess) : kSuccess;
}
SPMDCHECK_API int cudaPeekAtLastError() { return asked_error(); }

SPMDCHECK_API const char* cudaGetErrorName(CudaError error) {
  switch (error) {
    case kSuccess:
      return "cudaSuccess";
    case kInvalidValue:
      return "cudaErrorInvalidValue";
    case kMemoryAllocation:
      return "cudaErrorMemoryAllocation";
    case kInvalidConfiguration:
      return "cudaErrorInvalidConfiguration";
    case kInvalidSymbol:
      return "cudaErrorInvalidSymbol";
    default:
      return "cudaErrorUnknown";
  }
}

SPMDCHECK_API const char* cudaGetErrorString(CudaError error) { return cudaGetErrorName(error); }

SPMDCHECK_API CudaError cudaGetDevice(int* device) { return *device = this_rank().setup.rank, kSuccess; }

SPMDCHECK_API CudaError cudaGetDeviceCount(int* count) {
  return *count = std::max(this_rank().ranks, current->setup.rank + 1), kSuccess;
}

SPMDCHECK_API CudaError cudaSetDevice(int device) {
  if (current == nullptr || device == current->setup.rank) return kSuccess;
  fail(FaultKind::unsupported,
       std::string(SPMDCHECK_SITE) + ": the emulator cannot switch to another rank's device");
}

SPMDCHECK_API CudaError cudaDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const auto found = attributes().find(attribute);
  if (found == attributes().end()) {
    fail(FaultKind::unsupported, std::string(SPMDCHECK_SITE) +
                                     ": the emulator has no value for the device attribute " +
                                     std::to_string(attribute));
  }
  return *value = static_cast<int>(found->second), kSuccess;
}

SPMDCHECK_API CudaError cudaDeviceSetLimit() { return kSuccess; }
SPMDCHECK_API CudaError cudaDeviceSetCacheConfig() { return kSuccess; }
// NOLINTEND(readability-identifier-naming)

}  // namespace spmdcheck::emulator
