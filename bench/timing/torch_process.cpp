#include "spmdcheck/bench/timing/torch_process.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "spmdcheck/bench/timing/resources.h"
#include "spmdcheck/core/support/process.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/rules/claims/json_node.h"

namespace spmdcheck::detail {
namespace {

/// Answers have a file of their own, since anything that Python imports may print.
constexpr int kAnswers = 3;

std::string tensor_json(const JobTensor& tensor) {
  if (!tensor.present) return "null";
  return fmt::format(R"({{"dtype": "{}", "shape": {}, "bytes": {}}})", name_of(tensor.dtype),
                     to_string(tensor.shape), bytes_of(tensor));
}

std::string attr_json(const JobAttr& attr) {
  return json_string(attr.name) + ": " +
         (attr.is_text   ? json_string(attr.text)
          : attr.is_real ? fmt::format("{}", attr.real)
                         : std::to_string(attr.integer));
}

}  // namespace

TorchProcess::TorchProcess(const std::string& python, Backend backend, int threads) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot start PyTorch");
  socket_ = ends[0];
  // With -c, Python would import from the current folder, which may be PyTorch's own source.
  const std::string program =
      "import sys; sys.path = [each for each in sys.path if each]; exec(sys.argv.pop())";
  std::vector<std::string> words = {python,
                                    "-c",
                                    program,
                                    std::string(name_of(backend)),
                                    std::to_string(threads),
                                    std::string(bench_resource("time_torch.py"))};
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(printed_.get()), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, kAnswers);
  const int error = posix_spawnp(&child_, python.c_str(), &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  try {
    if (error != 0) throw std::runtime_error(std::strerror(error));
    receive([&](const JsonNode& answer) { version_ = answer.at("version").text(); });
  } catch (const std::runtime_error& cause) {
    stop();
    throw InputError(
        fmt::format("spmdcheck: --vs torch cannot use {}: {}\nName a Python that has PyTorch with --python.",
                    in_quotes(python), printable(cause.what())));
  }
}

void TorchProcess::stop() {
  close(socket_);
  if (child_ <= 0) return;
  kill(child_, SIGTERM);
  while (waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void TorchProcess::died() const {
  const std::string line = last_line(contents_of(fileno(printed_.get())));
  throw std::runtime_error("Python ended" + (line.empty() ? "" : " with " + line));
}

void TorchProcess::send(const void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = ::send(socket_, static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) died();
    done += std::max<ssize_t>(count, 0);
  }
}

void TorchProcess::receive(const std::function<void(const JsonNode&)>& take) {
  std::string line;
  std::array<char, 4096> block{};
  while (!line.ends_with('\n')) {
    const ssize_t count = read(socket_, block.data(), block.size());
    if (count == 0 || (count < 0 && errno != EINTR)) died();
    line.append(block.data(), std::max<ssize_t>(count, 0));
  }
  read_json_file("PyTorch's answer", line, [&](const JsonNode& answer) {
    if (const auto error = answer.find("error")) throw Refusal(error->text());
    take(answer);
  });
}

void TorchProcess::prepare(const Job& job, const std::string& op, bool deterministic) {
  const std::string line =
      fmt::format(R"({{"op": {}, "deterministic": {}, "attrs": {{{}}}, "inputs": [{}], "outputs": [{}]}}{})",
                  json_string(op), deterministic, join(job.attrs, ", ", attr_json),
                  join(job.inputs, ", ", tensor_json), join(job.outputs, ", ", tensor_json), '\n');
  send(line.data(), line.size());
  for (const JobTensor& input : job.inputs) {
    if (input.present) send(input.pieces[0].data(), input.pieces[0].size());
  }
  receive([](const JsonNode& /*answer*/) {});
}

double TorchProcess::time(int64_t count) {
  const std::string line = fmt::format("{{\"count\": {}}}\n", count);
  send(line.data(), line.size());
  double seconds = 0;
  receive([&](const JsonNode& answer) { seconds = answer.at("seconds").real(); });
  return seconds;
}

}  // namespace spmdcheck::detail
