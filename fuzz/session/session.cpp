#include "spmdcheck/fuzz/session/session.h"

#include <unistd.h>

#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/backend/platform.h"

namespace spmdcheck::detail {
namespace {

template <class T>
bool has(const std::vector<T>& items, const T& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

}  // namespace

void SharedState::abort_on_exception(const std::function<void()>& work) {
  std::string text = "something that is not a std::exception";
  try {
    work();
    return;
  } catch (const std::bad_alloc&) {
    thrown = Thrown::out_of_memory;
  } catch (const std::exception& error) {
    const auto* fault = dynamic_cast<const FaultError*>(&error);
    const bool killed = fault != nullptr && fault->fault().kind == FaultKind::killed;
    thrown = killed ? Thrown::worker_killed : Thrown::exception;
    text = error.what();
  } catch (...) {
    thrown = Thrown::exception;
  }
  text.copy(exception_text.data(), exception_text.size() - 1);
  std::abort();
}

FuzzSession::FuzzSession(const SessionConfig& config, SharedState& shared, int report, Features features)
    : config_(config),
      shared_(shared),
      report_file_(report),
      features_(features),
      target_(make_target(config.target, config.state.closed)),
      report_{std::vector<Checks>(config.target.subjects.size())} {
  shared_.phase = SharedState::Phase::drawing;
}

void FuzzSession::begin() {
  for (const std::string& input : config_.inputs) run(input);
  Rng rng(config_.seed);
  sweeping_ = config_.sweeps;
  for (size_t subject = 0; config_.sweeps && subject < report_.checks.size(); ++subject) {
    const int64_t cases =
        config_.state.closed[subject] != 0 ? 0 : config_.target.subjects[subject].first_cases;
    // Some cases cannot be judged, as when they overflow.
    for (int64_t i = 0; i < 10 * cases && report_.checks[subject].count < cases; ++i)
      run(target_->fresh(subject, rng));
  }
}

bool FuzzSession::run(std::string_view input) {
  if (shared_.must_stop) end();
  input = input.substr(0, kLongestInput);
  if (has(config_.state.shunned, fingerprint(input))) return false;
  shared_.input_size = input.copy(shared_.input.data(), input.size());
  shared_.phase = SharedState::Phase::running;
  InputResult tried;
  shared_.abort_on_exception([&] {
    try {
      tried = target_->run(input, features_);
    } catch (const InputError& error) {
      if (config_.target.kind != TargetKind::kernel) throw;
      report_.refusal = error.what();
      end();
    }
  });
  ++shared_.runs;
  if (tried.checked && (sweeping_ || shared_.is_loaded))
    report_.checks[tried.subject].add({1, tried.coverage});
  if (!tried.cause.empty() && !has(config_.state.causes, tried.cause)) {
    report_.cause = tried.cause;
    report_.subject = tried.subject;
    report_.status = tried.outcome.status;
    report_.message = tried.outcome.message;
    end();
  }
  shared_.phase = SharedState::Phase::drawing;
  return tried.is_useful && tried.cause.empty();
}

void FuzzSession::end() {
  write_to(report_file_, packed_text(report_));
  _exit(0);
}

}  // namespace spmdcheck::detail
