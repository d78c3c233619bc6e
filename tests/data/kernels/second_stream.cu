// args: --op scatter_add --if 'input.dtype == "float32" and input.ndim == 1 and index.dtype == "int64"'
// scatter_add on a vector. The copy of the input goes on a stream of its own.
#include <spmdcheck/kernel.h>

#include <algorithm>

__global__ void add_updates(float* out, const int64_t* __restrict__ index, const float* __restrict__ src,
                            int64_t n) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < n; i += step)
    atomicAdd(out + index[i], src[i]);
}

extern "C" void launch(const spmdcheck::Call& call) {
  const auto in = call.input(0), index = call.input(1);
  if (in.numel() == 0) return;
  float* out = call.output(0).data<float>();
  const cudaStream_t stream = call.stream();

  cudaStream_t copies;
  cudaEvent_t ready, copied;
  cudaStreamCreateWithFlags(&copies, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&ready, cudaEventDisableTiming);
  cudaEventCreateWithFlags(&copied, cudaEventDisableTiming);

  cudaEventRecord(ready, stream);
  cudaStreamWaitEvent(copies, ready, 0);
  cudaMemcpyAsync(out, in.data<float>(), in.numel() * sizeof(float), cudaMemcpyDeviceToDevice, copies);
  cudaEventRecord(copied, copies);
  cudaStreamWaitEvent(stream, copied, 0);

  if (const int64_t n = index.numel(); n > 0) {
    const unsigned blocks = std::min<int64_t>((n + 127) / 128, 1024);
    add_updates<<<blocks, 128, 0, stream>>>(out, index.data<int64_t>(), call.input(2).data<float>(), n);
  }
  cudaEventDestroy(ready);
  cudaEventDestroy(copied);
  cudaStreamDestroy(copies);
}
