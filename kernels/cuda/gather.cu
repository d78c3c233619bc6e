// Kernels that only copy bits.
#include "kernels.cuh"
#include "picks.cuh"

namespace spmdcheck::cuda {
namespace {

template <class Word>
__global__ void gather_words(const Word* input, PickMap picks, Word elsewhere, Word* out) {
  for (int64_t i = grid_thread(); i < picks.count; i += grid_threads()) {
    const int64_t from = picks[i].aimed;
    out[i] = from >= 0 ? input[from] : elsewhere;
  }
}

template <class Word>
__global__ void place_words(PickMap picks, const Word* src, Word* out) {
  for (int64_t i = grid_thread(); i < picks.count; i += grid_threads()) {
    const Pick pick = picks[i];
    if (pick.aimed >= 0) out[pick.aimed] = src[pick.beside];
  }
}

__device__ uint64_t load_word(const void* at, int width) {
  if (width == 8) return *static_cast<const uint64_t*>(at);
  return width == 4 ? *static_cast<const uint32_t*>(at) : *static_cast<const uint16_t*>(at);
}

__device__ void store_word(void* at, int width, uint64_t word) {
  if (width == 8) {
    *static_cast<uint64_t*>(at) = word;
  } else if (width == 4) {
    *static_cast<uint32_t*>(at) = static_cast<uint32_t>(word);
  } else {
    *static_cast<uint16_t*>(at) = static_cast<uint16_t>(word);
  }
}

/// Each run has a team of `team` threads.
__global__ void copy_each_run(RunCopy copy, int64_t team) {
  for (int64_t thread = grid_thread(); thread < copy.run_count * team; thread += grid_threads()) {
    const Run run = copy.runs[thread / team];
    for (int64_t i = thread % team; i < run.count; i += team) {
      const char* from =
          static_cast<const char*>(copy.from) + run.from + i * run.from_stride * copy.from_width;
      char* to = static_cast<char*>(copy.to) + run.to + i * run.to_stride * copy.to_width;
      store_word(to, copy.to_width, load_word(from, copy.from_width) + run.add);
    }
  }
}

}  // namespace

void Kernels::gather(const Piece& input, const Picks& picks, const Piece& out) {
  const PickMap map(picks, input.shape, out.shape);
  with_word(input.dtype, [&](auto word) {
    using Word = decltype(word);
    const Word negative_zero = is_floating(input.dtype) ? Word{1} << (8 * sizeof(Word) - 1) : 0;
    stream_.for_each(gather_words<Word>, map.count, data_of<Word>(input), map, negative_zero,
                     data_of<Word>(out));
  });
}

void Kernels::place(const Picks& picks, const Piece& src, const Piece& out) {
  const PickMap map(picks, out.shape, src.shape);
  with_word(out.dtype, [&](auto word) {
    using Word = decltype(word);
    check(cudaMemsetAsync(out.data, 0, numel(out.shape) * sizeof(Word), stream_));
    stream_.for_each(place_words<Word>, map.count, map, data_of<Word>(src), data_of<Word>(out));
  });
}

void Kernels::copy_runs(const RunCopy& copy) {
  constexpr int64_t kElementsEach = 8;
  const int64_t team = ceil_div(copy.longest, kElementsEach);
  stream_.for_each(copy_each_run, copy.run_count * team, copy, team);
}

extern "C" KernelSet* spmdcheck_kernels(cudaStream_t stream) { return new Kernels(stream); }

}  // namespace spmdcheck::cuda
