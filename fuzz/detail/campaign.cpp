// One thread starts and polls all the processes, since it forks.
#include "spmdcheck/fuzz/detail/campaign.h"

#include <fmt/core.h>

#include <csignal>
#include <deque>
#include <list>

#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/fuzz/detail/packed_text.h"
#include "spmdcheck/fuzz/detail/schedule.h"
#include "spmdcheck/fuzz/detail/tallies.h"
#include "spmdcheck/props/detail/run.h"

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

/// A shift, and then its triage if it needs one.
struct Task {
  size_t target;
  Incident incident;
  double began = 0;
  /// When it has read its corpus, it gets `planned` seconds more.
  double planned = 0;
  std::optional<double> loaded = {};
  std::unique_ptr<Corpus::Loan> loan = {};
  std::unique_ptr<ShiftWorker> worker = {};
  std::unique_ptr<Child> triage = {};
};

class Campaign {
 public:
  Campaign(const Roster& roster, const CampaignSettings& settings, Team& team,
           const CampaignListener& listener)
      : roster_(roster),
        settings_(settings),
        options_(settings.options),
        team_(team),
        listener_(listener),
        clock_(options_, 1),
        jobs_(team.thread_count(options_.jobs)),
        corpus_(settings.corpus, listener.warn),
        tallies_(roster),
        schedule_(roster.targets.size(), options_.seconds * static_cast<double>(jobs_) * team.share().count),
        shifts_(roster.targets.size()) {
    for (size_t target = team.share().index; target < roster.targets.size(); target += team.share().count)
      to_sweep_.push_back(target);
  }

  CampaignOutcome run() {
    do {
      nap();
      tasks_.remove_if([&](Task& task) {
        bool is_over = true;
        weather([&] { is_over = task.triage ? finish_triage(task) : finish_shift(task); });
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
    team_.tell_others(pack(News{.is_farewell = true}));
    for (; farewells_ + 1 < team_.share().count; nap()) listen();

    CampaignOutcome outcome{tallies_.results(), tallies_.fuzzed(corpus_), setbacks_ >= kMostSetbacks};
    for (Result& result : outcome.results) {
      // There may be room now.
      if (team_.leads() && result.counterexample && result.counterexample->path.empty())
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
      if (tallies_.features() == 0 && tallies_.findings() == 0) throw;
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
    return std::any_of(tasks_.begin(), tasks_.end(), [&](const Task& task) {
      return task.target == target && (task.triage || !task.loan);
    });
  }

  Task& add_task(size_t target, Lore lore) {
    const TargetSpec& spec = roster_.targets[target];
    const uint64_t own = derive_seed(derive_seed(options_.seed, fingerprint(spec.name)), shifts_[target]++);
    Brief brief{spec, std::move(lore), settings_.plugins,
                options_.cases > 0 ? own : derive_seed(own, team_.share().index),
                corpus_.failed_inputs(spec.name)};
    return tasks_.emplace_back(Task{target, {std::move(brief), "", settings_.limits, {}}, clock_.elapsed()});
  }

  /// Random cases come first, in the program: they find most faults at once, and give every subject a
  /// verdict.
  bool start_task() {
    while (!to_sweep_.empty() && interruptions == 0) {
      const size_t target = to_sweep_.front();
      to_sweep_.pop_front();
      if (open_count(tallies_.lore_of(target)) == 0) continue;
      Task& task = add_task(target, tallies_.lore_of(target));
      task.incident.brief.sweeps = true;
      task.worker = std::make_unique<ShiftWorker>(task.incident.brief, "", settings_.limits);
      return true;
    }
    const std::optional<size_t> target = is_ending() ? std::nullopt : next_to_fuzz();
    if (target) start_fuzzing(*target);
    return target.has_value();
  }

  std::optional<size_t> next_to_fuzz() {
    const auto is_open = [&](size_t target) { return open_count(tallies_.fuzzing_lore_of(target)) > 0; };
    if (options_.cases == 0) {
      const size_t start = roster_.targets.size() * team_.share().index / team_.share().count;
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
    Task& task = add_task(target, tallies_.fuzzing_lore_of(target));
    Brief& brief = task.incident.brief;
    task.incident.fuzzer = settings_.fuzzer;
    task.loan = std::make_unique<Corpus::Loan>(corpus_, brief.target.name);
    // The campaign does the watching, and reads the board when a signal ends the process.
    brief.arguments = {fmt::format("-seed={}", 1 + brief.seed % INT32_MAX),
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
    for (std::string& word : task.loan->arguments()) brief.arguments.push_back(std::move(word));
    if (options_.cases > 0) {
      brief.runs = std::max<int64_t>(
          std::min<int64_t>(options_.cases, INT32_MAX) * open_count(brief.lore) - wasted_runs_[target], 1);
    } else {
      task.planned = schedule_.begin(target);
    }
    task.worker = std::make_unique<ShiftWorker>(brief, settings_.fuzzer, settings_.limits);
  }

  void pace(Task& task) const {
    Board& board = task.worker->board();
    const double now = clock_.elapsed();
    if (!task.loaded && board.is_loaded) task.loaded = now;
    // Reading the corpus again for each slice must not be most of the work.
    const bool is_up = task.planned > 0 && task.loaded &&
                       now - *task.loaded > std::max(task.planned, 3 * (*task.loaded - task.began));
    if (is_up || interruptions > 0 || (task.loan && is_ending())) board.must_stop = true;
  }

  bool finish_shift(Task& task) {
    pace(task);
    std::optional<Ending> ending = task.worker->poll();
    if (!ending) return interruptions > 1;
    const std::string& name = task.incident.brief.target.name;
    const bool is_done = ending->kind == Ending::Kind::done;
    // Before anything else, so that a campaign that is killed now finds it again when it resumes.
    if (!is_done && ending->input) corpus_.add_failed_input(name, *ending->input);

    News news{task.target, ending->report.checks, ending->runs};
    news.peak_megabytes = ending->peak_megabytes;
    if (task.loan) {
      news.seconds = clock_.elapsed() - task.began;
      news.features = ending->features;
      news.gained = ending->first_features > 0 ? ending->features - ending->first_features : 0;
      news.entries = task.loan->new_entries();
    }
    tell(news, task.planned);
    // Entries that reach a fault look useless while it lasts, and are needed once it is mended.
    if (task.loan && task.worker->board().is_loaded && corpus_.is_writable() &&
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
    const std::optional<int> status = task.triage->poll();
    if (!status && interruptions < 2) return false;
    const Ending& ending = task.incident.ending;
    News news{
        .target = task.target, .cause = ending.cause, .ended_process = ending.kind != Ending::Kind::failure};
    if (ending.input) news.inputs = {*ending.input};
    news.finding =
        status == 0 ? unpacked_text<FuzzFinding>(task.triage->answer()) : bare_finding(task.incident);
    tell(news, 0);
    if (task.loan && news.finding.result.empty()) wasted_runs_[task.target] += ending.runs;
    (task.loan ? to_count_ : to_sweep_).push_back(task.target);
    return true;
  }

  void tell(const News& news, double planned) {
    team_.tell_others(pack(news));
    learn(news, planned);
  }

  void listen() {
    while (const std::optional<Bytes> message = team_.listen()) {
      const auto news = unpack<News>(*message);
      farewells_ += news.is_farewell ? 1 : 0;
      if (!news.is_farewell) learn(news, 0);
    }
  }

  void learn(const News& news, double planned) {
    const std::string& name = roster_.targets[news.target].name;
    corpus_.add(name, news.entries);
    for (const std::string& input : news.inputs)
      news.finding.excuse.empty() ? corpus_.add_failed_input(name, input)
                                  : corpus_.drop_failed_input(name, input);
    if (!news.finding.excuse.empty() && team_.leads())
      listener_.warn(name + ": no finding: " + news.finding.excuse);
    if (news.seconds > 0) schedule_.end(news.target, planned, news.seconds, news.gained);
    Result* found = tallies_.add(news, clock_.elapsed());
    if (found == nullptr) return;
    Result saved = *found;
    save_counterexample(saved, options_.save_in);
    if (saved.counterexample && !saved.counterexample->path.empty()) *found = saved;
    listener_.found(saved);
    // Other shifts on the target would only find it again.
    for (const Task& task : tasks_) {
      if (task.target == news.target && task.planned > 0) task.worker->board().must_stop = true;
    }
  }

  void report_progress() {
    if (clock_.elapsed() < next_progress_) return;
    next_progress_ = clock_.elapsed() + 0.2;
    CampaignStatus status{clock_.elapsed(), tallies_.runs(), tallies_.features(), tallies_.findings(), {},
                          is_ending()};
    for (const Task& task : tasks_) {
      status.runs += task.triage ? 0 : task.worker->board().runs.load();
      status.busy.push_back((task.triage ? "shrinking " : "") + task.incident.brief.target.name);
    }
    listener_.progress(status);
  }

  const Roster& roster_;
  const CampaignSettings& settings_;
  const Options& options_;
  Team& team_;
  const CampaignListener& listener_;
  Pace clock_;
  size_t jobs_;
  Corpus corpus_;
  Tallies tallies_;
  Schedule schedule_;
  std::vector<uint64_t> shifts_;
  /// Those of shifts that ended early for no finding, which count towards `cases`.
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

CampaignOutcome run_campaign(const Roster& roster, const CampaignSettings& settings, Team& team,
                             const CampaignListener& listener) {
  catch_interruptions();
  return Campaign(roster, settings, team, listener).run();
}

}  // namespace spmdcheck::detail
