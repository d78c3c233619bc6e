// The host side of the CUDA runtime. These have C++ linkage, so they never clash with a real runtime.
#pragma once

#include "emulator.h"

#define CUDART_VERSION 12000

enum cudaError {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInvalidDevice = 101,
  cudaErrorNotReady = 600,
  cudaErrorIllegalAddress = 700,
  cudaErrorLaunchFailure = 719,
  cudaErrorNotSupported = 801,
  cudaErrorUnknown = 999,
};
using cudaError_t = cudaError;

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};

enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize = 8,
  cudaFuncAttributePreferredSharedMemoryCarveout = 9,
};

enum cudaFuncCache {
  cudaFuncCachePreferNone,
  cudaFuncCachePreferShared,
  cudaFuncCachePreferL1,
  cudaFuncCachePreferEqual
};

enum cudaDeviceAttr {
  cudaDevAttrMaxThreadsPerBlock = 1,
  cudaDevAttrMaxBlockDimX = 2,
  cudaDevAttrMaxGridDimX = 5,
  cudaDevAttrMaxGridDimY = 6,
  cudaDevAttrMaxGridDimZ = 7,
  cudaDevAttrMaxSharedMemoryPerBlock = 8,
  cudaDevAttrWarpSize = 10,
  cudaDevAttrMultiProcessorCount = 16,
  cudaDevAttrMaxThreadsPerMultiProcessor = 39,
  cudaDevAttrComputeCapabilityMajor = 75,
  cudaDevAttrComputeCapabilityMinor = 76,
  cudaDevAttrMaxSharedMemoryPerBlockOptin = 97,
};

/// Few multiprocessors, so that a grid sized by them has to loop even on a small tensor.
struct cudaDeviceProp {
  char name[256] = "spmdcheck emulator";
  size_t totalGlobalMem = size_t{16} << 30;
  size_t sharedMemPerBlock = spmdcheck::emulator::kUsualSharedBytes;
  size_t sharedMemPerBlockOptin = spmdcheck::emulator::kMostSharedBytes;
  size_t sharedMemPerMultiprocessor = spmdcheck::emulator::kMostSharedBytes;
  int regsPerBlock = 65536;
  int l2CacheSize = 40 << 20;
  int maxBlocksPerMultiProcessor = 32;
  int warpSize = 32;
  int maxThreadsPerBlock = 1024;
  int maxThreadsDim[3] = {1024, 1024, 64};
  int maxGridSize[3] = {2147483647, 65535, 65535};
  int multiProcessorCount = 2;
  int maxThreadsPerMultiProcessor = 2048;
  int major = 8;
  int minor = 0;
};

using cudaEvent_t = struct CUevent_st*;

#define cudaStreamDefault 0
#define cudaStreamNonBlocking 1
#define cudaStreamLegacy (cudaStream_t{})
#define cudaStreamPerThread (cudaStream_t{})
#define cudaEventDefault 0
#define cudaEventDisableTiming 2
#define cudaHostAllocDefault 0
#define cudaMemAttachGlobal 1

namespace spmdcheck::emulator {
cudaError_t allocate(void** data, size_t bytes, bool host_may_use);
cudaError_t allow_shared_bytes(int bytes);
}  // namespace spmdcheck::emulator

cudaError_t cudaFree(void* data);
cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                         size_t height, cudaMemcpyKind kind);
cudaError_t cudaMemset(void* data, int value, size_t bytes);
cudaError_t cudaGetLastError();
cudaError_t cudaPeekAtLastError();
const char* cudaGetErrorName(cudaError_t error);
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);

template <class T>
SPMDCHECK_INLINE cudaError_t cudaMalloc(T** data, size_t bytes) {
  return spmdcheck::emulator::allocate((void**)data, bytes, false);
}
template <class T>
SPMDCHECK_INLINE cudaError_t cudaMallocAsync(T** data, size_t bytes, cudaStream_t) {
  return cudaMalloc(data, bytes);
}
template <class T>
SPMDCHECK_INLINE cudaError_t cudaMallocManaged(T** data, size_t bytes, unsigned = 0) {
  return spmdcheck::emulator::allocate((void**)data, bytes, true);
}
template <class T>
SPMDCHECK_INLINE cudaError_t cudaMallocHost(T** data, size_t bytes, unsigned = 0) {
  return cudaMallocManaged(data, bytes);
}
template <class T>
SPMDCHECK_INLINE cudaError_t cudaHostAlloc(T** data, size_t bytes, unsigned) {
  return cudaMallocManaged(data, bytes);
}
SPMDCHECK_INLINE cudaError_t cudaFreeAsync(void* data, cudaStream_t) { return cudaFree(data); }
SPMDCHECK_INLINE cudaError_t cudaFreeHost(void* data) { return cudaFree(data); }

SPMDCHECK_INLINE cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpy2D(to, bytes, from, bytes, bytes, 1, kind);
}
SPMDCHECK_INLINE cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                                             cudaStream_t = nullptr) {
  return cudaMemcpy(to, from, bytes, kind);
}
SPMDCHECK_INLINE cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                                               size_t width, size_t height, cudaMemcpyKind kind,
                                               cudaStream_t = nullptr) {
  return cudaMemcpy2D(to, to_pitch, from, from_pitch, width, height, kind);
}
SPMDCHECK_INLINE cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t = nullptr) {
  return cudaMemset(data, value, bytes);
}

template <class T>
SPMDCHECK_INLINE cudaError_t cudaMallocPitch(T** data, size_t* pitch, size_t width, size_t height) {
  *pitch = (width + 511) / 512 * 512;
  return cudaMalloc(data, *pitch * height);
}
SPMDCHECK_INLINE cudaError_t cudaMemset2DAsync(void* data, size_t pitch, int value, size_t width,
                                               size_t height, cudaStream_t = nullptr) {
  for (size_t row = 0; row < height; ++row) cudaMemset((char*)data + row * pitch, value, width);
  return cudaSuccess;
}
SPMDCHECK_INLINE cudaError_t cudaMemset2D(void* data, size_t pitch, int value, size_t width, size_t height) {
  return cudaMemset2DAsync(data, pitch, value, width, height);
}

template <class T>
SPMDCHECK_INLINE cudaError_t cudaGetSymbolAddress(void** address, const T& symbol) {
  *address = (void*)&symbol;
  return cudaSuccess;
}
template <class T>
SPMDCHECK_INLINE cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* from, size_t bytes,
                                                size_t offset = 0,
                                                cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  return cudaMemcpy((char*)&symbol + offset, from, bytes, kind);
}
template <class T>
SPMDCHECK_INLINE cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                                  cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  return cudaMemcpy(to, (const char*)&symbol + offset, bytes, kind);
}
template <class T>
SPMDCHECK_INLINE cudaError_t cudaMemcpyToSymbolAsync(const T& symbol, const void* from, size_t bytes,
                                                     size_t offset, cudaMemcpyKind kind,
                                                     cudaStream_t = nullptr) {
  return cudaMemcpyToSymbol(symbol, from, bytes, offset, kind);
}
template <class T>
SPMDCHECK_INLINE cudaError_t cudaMemcpyFromSymbolAsync(void* to, const T& symbol, size_t bytes, size_t offset,
                                                       cudaMemcpyKind kind, cudaStream_t = nullptr) {
  return cudaMemcpyFromSymbol(to, symbol, bytes, offset, kind);
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel*, cudaFuncAttribute attribute, int value) {
  return attribute == cudaFuncAttributeMaxDynamicSharedMemorySize
             ? spmdcheck::emulator::allow_shared_bytes(value)
             : cudaSuccess;
}
template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int threads, size_t) {
  *blocks = cudaDeviceProp().maxThreadsPerMultiProcessor / (threads < 64 ? 64 : threads);
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Kernel, size_t = 0, int limit = 0) {
  *blocks = 2 * cudaDeviceProp().multiProcessorCount;
  *threads = limit > 0 && limit < 1024 ? limit : 1024;
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaFuncSetCacheConfig(Kernel*, cudaFuncCache) {
  return cudaSuccess;
}
inline cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return *free = *total = cudaDeviceProp().totalGlobalMem, cudaSuccess;
}
inline cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) {
  return *milliseconds = 0, cudaSuccess;
}
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  return cudaSuccess;
}

// All work is done by the time its call returns, so there is never anything to wait for.
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamQuery(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return *stream = nullptr, cudaSuccess; }
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return cudaStreamCreate(stream);
}
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned = 0) { return cudaSuccess; }
inline cudaError_t cudaEventCreate(cudaEvent_t* event) { return *event = nullptr, cudaSuccess; }
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }
inline cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t = nullptr) { return cudaSuccess; }
inline cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
