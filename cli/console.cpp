#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "commands.h"
#include "spmdcheck/core/support/files.h"

namespace spmdcheck::cli {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Console::Console() : colour_(is_terminal(STDOUT_FILENO) && environment("NO_COLOR").empty()) {}

void Console::write(std::string_view text) {
  clear_progress();
  write_all(stdout, text, "standard output");
  // Half a line would be drawn over by the bar.
  if (redraws_ && !text.ends_with('\n') && is_terminal(STDOUT_FILENO)) redraws_ = false;
}

void Console::flush() {
  if (std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write standard output");
}

void Console::tell(std::string_view message) {
  clear_progress();
  print_error(message);
}

ErrorSink Console::error_sink() {
  return [this](const std::string& error) {
    had_errors_ = true;
    print_error(error);
  };
}

void print_error(std::string_view message) {
  // There is nowhere left to report a failure to write here.
  static_cast<void>(std::fwrite((std::string(message) + "\n").data(), 1, message.size() + 1, stderr));
}

}  // namespace spmdcheck::cli
