// spmdcheck-fuzzer: the targets under libFuzzer, built by clang with ASan and UBSan. `spmdcheck fuzz` starts
// it, with the descriptors of its config, its shared state and its report.
#include <sys/mman.h>

#include <cstdio>

#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/core/support/process.h"
#include "spmdcheck/fuzz/session/session.h"
#include "spmdcheck/oracles/registry.h"

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): libFuzzer's and ASan's names
extern "C" {
int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*run)(const uint8_t*, size_t));
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed);

/// A smaller quarantine and no stacks of allocations keep memory flat, and double the speed.
const char* __asan_default_options() {
  return "quarantine_size_mb=32:malloc_context_size=0:detect_leaks=0:detect_stack_use_after_return=0";
}
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

namespace spmdcheck::detail {
namespace {

[[gnu::used, gnu::section("__libfuzzer_extra_counters")]] alignas(64) uint8_t counters[1 << 16];

FuzzSession* session = nullptr;
SharedState* shared = nullptr;
int64_t runs_left = 0;

int run_input(const uint8_t* data, size_t size) {
  if (shared->is_loaded && runs_left-- == 0) session->end();
  return session->run({reinterpret_cast<const char*>(data), size}) ? 0 : -1;
}

size_t mutate_input(uint8_t* data, size_t size, size_t most, unsigned seed) {
  shared->is_loaded = true;
  Rng rng(seed);
  if (session->target().takes_text() && size > 1 && rng.percent(60))
    return LLVMFuzzerMutate(data, size, most);
  char* text = reinterpret_cast<char*>(data);
  shared->abort_on_exception([&] { size = session->target().mutated({text, size}, rng).copy(text, most); });
  return size;
}

void work(char** words) {
  auto config = unpacked_text<SessionConfig>(contents_of(std::atoi(words[1])));
  for (const std::string& plugin : config.plugins) load_plugin(plugin);
  FuzzSession own(config, *shared, std::atoi(words[3]), Features(counters));
  session = &own;
  runs_left = config.runs;
  own.begin();

  std::vector<char*> arguments = {words[0]};
  for (std::string& argument : config.arguments) arguments.push_back(argument.data());
  int count = static_cast<int>(arguments.size());
  char** first = arguments.data();
  if (count > 1) LLVMFuzzerRunDriver(&count, &first, run_input);
  own.end();
}

}  // namespace
}  // namespace spmdcheck::detail

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  return spmdcheck::detail::mutate_input(data, size, most, seed);
}

int main(int argc, char** argv) {
  using namespace spmdcheck::detail;
  if (argc != 4)
    return std::printf("%s\nRun it through `spmdcheck fuzz`.\n", std::string(kFuzzerProtocol).c_str()) < 0;
  void* memory =
      mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED, std::atoi(argv[2]), 0);
  if (memory == MAP_FAILED) return 1;
  shared = static_cast<SharedState*>(memory);
  shared->abort_on_exception([&] { work(argv); });
}
