#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spmdcheck::detail {

struct Finished {
  bool succeeded;
  /// Standard output and error together.
  std::string output;
};

/// Runs a program, with no shell. Throws std::system_error if it cannot be started.
Finished run_program(const std::vector<std::string>& arguments);

/// All that an open file holds.
std::string contents_of(int file);
/// Empty if the file cannot be opened.
std::string contents_at(const std::string& path);

/// As std::system_error.
[[noreturn]] void throw_errno(const char* what);

/// Of what a process printed, past any blank ones at the end.
std::string last_line(std::string_view text);

}  // namespace spmdcheck::detail
