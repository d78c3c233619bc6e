// Coverage of the kernel's own code: which basic blocks ran, and how near each comparison came to a tie.
#include <algorithm>
#include <bit>

#include "rank.h"

namespace spmdcheck::emulator {

SPMDCHECK_TLS Rank* traced;

namespace {

Place place_before(const void* code) { return traced->module.place_of(static_cast<const char*>(code) - 1); }

/// The gap is the shorter way round, since a compiler tests `lo <= x && x <= hi` as an unsigned `x - lo`.
template <class T>
void trace_comparison(const void* code, T a, T b) {
  if (traced == nullptr) return;
  const Place place = place_before(code);
  const auto gap =
      static_cast<uint8_t>(1 + std::bit_width(std::min(static_cast<T>(a - b), static_cast<T>(b - a))));
  uint8_t& mark = traced->trace.marks[place];
  if (mark == 0) traced->trace.comparisons.push_back(place);
  if (mark == 0 || gap < mark) mark = gap;
}

}  // namespace

void start_trace(Rank& rank) {
  rank.trace.marks.resize(rank.module.size());
  traced = &rank;
}

void trace_block(const void* code) {
  const Place place = place_before(code);
  uint8_t& mark = traced->trace.marks[place];
  if (mark == 0) traced->trace.blocks.push_back(place);
  mark += mark < UINT8_MAX ? 1 : 0;
}

void end_trace(Rank& rank) {
  traced = nullptr;
  Trace& trace = rank.trace;
  const auto take = [&](Place place) { return uint32_t{std::exchange(trace.marks[place], 0)}; };
  for (const Place place : std::exchange(trace.blocks, {}))
    rank.report.trace.push_back({place, static_cast<uint16_t>(std::bit_width(take(place))), false});
  for (const Place place : std::exchange(trace.comparisons, {}))
    rank.report.trace.push_back({place, static_cast<uint16_t>(take(place) - 1), true});
}

// From -fsanitize-coverage=trace-cmp.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, bugprone-macro-parentheses)
#define SPMDCHECK_COMPARISON(name, Type)                                \
  extern "C" void __wrap___sanitizer_cov_trace_##name(Type a, Type b) { \
    trace_comparison(__builtin_return_address(0), a, b);                \
  }
SPMDCHECK_COMPARISON(cmp1, uint8_t)
SPMDCHECK_COMPARISON(cmp2, uint16_t)
SPMDCHECK_COMPARISON(cmp4, uint32_t)
SPMDCHECK_COMPARISON(cmp8, uint64_t)
SPMDCHECK_COMPARISON(const_cmp1, uint8_t)
SPMDCHECK_COMPARISON(const_cmp2, uint16_t)
SPMDCHECK_COMPARISON(const_cmp4, uint32_t)
SPMDCHECK_COMPARISON(const_cmp8, uint64_t)

// Values come from a seed, so there is no slope to climb in how near two floats are.
extern "C" void __wrap___sanitizer_cov_trace_cmpf(float /*a*/, float /*b*/) {}
extern "C" void __wrap___sanitizer_cov_trace_cmpd(double /*a*/, double /*b*/) {}

/// `cases` has their number and their width, and then the cases.
extern "C" void __wrap___sanitizer_cov_trace_switch(uint64_t value, const uint64_t* cases) {
  for (uint64_t i = 0; i < cases[0]; ++i) trace_comparison(__builtin_return_address(0), value, cases[i + 2]);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, bugprone-macro-parentheses)

}  // namespace spmdcheck::emulator
