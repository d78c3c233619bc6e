// Tells a loop that never ends from one that is only long, by what it compares and which memory it touches.
#pragma once

#include <cstdint>
#include <vector>

#include "spmdcheck/kernels/backend/platform.h"

namespace spmdcheck::emulator {

/// For each thread and each place in the code, the series of gaps between the two numbers that it compares
/// there, or of the addresses that it uses there.
///
/// A loop ends when a comparison changes its answer. So code goes on for ever if its addresses repeat, and
/// each of its gaps repeats or moves away from zero. And it makes progress while one gap keeps closing.
class LoopLog {
 public:
  /// In place of a thread: the host, and the emulator's own loops. The threads of all running blocks follow.
  static constexpr unsigned kHost = 0;
  static constexpr unsigned kScheduler = 1;
  static constexpr unsigned kFirstThread = 2;
  /// In place of the kernel's code: the emulator's own loops, and the runtime's use of memory.
  static constexpr uint32_t kBlocksLeft = 1;
  static constexpr uint32_t kThreadsLeft = 2;
  static constexpr uint32_t kRuntime = 3;

  /// Places are below `places`, and no tensor has more than `elements`.
  LoopLog(size_t places, int64_t elements);

  void note_gap(unsigned thread, uint32_t place, double gap);
  void note_address(unsigned thread, uint32_t place, uintptr_t at);
  void note_host_running() { host_has_run_ = true; }
  /// Another rank's progress may be what ends the loop.
  void note_exchange() { exchanged_ = roams_ = true; }

  // These are about the window: all since `start_window`.
  bool is_full() const;
  bool host_has_run() const { return host_has_run_; }
  bool is_endless() const;
  void start_window();

  /// Over the log's whole life.
  detail::LoopProgress progress() const;

 private:
  struct Series {
    std::vector<double> window;
    double last = 0;
    /// When its gap last grew; 0 before its first value.
    int64_t closing_since = 0;
    bool is_address = false;
  };

  Series& add(unsigned thread, uint32_t place, double value);
  bool is_steady(const Series& series) const;

  /// A loop with more turns left than this is past what cubic time explains.
  double most_turns_;
  /// For each place, its number, counted from 1; or 0.
  std::vector<uint32_t> numbers_;
  uint32_t numbered_ = 0;
  /// By thread, and then by a place's number.
  std::vector<std::vector<Series>> series_;
  /// Time is counted in values.
  int64_t now_ = 0;
  int64_t window_began_ = 0;
  int64_t last_headway_ = 0;
  bool host_has_run_ = false;
  bool exchanged_ = false;
  /// Some place has used more than one address.
  bool roams_ = false;
};

}  // namespace spmdcheck::emulator
