// One thread starts and polls all the processes, since it forks.
#include "spmdcheck/fuzz/campaign/campaign.h"

#include <fmt/core.h>

#include <csignal>
#include <deque>
#include <list>

#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/fuzz/campaign/schedule.h"
#include "spmdcheck/fuzz/campaign/tallies.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck::detail {
namespace {

constexpr int kMostSetbacks = 24;

volatile std::sig_atomic_t interruptions = 0;

void catch_interruptions() {
  interruptions = 0;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // As under nohup.
    if (std::signal(number, [](int) { interruptions = interruptions + 1; }) == SIG_IGN && number == SIGHUP)
      std::signal(number, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);
}

/// A session, and then its triage if it needs one.
struct Task {
  size_t target;
  Incident incident;
  double began = 0;
  /// When it has read its corpus, it gets `planned` seconds more.
  double planned = 0;
  std::optional<double> loaded = {};
  std::unique_ptr<Corpus::Loan> loan = {};
  std::unique_ptr<SessionWorker> worker = {};
  std::unique_ptr<Child> triage = {};
};

class Campaign {
 public:
  Campaign(const TargetList& target_list, const CampaignSettings& settings, MpiGroup& group,
           const CampaignListener& listener)
      : target_list_(target_list),
        settings_(settings),
        options_(settings.options),
        group_(group),
        listener_(listener),
        clock_(options_, 1),
        jobs_(group.thread_count(options_.jobs)),
        corpus_(settings.corpus, listener.warn),
        tallies_(target_list),
        schedule_(target_list.targets.size(),
                  options_.seconds * static_cast<double>(jobs_) * group.share().count),
        sessions_(target_list.targets.size()) {
    for (size_t target = group.share().index; target < target_list.targets.size();
         target += group.share().count)
      to_sweep_.push_back(target);
  }

  CampaignOutcome run() {
    do {
      nap();
      tasks_.remove_if([&](Task& task) {
        bool is_over = true;
        weather([&] { is_over = task.triage ? finish_triage(task) : finish_session(task); });
        return is_over;
      });
      listen();
      weather([&] {
        while (clock_.elapsed() >= retry_at_ && tasks_.size() < jobs_ && start_task()) {
        }
      });
      tasks_.remove_if([](const Task& task) { return !task.worker; });
      report_progress();
    } while (!tasks_.empty() || (clock_.elapsed() < retry_at_ + 0.5 && setbacks_ > 0 && !is_ending()));
    group_.broadcast(pack(SessionUpdate{.is_last = true}));
    for (; farewells_ + 1 < group_.share().count; nap()) listen();

    CampaignOutcome outcome{tallies_.results(), tallies_.fuzzed(corpus_), setbacks_ >= kMostSetbacks};
    for (Result& result : outcome.results) {
      // There may be room now.
      if (group_.leads() && result.counterexample && result.counterexample->path.empty())
        save_counterexample(result, options_.save_in);
    }
    return outcome;
  }

 private:
  /// A worker that cannot be started, as while the fuzzer is being rebuilt, must not cost the night's report.
  void weather(const std::function<void()>& step) {
    constexpr double kPause = 5;
    try {
      step();
    } catch (const InputError&) {
      throw;
    } catch (const std::runtime_error& error) {
      if (const CampaignStatus totals = tallies_.totals(); totals.features + totals.findings == 0) throw;
      listener_.warn(error.what());
      retry_at_ = clock_.elapsed() + kPause;
      ++setbacks_;
    }
  }

  bool is_ending() const {
    return interruptions > 0 || setbacks_ >= kMostSetbacks ||
           (options_.seconds > 0 && clock_.elapsed() > options_.seconds);
  }

  /// Whether it is in its sweep or in triage, after which more will be known of it.
  bool is_unsettled(size_t target) const {
    return std::ranges::any_of(
        tasks_, [&](const Task& task) { return task.target == target && (task.triage || !task.loan); });
  }

  Task& add_task(size_t target, TargetState state) {
    const TargetSpec& spec = target_list_.targets[target];
    const uint64_t own = derive_seed(derive_seed(options_.seed, fingerprint(spec.name)), sessions_[target]++);
    SessionConfig config{spec, std::move(state), settings_.plugins,
                         options_.cases > 0 ? own : derive_seed(own, group_.share().index),
                         corpus_.failed_inputs(spec.name)};
    return tasks_.emplace_back(Task{target, {std::move(config), "", settings_.limits, {}}, clock_.elapsed()});
  }

  /// Random cases come first, in the program: they find most faults at once, and give every subject a
  /// verdict.
  bool start_task() {
    while (!to_sweep_.empty() && interruptions == 0) {
      const size_t target = to_sweep_.front();
      to_sweep_.pop_front();
      if (open_count(tallies_.state_of(target)) == 0) continue;
      Task& task = add_task(target, tallies_.state_of(target));
      task.incident.config.sweeps = true;
      task.worker = std::make_unique<SessionWorker>(task.incident.config, "", settings_.limits);
      return true;
    }
    const std::optional<size_t> target = is_ending() ? std::nullopt : next_to_fuzz();
    if (target) start_fuzzing(*target);
    return target.has_value();
  }

  std::optional<size_t> next_to_fuzz() {
    const auto is_open = [&](size_t target) { return open_count(tallies_.fuzzing_state_of(target)) > 0; };
    if (options_.cases == 0) {
      const size_t start = target_list_.targets.size() * group_.share().index / group_.share().count;
      return schedule_.next(start, [&](size_t target) { return !is_unsettled(target) && is_open(target); });
    }
    while (!to_count_.empty()) {
      const size_t target = to_count_.front();
      to_count_.pop_front();
      if (is_open(target)) return target;
    }
    return std::nullopt;
  }

  void start_fuzzing(size_t target) {
    Task& task = add_task(target, tallies_.fuzzing_state_of(target));
    SessionConfig& config = task.incident.config;
    task.incident.fuzzer = settings_.fuzzer;
    task.loan = std::make_unique<Corpus::Loan>(corpus_, config.target.name);
    // The campaign does the watching, and reads the shared state when a signal ends the process.
    config.arguments = {fmt::format("-seed={}", 1 + config.seed % INT32_MAX),
                        fmt::format("-max_len={}", kLongestInput),
                        "-reload=0",
                        "-timeout=0",
                        "-rss_limit_mb=0",
                        "-detect_leaks=0",
                        "-handle_abrt=0",
                        "-handle_int=0",
                        "-handle_term=0",
                        "-handle_xfsz=0",
                        "-report_slow_units=100000",
                        fmt::format("-entropic_scale_per_exec_time={:d}", options_.cases == 0)};
    for (std::string& word : task.loan->arguments()) config.arguments.push_back(std::move(word));
    if (options_.cases > 0) {
      config.runs = std::max<int64_t>(
          std::min<int64_t>(options_.cases, INT32_MAX) * open_count(config.state) - wasted_runs_[target], 1);
    } else {
      task.planned = schedule_.begin(target);
    }
    task.worker = std::make_unique<SessionWorker>(config, settings_.fuzzer, settings_.limits);
  }

  void budget(Task& task) const {
    SharedState& shared = task.worker->shared();
    const double now = clock_.elapsed();
    if (!task.loaded && shared.is_loaded) task.loaded = now;
    // Reading the corpus again for each slice must not be most of the work.
    const bool is_up = task.planned > 0 && task.loaded &&
                       now - *task.loaded > std::max(task.planned, 3 * (*task.loaded - task.began));
    if (is_up || interruptions > 0 || (task.loan && is_ending())) shared.must_stop = true;
  }

  bool finish_session(Task& task) {
    budget(task);
    std::optional<Ending> ending = task.worker->poll();
    if (!ending) return interruptions > 1;
    const std::string& name = task.incident.config.target.name;
    const bool is_done = ending->kind == Ending::Kind::done;
    // Before anything else, so that a campaign that is killed now finds it again when it resumes.
    if (!is_done && ending->input) corpus_.add_failed_input(name, *ending->input);

    SessionUpdate update{task.target, ending->report.checks, ending->runs};
    update.peak_megabytes = ending->peak_megabytes;
    if (task.loan) {
      update.seconds = clock_.elapsed() - task.began;
      update.features = ending->features;
      update.gained = ending->first_features > 0 ? ending->features - ending->first_features : 0;
      update.entries = task.loan->new_entries();
    }
    tell(update, task.planned);
    // Entries that reach a fault look useless while it lasts, and are needed once it is mended.
    if (task.loan && task.worker->shared().is_loaded && corpus_.is_writable() &&
        !tallies_.has_findings(task.target))
      task.loan->prune();
    if (task.loan) setbacks_ = 0;
    if (is_done) {
      if (!task.loan) to_count_.push_back(task.target);
      return true;
    }
    task.incident.ending = std::move(*ending);
    Options own = options_;
    own.jobs = 1;
    own.cases = 0;
    own.seconds = 0;
    task.triage = std::make_unique<Child>([&] {
      const bool is_old = tallies_.has_finding(task.target, task.incident.ending.cause);
      return packed_text(is_old ? FuzzFinding{} : triage(task.incident, own));
    });
    return false;
  }

  bool finish_triage(Task& task) {
    const std::optional<Termination> status = task.triage->process().poll();
    if (!status && interruptions < 2) return false;
    const Ending& ending = task.incident.ending;
    SessionUpdate update{
        .target = task.target, .cause = ending.cause, .ended_process = ending.kind != Ending::Kind::failure};
    if (ending.input) update.inputs = {*ending.input};
    update.finding = status && status->succeeded() ? unpacked_text<FuzzFinding>(task.triage->answer())
                                                   : bare_finding(task.incident);
    tell(update, 0);
    if (task.loan && update.finding.result.empty()) wasted_runs_[task.target] += ending.runs;
    (task.loan ? to_count_ : to_sweep_).push_back(task.target);
    return true;
  }

  void tell(const SessionUpdate& update, double planned) {
    group_.broadcast(pack(update));
    learn(update, planned);
  }

  void listen() {
    while (const std::optional<Bytes> message = group_.listen()) {
      const auto update = unpack<SessionUpdate>(*message);
      farewells_ += update.is_last ? 1 : 0;
      if (!update.is_last) learn(update, 0);
    }
  }

  void learn(const SessionUpdate& update, double planned) {
    const std::string& name = target_list_.targets[update.target].name;
    corpus_.add(name, update.entries);
    for (const std::string& input : update.inputs)
      update.finding.excuse.empty() ? corpus_.add_failed_input(name, input)
                                    : corpus_.drop_failed_input(name, input);
    if (!update.finding.excuse.empty() && group_.leads())
      listener_.warn(name + ": no finding: " + update.finding.excuse);
    if (update.seconds > 0) schedule_.end(update.target, planned, update.seconds, update.gained);
    Result* found = tallies_.add(update, clock_.elapsed());
    if (found == nullptr) return;
    Result saved = *found;
    save_counterexample(saved, options_.save_in);
    if (saved.counterexample && !saved.counterexample->path.empty()) *found = saved;
    listener_.found(saved);
    // Other sessions on the target would only find it again.
    for (const Task& task : tasks_) {
      if (task.target == update.target && task.planned > 0) task.worker->shared().must_stop = true;
    }
  }

  void report_progress() {
    if (clock_.elapsed() < next_progress_) return;
    next_progress_ = clock_.elapsed() + 0.2;
    CampaignStatus status = tallies_.totals();
    status.seconds = clock_.elapsed();
    status.is_ending = is_ending();
    for (const Task& task : tasks_) {
      status.runs += task.triage ? 0 : task.worker->shared().runs.load();
      status.busy.push_back((task.triage ? "shrinking " : "") + task.incident.config.target.name);
    }
    listener_.progress(status);
  }

  const TargetList& target_list_;
  const CampaignSettings& settings_;
  const Options& options_;
  MpiGroup& group_;
  const CampaignListener& listener_;
  TimeBudget clock_;
  size_t jobs_;
  Corpus corpus_;
  Tallies tallies_;
  Schedule schedule_;
  std::vector<uint64_t> sessions_;
  /// Those of sessions that ended early for no finding, which count towards `cases`.
  std::map<size_t, int64_t> wasted_runs_;
  std::deque<size_t> to_sweep_;
  /// With `cases`: the targets that are still to get theirs.
  std::deque<size_t> to_count_;
  std::list<Task> tasks_;
  /// In a row.
  int setbacks_ = 0;
  double retry_at_ = 0;
  int farewells_ = 0;
  double next_progress_ = 0;
};

}  // namespace

CampaignOutcome run_campaign(const TargetList& target_list, const CampaignSettings& settings, MpiGroup& group,
                             const CampaignListener& listener) {
  catch_interruptions();
  return Campaign(target_list, settings, group, listener).run();
}

}  // namespace spmdcheck::detail
