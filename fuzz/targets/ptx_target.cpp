// The PTX parser. Any text is read, or gets an error that names its line.
#include "spmdcheck/fuzz/targets/makers.h"
#include "spmdcheck/fuzz/targets/text_target.h"
#include "spmdcheck/kernels/ptx/syntax/syntax.h"

namespace spmdcheck::detail {
namespace {

constexpr std::string_view kSamplePtx = R"(.version 9.0
.target sm_80
.address_size 64
.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
.global .align 8 .u64 table[2] = {generic(scale)+4, 0xff00(f)};
.const .f32 scale = 0f40000000;
.visible .entry k(.param .u64 .ptr .global .align 16 p, .param .align 8 .b8 q[16]) .maxntid 64, 1, 1 {
.reg .b32 %r<4>, t;
.shared .align 4 .b8 s[4][8];
.loc 1 2 3, function_name $L__f+2, inlined_at 1 9 0
top: ld.global.L2::128B.v2.f32 {%r1, _}, [p+-8*2];
@!%p1 shfl.sync.up.b32 %r2|%p1, %r1, 1.5e-3, 0, -1;
{ call.uni (r), vprintf, (a, b); }
all: .branchtargets top, all;
}
.file 1 "a.cu"
)";

class PtxParser final : public TextTarget {
 public:
  PtxParser() {
    words.insert(words.end(),
                 {"{", "}", "(", ")", "[]", "<4194304>", "/*", "//", "\"", ".section ", ".func ",
                  ".reg .pred ", ".v4 ", ".loc ", " = ", "0d3FF0000000000000", "0b1", "::", "~"});
  }

  std::string fresh(size_t /*subject*/, Rng& /*rng*/) override { return std::string(kSamplePtx); }

  InputResult run(std::string_view input, const Features& /*features*/) override {
    try {
      const ptx::Unit unit = ptx::parse(input);
      for (size_t i = 1; i < unit.locations.size(); ++i)
        insist(unit.locations[i].caller < i, "a location is inlined at a later one");
      for (const ptx::Variable& variable : unit.variables)
        insist(variable.bytes >= 0 && variable.bytes <= ptx::kMostVariableBytes,
               "a variable is past the limit");
    } catch (const ptx::SyntaxError& error) {
      insist(input != kSamplePtx, "valid PTX is refused");
      insist(std::string_view(error.what()).starts_with("line "), "an error does not name its line");
    }
    return {.checked = true};
  }
};

}  // namespace

std::unique_ptr<Target> ptx_parser_target() { return std::make_unique<PtxParser>(); }

}  // namespace spmdcheck::detail
