// Linked into every module for a GPU, with --wrap for each function below; cuda.cmake lists them.
#include "launches.h"

namespace {

thread_local spmdcheck::detail::FailedLaunches failed;

cudaError_t noted(cudaError_t error, dim3 blocks, dim3 threads, size_t shared_bytes) {
  auto& first = blocks.x == 0 || blocks.y == 0 || blocks.z == 0 ? failed.empty : failed.refused;
  if (first.error == cudaSuccess) first = {error, blocks, threads, shared_bytes};
  return error;
}

/// It is compiled for the same devices as the module's own kernels.
__global__ void probe() {}

}  // namespace

// They are weak because not every version of the runtime has them all.
#define SPMDCHECK_WRAP(name)                                                                            \
  extern "C" __attribute__((weak)) cudaError_t __real_##name(const void*, dim3, dim3, void**, size_t,   \
                                                             cudaStream_t);                             \
  extern "C" cudaError_t __wrap_##name(const void* kernel, dim3 blocks, dim3 threads, void** arguments, \
                                       size_t shared, cudaStream_t stream) {                            \
    return noted(__real_##name(kernel, blocks, threads, arguments, shared, stream), blocks, threads,    \
                 shared);                                                                               \
  }
#define SPMDCHECK_WRAP_EXTENDED(name)                                                                        \
  extern "C"                                                                                                 \
      __attribute__((weak)) cudaError_t __real_##name(const cudaLaunchConfig_t*, const void*, void**);       \
  extern "C" cudaError_t __wrap_##name(const cudaLaunchConfig_t* how, const void* kernel,                    \
                                       void** arguments) {                                                   \
    return noted(__real_##name(how, kernel, arguments), how->gridDim, how->blockDim, how->dynamicSmemBytes); \
  }
SPMDCHECK_WRAP(__cudaLaunchKernel)
SPMDCHECK_WRAP(__cudaLaunchKernel_ptsz)
SPMDCHECK_WRAP(cudaLaunchKernel)
SPMDCHECK_WRAP(cudaLaunchKernel_ptsz)
SPMDCHECK_WRAP(cudaLaunchCooperativeKernel)
SPMDCHECK_WRAP(cudaLaunchCooperativeKernel_ptsz)
SPMDCHECK_WRAP_EXTENDED(cudaLaunchKernelExC)
SPMDCHECK_WRAP_EXTENDED(cudaLaunchKernelExC_ptsz)

extern "C" void spmdcheck_take_launches(spmdcheck::detail::FailedLaunches* launches) {
  *launches = failed;
  failed = {};
  // The next case must not find this one's error.
  cudaGetLastError();
}

extern "C" cudaError_t spmdcheck_check_image() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, probe);
}
