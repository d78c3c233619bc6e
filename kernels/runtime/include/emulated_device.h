// Comes before each file that is compiled for the emulator. It defines the calls whose results depend on the
// version of CUDA's headers.
#pragma once

#include <cuda_runtime.h>

#undef cudaGetDeviceProperties
#define cudaGetDeviceProperties spmdcheck_device_properties
#define cudaRuntimeGetVersion spmdcheck_cuda_version
#define cudaDriverGetVersion spmdcheck_cuda_version

inline cudaError_t spmdcheck_cuda_version(int* version) { return *version = CUDART_VERSION, cudaSuccess; }

inline cudaError_t spmdcheck_device_properties(cudaDeviceProp* properties, int device) {
  const auto of = [&](cudaDeviceAttr attribute) {
    int value = 0;
    return cudaDeviceGetAttribute(&value, attribute, device), value;
  };
  cudaDeviceProp& p = *properties = {"spmdcheck's emulator"};
  cudaMemGetInfo(&p.totalGlobalMem, &p.totalGlobalMem);
  for (int axis = 0; axis < 3; ++axis) {
    p.maxThreadsDim[axis] = of(static_cast<cudaDeviceAttr>(cudaDevAttrMaxBlockDimX + axis));
    p.maxGridSize[axis] = of(static_cast<cudaDeviceAttr>(cudaDevAttrMaxGridDimX + axis));
  }
  p.major = of(cudaDevAttrComputeCapabilityMajor);
  p.minor = of(cudaDevAttrComputeCapabilityMinor);
  p.warpSize = of(cudaDevAttrWarpSize);
  p.multiProcessorCount = of(cudaDevAttrMultiProcessorCount);
  p.maxThreadsPerBlock = of(cudaDevAttrMaxThreadsPerBlock);
  p.maxThreadsPerMultiProcessor = of(cudaDevAttrMaxThreadsPerMultiProcessor);
  p.maxBlocksPerMultiProcessor = of(cudaDevAttrMaxBlocksPerMultiprocessor);
  p.regsPerBlock = of(cudaDevAttrMaxRegistersPerBlock);
  p.regsPerMultiprocessor = of(cudaDevAttrMaxRegistersPerMultiprocessor);
  p.sharedMemPerBlock = of(cudaDevAttrMaxSharedMemoryPerBlock);
  p.sharedMemPerBlockOptin = of(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  p.sharedMemPerMultiprocessor = of(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  p.reservedSharedMemPerBlock = of(cudaDevAttrReservedSharedMemoryPerBlock);
  p.totalConstMem = of(cudaDevAttrTotalConstantMemory);
  p.l2CacheSize = of(cudaDevAttrL2CacheSize);
  p.memoryBusWidth = of(cudaDevAttrGlobalMemoryBusWidth);
  p.canMapHostMemory = p.concurrentKernels = p.unifiedAddressing = p.managedMemory = p.cooperativeLaunch = 1;
  return cudaSuccess;
}
