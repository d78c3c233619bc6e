#include "spmdcheck/core/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "spmdcheck/core/support/files.h"

namespace spmdcheck::detail {

std::string contents_of(int file) {
  std::string text;
  std::array<char, 1 << 16> block;
  for (ssize_t count = 0; (count = pread(file, block.data(), block.size(), std::ssize(text))) > 0;)
    text.append(block.data(), count);
  return text;
}

std::string contents_at(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  return file ? contents_of(fileno(file.get())) : "";
}

void throw_errno(const char* what) { throw std::system_error(errno, std::generic_category(), what); }

std::string last_line(std::string_view text) {
  while (text.ends_with('\n')) text.remove_suffix(1);
  return std::string(text.substr(text.rfind('\n') + 1));
}

Finished run_program(const std::vector<std::string>& arguments) {
  std::vector<char*> pointers(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) pointers[i] = const_cast<char*>(arguments[i].c_str());
  const File output = scratch_file();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDERR_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments.front().c_str(), &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run " + arguments.front());
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {status == 0, contents_of(fileno(output.get()))};
}

}  // namespace spmdcheck::detail
