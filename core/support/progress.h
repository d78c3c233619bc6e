// Progress, on standard error.
#pragma once

#include <chrono>
#include <string>

namespace spmdcheck::detail {

/// Whether that file descriptor is a terminal that can redraw a line.
bool is_terminal(int descriptor);

/// A line that is redrawn on a terminal.
class ProgressLine {
 public:
  /// A log gets its first line after `quiet`, and then ever fewer, down to one a minute.
  explicit ProgressLine(std::chrono::seconds quiet = {});
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear_progress(); }

  /// As a bar. A log gets nothing.
  void show_progress(double fraction);
  void show_status(const std::string& status);
  void clear_progress();

 protected:
  bool redraws_;

 private:
  bool is_shown_ = false;
  std::chrono::seconds between_lines_;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace spmdcheck::detail
