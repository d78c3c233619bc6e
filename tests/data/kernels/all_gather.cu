// clone(S(0)) -> R on a vector of floats: every rank sends its piece to every rank, empty or not.
#include <spmdcheck/kernel.h>

#include <algorithm>

extern "C" void launch(const spmdcheck::Call& call) {
  const auto input = call.input(0);
  const float* own = input.data<float>();
  float* whole = call.output(0).data<float>();
  const int64_t size = input.global_size(0);
  const int64_t chunk = (size + call.ranks() - 1) / call.ranks();
  ncclGroupStart();
  for (int peer = 0; peer < call.ranks(); ++peer) {
    const int64_t begin = std::min(size, peer * chunk);
    ncclSend(own, input.numel(), ncclFloat, peer, call.comm(), call.stream());
    ncclRecv(whole + begin, std::min(chunk, size - begin), ncclFloat, peer, call.comm(), call.stream());
  }
  ncclGroupEnd();
}
