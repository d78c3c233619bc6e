// clone of floats, with the fault that the variable FAULT names. A copy does the work, since the mock runs no
// device code. With SHARDED, it is clone(S(0)) -> R for a vector that splits evenly, and rank 1 has the
// fault.
#include <spmdcheck/kernel.h>

#include <csignal>
#include <cstdlib>

__global__ void kernel() {}

extern "C" void launch(const spmdcheck::Call& call) {
  const float* input = call.input(0).data<float>();
  float* output = call.output(0).data<float>();
  const int64_t count = call.input(0).numel();
  const std::string fault = count > 3 && call.rank() == call.ranks() - 1 ? std::getenv("FAULT") : "";
  kernel<<<count, fault == "too_many_threads" ? 2048 : 32, fault == "illegal" ? 0xbad : 0>>>();
  if (fault == "no_blocks") kernel<<<0, 32>>>();
  if (fault == "signal") std::raise(SIGSEGV);
  if (fault == "throws") throw std::runtime_error("planted");
  if (fault == "no_blocks" || fault == "illegal") return;
#ifdef SHARDED
  ncclAllGather(input, output, count, ncclFloat, call.comm(), call.stream());
#else
  cudaMemcpyAsync(output, input, count * sizeof(float), cudaMemcpyDeviceToDevice, call.stream());
#endif
}
