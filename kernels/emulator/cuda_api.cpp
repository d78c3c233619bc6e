// Allocation, copies and queries. A call that is undefined on a GPU is a finding; one that CUDA refuses with
// an error code gets that code.
#include <cstring>

#include "rank.h"
#include "spmdcheck/kernels/backend/memory_limit.h"

namespace spmdcheck::emulator {
namespace {

constexpr size_t kBytesPerStep = 32;

cudaError_t refuse(cudaError_t error, const std::string& reason) {
  hint(reason);
  return current->last_error = error;
}

Rank& host_rank(const void* caller, const char* name, std::string& call) {
  Rank& rank = this_rank();
  call = std::string("the ") + name + " at " +
         place_text(rank.module.place_of(static_cast<const char*>(caller) - 1));
  if (rank.thread != nullptr)
    fail(FaultKind::unsupported, "the emulator cannot run " + call + " in device code");
  return rank;
}

Range any_range(const void* data, size_t bytes, bool on_device, bool writes, const std::string& call) {
  const auto at = reinterpret_cast<uintptr_t>(data);
  return on_device || current->memory.in_arena(at) ? device_range(data, bytes, writes, call)
                                                   : Range{nullptr, at};
}

}  // namespace

Range device_range(const void* data, size_t bytes, bool writes, const std::string& call) {
  const auto at = reinterpret_cast<uintptr_t>(data);
  if (followed != nullptr) followed->loops->note_address(LoopLog::kHost, LoopLog::kRuntime, at);
  Region* region = current->memory.find(at, bytes);
  const std::string deed = writes ? " writes " : " reads ";
  if (region == nullptr && !writes && current->module.is_constant(at)) return {nullptr, at};
  if (region == nullptr) fail(FaultKind::bad_access, call + deed + trespass_text(at, bytes));
  if (writes && region->read_only)
    fail(FaultKind::bad_access, call + deed + address_text(*region, at) + ", which is an input");
  fuel -= static_cast<int64_t>(bytes / kBytesPerStep);
  return {region, at};
}

/// The host's allocator, which the linker sends here. In device code it would be CUDA's heap.
static void require_host(const void* caller) {
  std::string call;
  if (current != nullptr && current->thread != nullptr) host_rank(caller, "allocation", call);
}

extern "C" void* __wrap_malloc(size_t bytes) {
  require_host(__builtin_return_address(0));
  void* data = std::malloc(bytes);
  if (data == nullptr && current != nullptr && detail::has_memory_limit()) fail_for_memory();
  return data;
}

extern "C" void* __wrap__Znwm(size_t bytes) {
  require_host(__builtin_return_address(0));
  return ::operator new(bytes);
}

extern "C" void* __wrap__Znam(size_t bytes) {
  require_host(__builtin_return_address(0));
  return ::operator new[](bytes);
}

cudaError_t allocate(void** data, size_t bytes, bool host_may_use) {
  std::string call;
  Rank& rank = host_rank(__builtin_return_address(0), "allocation", call);
  *data = nullptr;
  if (bytes == 0) return cudaSuccess;
  Region* region = rank.memory.allocate(bytes);
  if (region == nullptr && bytes < cudaDeviceProp().totalGlobalMem) {
    if (detail::has_memory_limit()) fail_for_memory();
    fail(FaultKind::unsupported, "the emulator has no address space left for " + call);
  }
  if (region == nullptr)
    return refuse(cudaErrorMemoryAllocation, call + " asks for more than the device has");
  region->allocated_at = SPMDCHECK_CALLER(rank);
  // The host's writes are not followed.
  region->all_written = host_may_use;
  region->space = host_may_use ? Space::managed : Space::global;
  *data = Range{region, region->begin}.data();
  fuel -= static_cast<int64_t>(std::min<size_t>(bytes, 1 << 24) / kBytesPerStep);
  return cudaSuccess;
}

cudaError_t allow_shared_bytes(int bytes) {
  Rank& rank = this_rank();
  if (static_cast<size_t>(bytes) > kMostSharedBytes)
    return refuse(cudaErrorInvalidValue, "cudaFuncSetAttribute asks for more shared memory than there is");
  rank.shared_bytes_allowed = std::max<size_t>(rank.shared_bytes_allowed, bytes);
  return cudaSuccess;
}

}  // namespace spmdcheck::emulator

using namespace spmdcheck::emulator;

cudaError_t cudaFree(void* data) {
  if (current == nullptr) return cudaSuccess;
  std::string call;
  Rank& rank = host_rank(__builtin_return_address(0), "cudaFree", call);
  const auto at = reinterpret_cast<uintptr_t>(data);
  if (at == 0) return cudaSuccess;
  Region* region = rank.memory.find(at, 1);
  if (region == nullptr || region->begin != at || !rank.memory.in_arena(at) || !region->name.empty())
    fail(FaultKind::bad_call, call + " frees what this kernel did not allocate, or has freed already");
  rank.memory.release(*region);
  return cudaSuccess;
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                         size_t height, cudaMemcpyKind kind) {
  std::string call;
  host_rank(__builtin_return_address(0), "copy", call);
  if (width == 0 || height == 0) return cudaSuccess;
  if (width > to_pitch || width > from_pitch)
    return refuse(cudaErrorInvalidValue, call + " is wider than its pitch");
  const bool both = kind == cudaMemcpyDeviceToDevice;
  const Range source =
      any_range(from, (height - 1) * from_pitch + width, both || kind == cudaMemcpyDeviceToHost, false, call);
  const Range target =
      any_range(to, (height - 1) * to_pitch + width, both || kind == cudaMemcpyHostToDevice, true, call);
  for (size_t row = 0; row < height; ++row) {
    const Range read = source + row * from_pitch;
    const Range write = target + row * to_pitch;
    if (read.at != write.at && read.at < write.at + width && write.at < read.at + width)
      fail(FaultKind::bad_call, call + " is between ranges that overlap");
    std::memmove(write.data(), read.data(), width);
    inherit_written(write, {&read, 1}, width);
  }
  return cudaSuccess;
}

cudaError_t cudaMemset(void* data, int value, size_t bytes) {
  std::string call;
  host_rank(__builtin_return_address(0), "memset", call);
  if (bytes == 0) return cudaSuccess;
  const Range range = device_range(data, bytes, true, call);
  std::memset(range.data(), value, bytes);
  range.region->mark_written(range.at, bytes);
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return std::exchange(this_rank().last_error, cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return this_rank().last_error; }

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "cudaSuccess";
    case cudaErrorInvalidValue:
      return "cudaErrorInvalidValue";
    case cudaErrorMemoryAllocation:
      return "cudaErrorMemoryAllocation";
    case cudaErrorInvalidConfiguration:
      return "cudaErrorInvalidConfiguration";
    default:
      return "cudaErrorUnknown";
  }
}

const char* cudaGetErrorString(cudaError_t error) { return cudaGetErrorName(error); }

cudaError_t cudaGetDevice(int* device) {
  *device = this_rank().setup.rank;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  Rank& rank = this_rank();
  if (device == rank.setup.rank) return cudaSuccess;
  fail(FaultKind::unsupported,
       place_text(SPMDCHECK_CALLER(rank)) + ": the emulator cannot switch to another rank's device");
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = this_rank().ranks;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  const cudaDeviceProp device;
  const std::map<cudaDeviceAttr, size_t> values = {
      {cudaDevAttrMaxThreadsPerBlock, device.maxThreadsPerBlock},
      {cudaDevAttrMaxBlockDimX, device.maxThreadsDim[0]},
      {cudaDevAttrMaxGridDimX, device.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, device.maxGridSize[1]},
      {cudaDevAttrMaxGridDimZ, device.maxGridSize[2]},
      {cudaDevAttrMaxSharedMemoryPerBlock, device.sharedMemPerBlock},
      {cudaDevAttrWarpSize, device.warpSize},
      {cudaDevAttrMultiProcessorCount, device.multiProcessorCount},
      {cudaDevAttrMaxThreadsPerMultiProcessor, device.maxThreadsPerMultiProcessor},
      {cudaDevAttrComputeCapabilityMajor, device.major},
      {cudaDevAttrComputeCapabilityMinor, device.minor},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, device.sharedMemPerBlockOptin}};
  *value = static_cast<int>(values.at(attribute));
  return cudaSuccess;
}
