#include "spmdcheck/bench/timing/torch_process.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/core/support/process.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/rules/json/json.h"

namespace spmdcheck::detail {
namespace {

/// Answers have a file of their own, since anything that Python imports may print.
constexpr int kAnswers = 3;

Json job_tensor_json(const JobTensor& tensor) {
  if (!tensor.present) return {};
  return Json::object(
      {{"dtype", name_of(tensor.dtype)}, {"shape", Json::list(tensor.shape)}, {"bytes", bytes_of(tensor)}});
}

}  // namespace

TorchProcess::TorchProcess(const std::string& python, Backend backend, int threads) {
  const std::array<int, 2> ends = socket_pair();
  socket_ = ends[0];
  // With -c, Python would import from the current folder, which may be PyTorch's own source.
  const std::string program =
      "import sys; sys.path = [each for each in sys.path if each]; exec(sys.argv.pop())";
  const std::vector<std::string> words = {python,
                                          "-c",
                                          program,
                                          std::string(name_of(backend)),
                                          std::to_string(threads),
                                          std::string(bench_resource("time_torch.py"))};
  const int printed = printed_.descriptor();
  try {
    const File theirs(fdopen(ends[1], "r+"));
    child_.emplace(words, std::vector<Process::Redirect>{{ends[1], STDIN_FILENO},
                                                         {printed, STDOUT_FILENO},
                                                         {printed, STDERR_FILENO},
                                                         {STDIN_FILENO, kAnswers}});
  } catch (const std::system_error& error) {
    refuse(python, error.code().message());
  }
  try {
    receive([&](const JsonNode& answer) { version_ = answer.at("version").text(); });
  } catch (const std::runtime_error& cause) {
    refuse(python, cause.what());
  }
}

void TorchProcess::refuse(const std::string& python, const std::string& cause) const {
  close(socket_);
  throw InputError(
      fmt::format("spmdcheck: --vs torch cannot use {}: {}\nName a Python that has PyTorch with --python.",
                  in_quotes(python), printable(cause)));
}

TorchProcess::~TorchProcess() { close(socket_); }

void TorchProcess::died() const {
  const std::string line = last_line(contents_of(printed_.descriptor()));
  throw std::runtime_error("Python ended" + (line.empty() ? "" : " with " + line));
}

void TorchProcess::send(const Json& request) const {
  const std::string line = request.text() + "\n";
  if (!send_all(socket_, std::as_bytes(std::span(line)))) died();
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
  Json attrs = Json::object();
  for (const JobAttr& attr : job.attrs)
    attrs.set(attr.name, attr.is_text   ? Json(attr.text)
                         : attr.is_real ? Json(attr.real)
                                        : Json(attr.integer));
  send(Json::object({{"op", op},
                     {"deterministic", deterministic},
                     {"attrs", attrs},
                     {"inputs", Json::list(job.inputs, job_tensor_json)},
                     {"outputs", Json::list(job.outputs, job_tensor_json)}}));
  for (const JobTensor& input : job.inputs) {
    if (input.present && !send_all(socket_, input.pieces[0])) died();
  }
  receive([](const JsonNode& /*answer*/) {});
}

double TorchProcess::time(int64_t count) {
  send(Json::object({{"count", count}}));
  double seconds = 0;
  receive([&](const JsonNode& answer) { seconds = answer.at("seconds").real(); });
  return seconds;
}

}  // namespace spmdcheck::detail
