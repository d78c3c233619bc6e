#include "spmdcheck/bench/timing/setting.h"

#include <sys/utsname.h>

#include <array>
#include <ctime>
#include <fstream>
#include <system_error>
#include <thread>

#include "spmdcheck/core/support/process.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

/// The first line that it prints; empty if it fails, or there is no git.
std::string git(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"git", "--no-optional-locks"});
  try {
    const Finished finished = run_program(arguments);
    return finished.succeeded ? finished.output.substr(0, finished.output.find('\n')) : "";
  } catch (const std::system_error&) {
    return "";
  }
}

}  // namespace

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&now, &parts))};
}

std::string commit_named(const std::string& name) {
  const std::string hash = git({"rev-parse", "--verify", "--quiet", "--end-of-options", name + "^{commit}"});
  return hash.find_first_not_of("0123456789abcdef") == std::string::npos ? hash : "";
}

std::string current_commit() {
  const std::string hash = commit_named("HEAD").substr(0, 12);
  return hash.empty() || git({"status", "--porcelain", "--untracked-files=no"}).empty() ? hash : hash + "+";
}

std::string build_text() { return SPMDCHECK_BUILD; }

std::string processor_text() {
  utsname system{};
  uname(&system);
  std::string model = system.machine;
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t value = line.find(": ");
    if (value == std::string::npos) continue;
    // ARM names no model.
    if (line.starts_with("CPU part")) model += " part " + line.substr(value + 2);
    if (line.starts_with("model name")) model = line.substr(value + 2);
    if (model != system.machine) break;
  }
  return model + ", " + counted(std::thread::hardware_concurrency(), "core");
}

}  // namespace spmdcheck::detail
