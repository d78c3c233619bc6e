#include "spmdcheck/fuzz/campaign/worker.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/core/support/process.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

/// The rest of the line that the last `mark` is in.
std::string after_last(const std::string& text, std::string_view mark) {
  const size_t at = text.rfind(mark);
  return at == std::string::npos ? "" : text.substr(at + mark.size(), text.find('\n', at) - at - mark.size());
}

int64_t features_in(const std::string& line) { return std::atoll(after_last(line, "ft: ").c_str()); }

std::string without_numbers(std::string text) {
  std::erase_if(text, [](char c) { return (c >= '0' && c <= '9') || c == '-'; });
  return text;
}

[[noreturn]] void become_fuzzer(const std::string& fuzzer, const SessionConfig& config, int shared,
                                int report) {
  const MemoryFile config_file(packed_text(config));
  std::vector<std::string> words = {fuzzer};
  for (const int file : {config_file.descriptor(), shared, report}) {
    fcntl(file, F_SETFD, 0);
    words.push_back(std::to_string(file));
  }
  become(words);
}

}  // namespace

std::string find_fuzzer() {
  std::error_code ignored;
  const char* chosen = std::getenv("SPMDCHECK_FUZZER");
  const std::string beside =
      std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename("spmdcheck-fuzzer");
  std::string path = chosen != nullptr && *chosen != 0          ? chosen
                     : std::filesystem::exists(beside, ignored) ? beside
                                                                : "spmdcheck-fuzzer";
  std::string problem;
  try {
    const Finished done = run_program({path});
    if (done.succeeded && done.output.starts_with(std::string(kFuzzerProtocol) + "\n")) return path;
    problem =
        path + (done.succeeded ? " is of another version" : " does not start: " + done.output.substr(0, 300));
  } catch (const std::system_error& error) {
    problem = error.what();
  }
  throw std::runtime_error(
      "fuzz needs spmdcheck-fuzzer, which is built with clang and its runtime: `apt install clang-19 "
      "libclang-rt-19-dev`, and then `make build` in a checkout. Here, " +
      problem);
}

void SessionWorker::Unmapper::operator()(SharedState* shared) const { munmap(shared, sizeof(SharedState)); }

SessionWorker::SessionWorker(const SessionConfig& config, const std::string& fuzzer,
                             const WorkerLimits& limits)
    : limits_(limits), shared_file_(std::string(sizeof(SharedState), '\0')) {
  void* memory =
      mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED, shared_file_.descriptor(), 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  shared_.reset(new (memory) SharedState{});
  // The emulator has a time limit of its own, which says where the kernel is stuck.
  if (config.target.kind == TargetKind::kernel) limits_.seconds += 70;
  child_ = std::make_unique<Child>([&] {
    shared_->abort_on_exception([&] {
      if (!fuzzer.empty())
        become_fuzzer(fuzzer, config, shared_file_.descriptor(), report_file_.descriptor());
      FuzzSession session(config, *shared_, report_file_.descriptor());
      session.begin();
      session.end();
    });
    return "";
  });
}

void SessionWorker::watch() {
  constexpr double kEvery = 0.05;
  const double passed = std::chrono::duration<double>(Clock::now() - last_watch_).count();
  if (passed < kEvery || ending_.kind != Ending::Kind::done) return;
  last_watch_ = Clock::now();
  // A long gap is this process having been suspended, and says nothing of that one.
  seconds_stalled_ = shared_->runs == ending_.runs ? seconds_stalled_ + std::min(passed, 1.0) : 0;
  ending_.runs = shared_->runs;
  ending_.peak_megabytes = std::max(ending_.peak_megabytes, child_->process().megabytes());
  const double allowed =
      limits_.seconds + (shared_->phase == SharedState::Phase::running ? 0 : 4 * WorkerLimits().seconds);
  if (ending_.peak_megabytes > limits_.megabytes) {
    ending_.kind = Ending::Kind::out_of_memory;
    ending_.message = fmt::format("it runs out of memory, past the limit of {} MB", limits_.megabytes);
  } else if (seconds_stalled_ > allowed) {
    ending_.kind = Ending::Kind::hang;
    ending_.message = fmt::format("it is still running after {} s", short_number(allowed));
  } else {
    return;
  }
  ending_.cause = ending_.message;
  child_->process().kill();
}

void SessionWorker::explain_death(const Termination& end, const std::string& printed) {
  using Thrown = SharedState::Thrown;
  // These are the words of the sanitizers and of the C library.
  const std::string summary = after_last(printed, "SUMMARY: ");
  const std::string undefined = after_last(printed, "runtime error: ");
  const std::string assertion = after_last(printed, "Assertion ");
  ending_.kind = Ending::Kind::crash;
  if (shared_->thrown == Thrown::exception || shared_->thrown == Thrown::worker_killed) {
    ending_.cause = without_numbers(ending_.message = shared_->exception_text.data());
    ending_.was_killed = shared_->thrown == Thrown::worker_killed;
  } else if (shared_->thrown == Thrown::out_of_memory || summary.find("out-of-memory") != std::string::npos ||
             summary.find("size-too-big") != std::string::npos) {
    ending_.kind = Ending::Kind::out_of_memory;
    ending_.cause = ending_.message = "it runs out of memory";
  } else if (!summary.empty()) {
    ending_.cause = summary;
    ending_.message = summary + (undefined.empty() ? "" : "\n" + undefined);
  } else {
    ending_.cause = ending_.message =
        to_string(end) + (assertion.empty() ? "" : ", as assertion " + assertion);
    ending_.was_killed =
        end.signal == SIGKILL || end.signal == SIGTERM || end.signal == SIGINT || end.signal == SIGHUP;
  }
}

std::optional<Ending> SessionWorker::poll() {
  const std::optional<Termination> status = child_->process().poll();
  if (!status) {
    watch();
    return std::nullopt;
  }
  const std::string printed = child_->printed();
  const std::string report = contents_of(report_file_.descriptor());
  if (status->succeeded() && !report.empty()) {
    ending_.report = unpacked_text<SessionReport>(report);
    if (!ending_.report.refusal.empty()) throw InputError(ending_.report.refusal);
    ending_.cause = ending_.report.cause;
    ending_.kind = ending_.cause.empty() ? Ending::Kind::done : Ending::Kind::failure;
  } else if (ending_.kind == Ending::Kind::done) {
    explain_death(*status, printed);
  }
  if (shared_->phase == SharedState::Phase::starting && !ending_.was_killed)
    throw std::runtime_error("a worker could not start: " + ending_.message);
  if (shared_->phase == SharedState::Phase::running)
    ending_.input.emplace(shared_->input.data(), shared_->input_size);
  ending_.runs = shared_->runs;
  ending_.first_features = features_in(after_last(printed, "INITED"));
  ending_.features = features_in(printed);
  return ending_;
}

Ending SessionWorker::wait() {
  for (;; nap()) {
    if (std::optional<Ending> ending = poll()) return std::move(*ending);
  }
}

}  // namespace spmdcheck::detail
