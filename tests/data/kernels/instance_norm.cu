// instance_norm in two passes, a block to an instance.
#include <spmdcheck/kernel.h>

__device__ float block_sum(float value) {
  extern __shared__ float sums[];
  sums[threadIdx.x] = value;
  __syncthreads();
  for (unsigned step = blockDim.x / 2; step > 0; step /= 2) {
    if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
    __syncthreads();
  }
  const float total = sums[0];
  __syncthreads();
  return total;
}

template <class T>
__global__ void normalize(const T* x, const T* weight, const T* bias, int64_t channels, int64_t n, float eps,
                          T* out, T* means, T* rstds) {
  x += blockIdx.x * n;
  float sum = 0;
  for (int64_t i = threadIdx.x; i < n; i += blockDim.x) sum += float(x[i]);
  const float mean = block_sum(sum) / n;
  float squares = 0;
  for (int64_t i = threadIdx.x; i < n; i += blockDim.x)
    squares += (float(x[i]) - mean) * (float(x[i]) - mean);
  const float variance = block_sum(squares) / n;
  const float rstd = rsqrtf(variance + eps);
  const float w = weight ? float(weight[blockIdx.x % channels]) : 1;
  const float b = bias ? float(bias[blockIdx.x % channels]) : 0;
  for (int64_t i = threadIdx.x; i < n; i += blockDim.x)
    out[blockIdx.x * n + i] = (float(x[i]) - mean) * rstd * w + b;
  if (threadIdx.x == 0) {
    means[blockIdx.x] = mean;
    rstds[blockIdx.x] = rstd;
  }
}

template <class T>
void run(const spmdcheck::Call& call) {
  const auto x = call.input(0);
  const int64_t instances = x.size(0) * x.size(1);
  if (instances == 0) return;
  normalize<<<instances, 32, 32 * sizeof(float), call.stream()>>>(
      x.data<const T>(), call.input(1).data<const T>(), call.input(2).data<const T>(), x.size(1),
      x.numel() / instances, call.attr<float>("eps"), call.output(0).data<T>(), call.output(1).data<T>(),
      call.output(2).data<T>());
}

extern "C" void launch(const spmdcheck::Call& call) {
  switch (call.input(0).dtype()) {
    case spmdcheck::DType::float16:
      return run<__half>(call);
    case spmdcheck::DType::bfloat16:
      return run<__nv_bfloat16>(call);
    default:
      return run<float>(call);
  }
}
