#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "commands.h"
#include "spmdcheck/core/support/files.h"

namespace spmdcheck::cli {
namespace {

constexpr std::chrono::milliseconds kRedraw(100);

bool is_terminal(int descriptor) { return isatty(descriptor) == 1 && environment("TERM") != "dumb"; }

/// There is nowhere left to report a failure to write here.
void to_stderr(std::string_view text) { static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr)); }

}  // namespace

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Console::Console()
    : colour_(is_terminal(STDOUT_FILENO) && environment("NO_COLOR").empty()),
      bar_allowed_(is_terminal(STDERR_FILENO)),
      next_draw_(std::chrono::steady_clock::now() + kRedraw) {}

void Console::write(std::string_view text) {
  clear_bar();
  write_all(stdout, text, "standard output");
  // Half a line would be drawn over by the bar.
  if (bar_allowed_ && !text.ends_with('\n') && is_terminal(STDOUT_FILENO)) bar_allowed_ = false;
}

void Console::flush() {
  if (std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write standard output");
}

void Console::show_progress(double fraction) {
  constexpr int kCells = 30;
  const auto now = std::chrono::steady_clock::now();
  if (!bar_allowed_ || now < next_draw_) return;
  next_draw_ = now + kRedraw;
  const auto filled = static_cast<size_t>(fraction * kCells);
  to_stderr(fmt::format("\r[{:{}}] {:3.0f}%", std::string(filled, '#'), kCells, 100 * fraction));
  bar_shown_ = true;
}

void Console::show_status(const std::string& status) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_) return;
  if (bar_allowed_) {
    winsize size{};
    const size_t width = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
    to_stderr("\r" + status.substr(0, width - 1) + "\x1b[K");
    bar_shown_ = true;
    return;
  }
  print_error(status);
  between_lines_ = std::min(2 * between_lines_, std::chrono::seconds(60));
  next_draw_ = now + between_lines_;
}

void Console::tell(std::string_view message) {
  clear_bar();
  print_error(message);
}

void Console::clear_bar() {
  if (bar_shown_) to_stderr("\r\x1b[K");
  bar_shown_ = false;
}

ErrorSink Console::error_sink() {
  return [this](const std::string& error) {
    had_errors_ = true;
    print_error(error);
  };
}

void print_error(std::string_view message) {
  to_stderr(message);
  to_stderr("\n");
}

}  // namespace spmdcheck::cli
