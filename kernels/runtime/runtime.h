// The state of one emulated device. Each belongs to one thread of the host.
#pragma once

#include <csetjmp>
#include <optional>
#include <unordered_map>
#include <utility>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/kernels/analysis/analysis.h"
#include "spmdcheck/kernels/backend/ptx_kernel.h"
#include "spmdcheck/kernels/ptx/launch/launch.h"
#include "spmdcheck/kernels/runtime/module.h"
#include "spmdcheck/kernels/runtime/network.h"

namespace spmdcheck::emulator {

/// A Triton kernel's warps run in a fixed order, and its shared memory is its compiler's affair.
struct TritonState {
  bool reverses_warps = false;
  bool reverses_blocks = false;
  detail::Suspicions suspicions = {};
  /// The two lines of each race.
  std::set<std::pair<Place, Place>> races = {};
};

/// What lasts for one case.
struct CaseState {
  detail::RankSetup setup;
  const Program* program = nullptr;
  detail::RankReport report;
  Rng rng{0};
  /// Memory that the host wrote has time 1.
  Time clock = 1;
  /// Steps left until the watchdog is called.
  int64_t fuel = 0;
  int64_t fuel_given = 0;
  /// The steps so far when a block last began.
  int64_t steps_before_block = 0;
  int64_t launches = 0;

  Streams streams;
  /// Nothing for one that was destroyed.
  std::vector<std::optional<StreamClock>> events;
  /// Null in host code.
  std::unique_ptr<Launch> launch;

  /// There is one at times in a long run. Its window ends, or the next log begins, at `next_for_loops` steps.
  std::unique_ptr<LoopLog> loops;
  int64_t next_for_loops = 0;
  int64_t log_began = 0;

  /// It is reported at the end of its launch, unless a racing write shows the better explanation first.
  Fault uninitialised_read;
  /// In a sampled case: no block was given up, so each allocation's `most_stored` is complete.
  bool has_counted_stores = true;
  /// In a sampled case, a launch may fail if the code asks for the error: it then refuses such sizes.
  std::string unnoticed_refusal;
  std::optional<TritonState> triton;
  int last_error = 0;
  /// The dynamic shared memory that each kernel has opted in to.
  std::unordered_map<const Function*, size_t> shared_bytes_allowed;
  std::deque<ncclComm> comms;
};

struct Rank : CaseState {
  explicit Rank(const Module& module) : module(module), host(module) {}

  void begin_case(const detail::RankSetup& own);
  /// Completes the report.
  void end_case();

  Time tick() { return ++clock; }
  int64_t steps() const { return report.steps + fuel_given - fuel; }
  /// A number for an instruction, past those of the host's code.
  uint32_t code_of(const Instruction& instruction) const {
    return host.size() + (program->is_optimised ? 0 : module.optimised.instruction_count) + instruction.id;
  }
  size_t code_count() const {
    return host.size() + module.optimised.instruction_count + module.unoptimised.instruction_count;
  }

  const Module& module;
  HostCode host;
  Memory memory;
  std::unordered_map<const Function*, CallTree> call_trees;

  /// By basic block, how often it ran in this case; and those that did.
  std::vector<uint32_t> runs;
  std::vector<uint32_t> blocks_run;
  /// By coverage point of a branch, whether it was taken.
  std::vector<uint8_t> ways_taken;
  /// By code, its position in the report's trace, counted from 1; or 0.
  std::vector<uint16_t> traced;

  /// Among the ranks of this process.
  int seat = 0;
  int ranks = 1;
  sigjmp_buf way_out{};
};

/// Null on a thread that is running no rank.
extern __attribute__((tls_model("initial-exec"))) __thread Rank* current;

/// The rank of this thread. The process ends if there is none.
inline Rank& this_rank() {
  if (current == nullptr) refuse_thread();
  return *current;
}

// analysis/watchdog.cpp
/// When the fuel has run out: ends a run that is too long, and refuels. `host_code` is null on the device.
void take_stock(Rank& rank, const void* host_code);
void start_watchdog(Rank& rank);

// analysis/trace.cpp
/// For the loop log and the trace, before a comparison or an access to memory.
void observe(Launch& launch, const Instruction& instruction, Lanes lanes);
/// Puts what ran in the report, and forgets it.
void report_coverage(Rank& rank);

}  // namespace spmdcheck::emulator
