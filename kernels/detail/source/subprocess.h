#pragma once

#include <string>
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

}  // namespace spmdcheck::detail
