// Ops that are the identity, except on vectors of 77 elements or more.

#include <csignal>
#include <cstring>
#include <list>

#include "spmdcheck/oracles/registry.h"

namespace {

using namespace spmdcheck;

Op fragile(const char* name, void (*fault)()) {
  return {.name = name,
          .inputs = {{"input"}},
          .run =
              [fault](const OpCall& call) {
                if (call.input(0).numel() >= 77) fault();
                return Outputs{call.input(0)};
              },
          .draw = [](Choices& choices) { return Sketch{{TensorType{{choices.size(1)}}}}; }};
}

volatile size_t past_the_end = 9;

const OpRegistration kCrashes(fragile("crashes", [] { std::raise(SIGSEGV); }));
const OpRegistration kThrows(fragile("throws", [] { throw std::logic_error("too long"); }));
const OpRegistration kHangs(fragile("hangs", [] {
  while (past_the_end != 0) {
  }
}));
const OpRegistration kHoards(fragile("hoards", [] {
  for (std::list<std::string> hoard; past_the_end != 0;) hoard.emplace_back(1 << 20, 'x');
}));
// Harmless without a sanitizer, since the allocator rounds sizes up.
const OpRegistration kOverruns(fragile("overruns", [] {
  std::vector<char> bytes(8);
  void* (*volatile fill)(void*, int, size_t) = std::memset;
  fill(bytes.data(), 1, past_the_end);
}));

}  // namespace
