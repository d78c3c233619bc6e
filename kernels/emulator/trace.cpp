// Coverage of the kernel's own code: which basic blocks ran, and how near each comparison came to a tie.
#include <algorithm>

#include "rank.h"

namespace spmdcheck::emulator {

SPMDCHECK_TLS Rank* traced;

namespace {

/// Null once the trace is full.
detail::TraceEvent* footstep_before(const void* code, bool is_comparison) {
  const Place place = traced->module.place_of(static_cast<const char*>(code) - 1);
  std::vector<detail::TraceEvent>& trace = traced->report.trace;
  uint16_t& number = traced->traced_places[place];
  if (number == 0 && trace.size() < UINT16_MAX) {
    trace.push_back({place, is_comparison, is_comparison ? UINT64_MAX : 0});
    number = static_cast<uint16_t>(trace.size());
  }
  return number > 0 ? &trace[number - 1] : nullptr;
}

void log_gap(const void* code, double gap) {
  followed->loops->note_gap(thread_or_host(*followed), followed->module.place_of(code), gap);
}

template <class T>
void log_comparison(const void* code, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    log_gap(code, static_cast<double>(a) - b);
  } else {
    // An unsigned count that passes below zero is then seen to move away from it.
    log_gap(code, static_cast<double>(static_cast<std::make_signed_t<T>>(a - b)));
  }
}

/// The gap is the shorter way round, since a compiler tests `lo <= x && x <= hi` as an unsigned `x - lo`.
template <class T>
void trace_comparison(const void* code, T a, T b) {
  if (detail::TraceEvent* step = footstep_before(code, true))
    step->amount = std::min<uint64_t>({step->amount, static_cast<T>(a - b), static_cast<T>(b - a)});
}

template <class T>
[[gnu::noinline]] void note_comparison(const void* code, T a, T b) {
  if (followed != nullptr) log_comparison(code, a, b);
  // Values come from a seed, so a fuzzer has no slope to climb in how near two floats are.
  if constexpr (std::is_integral_v<T>) {
    if (traced != nullptr) trace_comparison(code, a, b);
  }
}

/// Mostly nobody is looking, and that path must cost little.
template <class T>
void compared(const void* code, T a, T b) {
  if (followed != nullptr || traced != nullptr) [[unlikely]]
    note_comparison(code, a, b);
}

}  // namespace

void start_trace(Rank& rank) {
  rank.traced_places.resize(rank.module.size());
  traced = &rank;
}

void trace_block(const void* code) {
  if (detail::TraceEvent* step = footstep_before(code, false)) ++step->amount;
}

void end_trace(Rank& rank) {
  traced = nullptr;
  for (const detail::TraceEvent& step : rank.report.trace) rank.traced_places[step.place] = 0;
}

// From -fsanitize-coverage=trace-cmp.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, bugprone-macro-parentheses)
#define SPMDCHECK_COMPARISON(name, Type)                                \
  extern "C" void __wrap___sanitizer_cov_trace_##name(Type a, Type b) { \
    compared(__builtin_return_address(0), a, b);                        \
  }
SPMDCHECK_COMPARISON(cmp1, uint8_t)
SPMDCHECK_COMPARISON(cmp2, uint16_t)
SPMDCHECK_COMPARISON(cmp4, uint32_t)
SPMDCHECK_COMPARISON(cmp8, uint64_t)
SPMDCHECK_COMPARISON(const_cmp1, uint8_t)
SPMDCHECK_COMPARISON(const_cmp2, uint16_t)
SPMDCHECK_COMPARISON(const_cmp4, uint32_t)
SPMDCHECK_COMPARISON(const_cmp8, uint64_t)
SPMDCHECK_COMPARISON(cmpf, float)
SPMDCHECK_COMPARISON(cmpd, double)

/// `cases` has their number and their width, and then the cases.
extern "C" void __wrap___sanitizer_cov_trace_switch(uint64_t value, const uint64_t* cases) {
  for (uint64_t i = 0; i < cases[0]; ++i) compared(__builtin_return_address(0), value, cases[i + 2]);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, bugprone-macro-parentheses)

}  // namespace spmdcheck::emulator
