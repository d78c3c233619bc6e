// softmax, log_softmax or logsumexp in float, with a thread for each lane.
#include <spmdcheck/kernel.h>

enum class Form : unsigned char { softmax, log_softmax, logsumexp };
constexpr Form kForm = Form::softmax;

__global__ void each_lane(const float* input, float* out, int64_t lanes, int64_t size, int64_t inner) {
  const int64_t lane = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (lane >= lanes) return;
  const int64_t start = lane / inner * size * inner + lane % inner;
  float top = -INFINITY;
  for (int64_t j = 0; j < size; ++j) top = fmaxf(top, input[start + j * inner]);
  if (kForm == Form::logsumexp && isinf(top)) top = 0;
  float total = 0;
  for (int64_t j = 0; j < size; ++j) total += expf(input[start + j * inner] - top);
  if (kForm == Form::logsumexp) {
    out[lane] = top + logf(total);
    return;
  }
  for (int64_t at = start; at < start + size * inner; at += inner)
    out[at] = kForm == Form::softmax ? expf(input[at] - top) / total : input[at] - top - logf(total);
}

extern "C" void launch(const spmdcheck::Call& call) {
  const auto input = call.input(0);
  const int dim = call.attr<int>("dim");
  int64_t outer = 1;
  int64_t inner = 1;
  for (int d = 0; d < dim; ++d) outer *= input.size(d);
  for (int d = dim + 1; d < input.ndim(); ++d) inner *= input.size(d);
  if (outer * inner == 0) return;
  each_lane<<<(outer * inner + 63) / 64, 64, 0, call.stream()>>>(
      input.data<float>(), call.output(0).data<float>(), outer * inner, input.size(dim), inner);
}
