// Streams and events. All work is done as soon as it is issued, and this tells which of it a GPU might have
// done in another order.
#pragma once

#include <string>
#include <vector>

#include "spmdcheck/kernels/analysis/memory/memory.h"

namespace spmdcheck::emulator {

/// For each stream, how many of its pieces of work are known to be done.
using StreamClock = std::vector<uint32_t>;

class Streams {
 public:
  /// CUDA's legacy default stream, and the one that `call.stream()` gives.
  static constexpr size_t kDefault = 0;
  static constexpr size_t kCallers = 1;

  /// A launch, a copy or the like.
  struct Work {
    Time began;
    size_t stream;
    uint32_t number;
    /// As in "the copy", and where the host issued it.
    std::string_view what;
    std::string_view site;
  };

  /// A blocking stream and the default one wait for each other.
  size_t create(bool is_blocking, std::string_view site);
  void destroy(size_t stream) { streams_[stream].is_destroyed = true; }
  bool exists(size_t stream) const { return stream < streams_.size() && !streams_[stream].is_destroyed; }
  bool is_blocking(size_t stream) const { return streams_[stream].is_blocking; }

  /// What is known to be done when the stream gets to this point.
  const StreamClock& reach(size_t stream);
  void wait(size_t stream, const StreamClock& clock);
  void wait_on_host(const StreamClock& clock);
  StreamClock everything() const;

  /// The current work is now this, which lasts until the next.
  void begin(Time now, size_t stream, std::string_view what, std::string_view site);
  const Work& current() const { return works_.back(); }
  /// All work before this time comes before the current work.
  Time horizon() const { return horizon_; }
  /// The work of that time, unless it is bound to come before the current work.
  const Work* unordered_at(Time time) const;

  /// The work of that time, unless the host has waited for it.
  const Work* unfinished_at(Time time) const;

  /// As in "the copy at mine.cu:7, on call.stream()".
  std::string text_of(const Work& work) const;

 private:
  struct Stream {
    bool is_blocking = true;
    std::string_view site = {};
    bool is_destroyed = false;
    StreamClock clock = {};
    /// When each of its pieces of work began.
    std::vector<Time> times = {};
  };

  const Work& work_at(Time time) const;

  std::vector<Stream> streams_ = std::vector<Stream>(2);
  std::vector<Work> works_;
  StreamClock host_;
  Time horizon_ = 0;
};

}  // namespace spmdcheck::emulator
