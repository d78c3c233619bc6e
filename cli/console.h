#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "spmdcheck/rules/syntax/diagnostic.h"

namespace spmdcheck::cli {

/// Standard output and error. Colour and the progress bar appear only on a terminal.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_bar(); }

  bool colour() const { return colour_; }

  /// These two throw std::system_error, so that a full disk is not taken for success.
  void write(std::string_view text);
  static void flush();

  void show_progress(double fraction);
  /// In place of the bar; and where that is not allowed, as a line now and then.
  void show_status(const std::string& status);
  /// A line on standard error.
  void tell(std::string_view message);

  /// Prints each error as it comes.
  detail::ErrorSink error_sink();
  bool had_errors() const { return had_errors_; }

 private:
  void clear_bar();

  bool colour_;
  bool bar_allowed_;
  bool bar_shown_ = false;
  bool had_errors_ = false;
  std::chrono::seconds between_lines_{1};
  std::chrono::steady_clock::time_point next_draw_;
};

/// Empty if it is not set.
std::string_view environment(const char* name);

void print_error(std::string_view message);

}  // namespace spmdcheck::cli
