#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/fuzz/campaign/worker.h"
#include "spmdcheck/fuzz/targets/targets.h"
#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/kernels/source/source.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

using Clock = std::chrono::steady_clock;
using Kind = Ending::Kind;

constexpr std::chrono::seconds kShrinkingTime(20);
constexpr std::chrono::seconds kRefutingTime(180);

FuzzFinding finding_of(size_t subject, std::string cause, Result result) {
  result.verdict = Verdict::refuted;
  return {subject, std::move(cause), result_json(result).text()};
}

FuzzFinding excused(const std::string& why) { return {.cause = {}, .result = {}, .excuse = why}; }

/// One line of a kernel is many places, so its failures are told apart by the first line that they name.
std::string kernel_cause(const Outcome& outcome) {
  return std::string(name_of(outcome.status)) + (outcome.lines.empty() ? "" : " at " + outcome.lines[0]);
}

/// Empty if it dies, or takes too long.
std::string in_child(const WorkerLimits& limits, const std::function<std::string()>& work) {
  Child child(work);
  Process& process = child.process();
  const Clock::time_point deadline = Clock::now() + kRefutingTime;
  for (; !process.poll() && Clock::now() < deadline && process.megabytes() <= limits.megabytes; nap()) {
  }
  const std::optional<Termination> end = process.poll();
  return end && end->succeeded() ? child.answer() : "";
}

class Triage {
 public:
  explicit Triage(const Incident& incident) : incident_(incident), ending_(incident.ending) {}

  FuzzFinding of_failure(const std::string& input, const Options& options) const {
    const bool is_kernel = incident_.config.target.kind == TargetKind::kernel;
    Options plain = options;
    plain.suggest_fixes = false;
    for (const Options& each : {options, plain}) {
      const std::string answer = in_child(incident_.limits, [&] {
        Result result;
        target()->refute(input, each, result);
        if (!result.counterexample)
          return packed_text(excused("a case failed once, and passed when it was run again"));
        const std::string cause = is_kernel ? kernel_cause(result.counterexample->outcome) : ending_.cause;
        return packed_text(finding_of(ending_.report.subject, cause, result));
      });
      if (!answer.empty()) return unpacked_text<FuzzFinding>(answer);
    }
    const std::string message = is_kernel ? readable(ending_.report.message) : ending_.report.message;
    FuzzFinding finding = shown(input, {ending_.report.status, message}, {"it could not be shrunk"});
    finding.subject = ending_.report.subject;
    return finding;
  }

  FuzzFinding of_death(std::string input, const Options& options) const {
    WorkerLimits limits = incident_.limits;
    std::string fuzzer = incident_.fuzzer;
    std::vector<std::string> notes;
    const Status status = ending_.kind == Kind::hang ? Status::hang : Status::crash;
    if (ending_.kind != Kind::crash) {
      // Sanitizers take several times the time and the memory, so this counts only if it is so without them.
      fuzzer.clear();
      const Incident alone{incident_.config, "", limits, rerun(input, fuzzer, limits)};
      if (alone.ending.kind == Kind::done) return excused("only under sanitizers, " + ending_.message);
      if (alone.ending.kind == Kind::failure) return Triage(alone).of_failure(input, options);
      limits.seconds = std::min(limits.seconds, 1.0);
    } else if (!is_alike(rerun(input, fuzzer, limits))) {
      if (ending_.was_killed) return excused("a worker was killed");
      return shown(input, {status, ending_.message}, {"this input alone does not show it again"});
    }

    const std::string found = input;
    std::string message = ending_.message;
    const Clock::time_point deadline = Clock::now() + kShrinkingTime;
    for (bool shrank = true; shrank && Clock::now() < deadline;) {
      shrank = false;
      const std::string offers = in_child(limits, [&] { return packed_text(target()->simpler(input)); });
      if (offers.empty()) break;
      for (const std::string& offer : unpacked_text<std::vector<std::string>>(offers)) {
        if (Clock::now() > deadline) break;
        const Ending again = rerun(offer, fuzzer, limits);
        if (!is_alike(again)) continue;
        shrank = true;
        input = offer;
        if (ending_.kind == Kind::crash) message = again.message;
        break;
      }
    }
    if (ending_.kind == Kind::hang && input != found && !is_alike(rerun(input, fuzzer, incident_.limits)))
      input = found;
    if (!fuzzer.empty() && rerun(input, "", limits).kind == Kind::done)
      notes.emplace_back("only sanitizers show it, so replay it with `spmdcheck fuzz`");
    return shown(input, {status, message}, notes);
  }

 private:
  std::unique_ptr<Target> target() const {
    return make_target(incident_.config.target, incident_.config.state.closed);
  }

  bool is_alike(const Ending& other) const {
    return other.kind == ending_.kind && (other.kind != Kind::crash || other.cause == ending_.cause);
  }

  Ending rerun(const std::string& input, const std::string& fuzzer, const WorkerLimits& limits) const {
    const SessionConfig& config = incident_.config;
    return SessionWorker({config.target, {config.state.closed}, config.plugins, 0, {input}}, fuzzer, limits)
        .wait();
  }

  FuzzFinding shown(const std::string& input, const Outcome& outcome,
                    const std::vector<std::string>& notes) const {
    const std::string answer = in_child(incident_.limits, [&] {
      Result result;
      const size_t subject = target()->show(input, result);
      if (result.counterexample) {
        result.counterexample->outcome = outcome;
      } else {
        result.notes.insert(result.notes.begin(), outcome.message);
      }
      result.notes.insert(result.notes.end(), notes.begin(), notes.end());
      return packed_text(finding_of(subject, ending_.cause, result));
    });
    return answer.empty() ? bare_finding(incident_) : unpacked_text<FuzzFinding>(answer);
  }

  const Incident& incident_;
  const Ending& ending_;
};

}  // namespace

FuzzFinding bare_finding(const Incident& incident) {
  const Ending& ending = incident.ending;
  if (ending.was_killed) return excused("a worker was killed");
  if (ending.kind != Kind::failure && ending.kind != Kind::crash && !incident.fuzzer.empty())
    return excused("under sanitizers, " + ending.message);
  const std::vector<uint8_t>& closed = incident.config.state.closed;
  Result result;
  result.notes = {ending.kind == Kind::failure ? ending.report.message : ending.message};
  result.notes.emplace_back(ending.input
                                ? "it was not shrunk; its input is in the corpus, under findings/"
                                : "this was while a case was being drawn, so the op's generator is at fault");
  const size_t subject =
      ending.kind == Kind::failure ? ending.report.subject
      : ending.input ? SubjectKeys(incident.config.target, closed).subject_of(decoded(*ending.input).keys[0])
                     : std::find(closed.begin(), closed.end(), 0) - closed.begin();
  return finding_of(subject, ending.cause, result);
}

FuzzFinding triage(const Incident& incident, const Options& options) {
  const Ending& ending = incident.ending;
  if (!ending.input) return bare_finding(incident);
  const Triage triage(incident);
  return ending.kind == Kind::failure ? triage.of_failure(*ending.input, options)
                                      : triage.of_death(*ending.input, options);
}

}  // namespace spmdcheck::detail
