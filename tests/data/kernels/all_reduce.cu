// Adds up the ranks' terms in place, in bfloat16 or int64.
#include <cuda_bf16.h>
#include <spmdcheck/kernel.h>

template <class T>
__global__ void copy(const T* in, T* out, int64_t n) {
  for (int64_t i = threadIdx.x; i < n; i += blockDim.x) out[i] = in[i];
}

template <class T>
void add_up(const spmdcheck::Call& call, ncclDataType_t type) {
  T* out = call.output(0).data<T>();
  const int64_t n = call.input(0).numel();
  copy<T><<<1, 8, 0, call.stream()>>>(call.input(0).data<T>(), out, n);
  ncclAllReduce(out, out, n, type, ncclSum, call.comm(), call.stream());
}

extern "C" void launch(const spmdcheck::Call& call) {
  if (call.input(0).dtype() == spmdcheck::DType::int64) return add_up<int64_t>(call, ncclInt64);
  add_up<__nv_bfloat16>(call, ncclBfloat16);
}
