#include "spmdcheck/core/support/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace spmdcheck::detail {
namespace {

constexpr std::chrono::milliseconds kRedraw(100);

/// There is nowhere left to report a failure to write here.
void draw(std::string_view text) { static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr)); }

}  // namespace

bool is_terminal(int descriptor) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

ProgressLine::ProgressLine(std::chrono::seconds quiet)
    : redraws_(is_terminal(STDERR_FILENO)),
      between_lines_(std::max(quiet / 2, std::chrono::seconds(1))),
      next_draw_(std::chrono::steady_clock::now() + kRedraw + (redraws_ ? std::chrono::seconds() : quiet)) {}

void ProgressLine::show_progress(double fraction) {
  constexpr int kCells = 30;
  const auto now = std::chrono::steady_clock::now();
  if (!redraws_ || now < next_draw_) return;
  next_draw_ = now + kRedraw;
  const auto filled = static_cast<size_t>(fraction * kCells);
  draw(fmt::format("\r[{:{}}] {:3.0f}%", std::string(filled, '#'), kCells, 100 * fraction));
  is_shown_ = true;
}

void ProgressLine::show_status(const std::string& status) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_) return;
  if (redraws_) {
    winsize size{};
    const size_t width = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
    draw("\r" + status.substr(0, width - 1) + "\x1b[K");
    is_shown_ = true;
    return;
  }
  draw(status + "\n");
  between_lines_ = std::min(2 * between_lines_, std::chrono::seconds(60));
  next_draw_ = now + between_lines_;
}

void ProgressLine::clear_progress() {
  if (is_shown_) draw("\r\x1b[K");
  is_shown_ = false;
}

}  // namespace spmdcheck::detail
