#include "spmdcheck/props/detail/kernels/request.h"

#include <fmt/core.h>

#include <deque>

#include "spmdcheck/core/detail/text.h"
#include "spmdcheck/kernels/detail/run/modules.h"
#include "spmdcheck/kernels/detail/run/runner.h"
#include "spmdcheck/kernels/detail/run/workers.h"
#include "spmdcheck/kernels/detail/sharded/forms.h"
#include "spmdcheck/kernels/detail/source/compile.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/detail/kernels/subject.h"
#include "spmdcheck/props/detail/run.h"
#include "spmdcheck/props/detail/trials.h"
#include "spmdcheck/props/detail/validation.h"

namespace spmdcheck::detail {
namespace {

struct Effort {
  int64_t cases;
  int64_t steps;
};

constexpr Effort kUsersKernel{2000, 350'000'000};
constexpr Effort kOneRank{600, 150'000'000};
constexpr Effort kOwnAxis{300, 120'000'000};
/// The kernel is the same as on one rank, so this is about the pieces that the rule makes.
constexpr Effort kCatalogRule{100, 20'000'000};

constexpr int kMostBuiltinRanks = 12;

/// One line of the report: a search, or a claim to replay.
struct Item {
  std::string file;
  int64_t line;
  KernelSubject subject;
  std::optional<Claim> claim = {};
  /// Meant for one rank, and not just left with one.
  bool is_whole = false;
};

void require(bool condition, const char* problem) {
  if (!condition) throw InputError(std::string("spmdcheck: ") + problem);
}

void vet(const KernelRequest& request) {
  const bool mine = !request.source.empty();
  require(mine || (request.op.empty() && request.rule.empty() && request.guard.empty()),
          "--op, --rule and --if describe your own kernel, so they need --source");
  require(!mine || request.names.empty(), "with --source, name the op with --op");
  require(!mine || !request.op.empty() || !request.rule.empty() || !request.replay.empty(),
          "--source needs --op, or --rule for a sharded kernel");
  require(!mine || request.backend != Backend::cpu, "a CUDA file runs on --backend emulator or cuda");
  require(!mine || request.comm != Comm::mpi,
          "your own kernel talks to other ranks through NCCL, so it cannot use --comm mpi");
  require(request.comm != Comm::nccl || request.backend == Backend::cuda || !under_mpirun(),
          "the emulator's NCCL joins the threads of one process; run it without mpirun, or use --comm mpi");
}

std::vector<const BuiltinKernel*> kernels_named(const std::vector<std::string>& names) {
  std::vector<const BuiltinKernel*> kernels;
  std::vector<std::string> known;
  for (const BuiltinKernel& kernel : builtin_kernels()) {
    known.emplace_back(kernel.name);
    if (names.empty()) kernels.push_back(&kernel);
  }
  for (const std::string& name : names) {
    if (std::find(known.begin(), known.end(), name) == known.end())
      throw InputError("spmdcheck: " + unknown_name("built-in kernel", name, known));
    for (const BuiltinKernel& kernel : builtin_kernels()) {
      if ((kernel.name == name || kernel.op == name) &&
          std::find(kernels.begin(), kernels.end(), &kernel) == kernels.end())
        kernels.push_back(&kernel);
    }
  }
  return kernels;
}

/// What is to be judged. It owns the rules that its items point to.
class Agenda {
 public:
  Agenda(const KernelRequest& request, const Options& options) : split_(options.split) {
    const std::vector<const BuiltinKernel*> kernels = kernels_named(request.names);
    if (!request.replay.empty()) {
      add_claims(request, kernels);
    } else if (!request.source.empty()) {
      Space& space = add("", request.source, rules_.emplace_back(rule_of(request)), kUsersKernel).space;
      space.most_ranks = request.rule.empty() ? 1 : 0;
      space.adapt = to_user_calls;
    } else {
      for (const BuiltinKernel* kernel : kernels) add_builtin(*kernel);
    }
  }

  std::vector<Item> items;

 private:
  KernelSubject& add(std::string_view kernel, std::string_view file, const Rule& rule, Effort effort) {
    const int64_t line = !items.empty() && items.back().file == file ? items.back().line + 1 : 1;
    const KernelSubject subject{.kernel = std::string(kernel),
                                .space = {{&rule}, split_},
                                .cases = effort.cases,
                                .steps = effort.steps};
    return items.emplace_back(Item{std::string(file), line, subject}).subject;
  }

  void add_builtin(const BuiltinKernel& kernel) {
    const Op& op = op_named(kernel.op);
    Space& alone = add(kernel.name, kernel.name, rules_.emplace_back(whole_rule(op, "")), kOneRank).space;
    alone.most_ranks = 1;
    alone.adapt = to_builtin_dtypes;

    std::vector<const Rule*> rules;
    const auto keep = [&](Rule rule) { rules.push_back(&rules_.emplace_back(std::move(rule))); };
    for (Rule& rule : catalog_rules(op)) keep(std::move(rule));
    const size_t from_catalog = rules.size();
    if (!kernel.own_rules.empty())
      for_each_rule(
          {kernel.name, 1, 1, kernel.own_rules},
          [](const std::string& error) { throw std::logic_error(error); }, keep);
    for (size_t i = 0; i < rules.size(); ++i) {
      KernelSubject& subject =
          add(kernel.name, kernel.name, *rules[i], i < from_catalog ? kCatalogRule : kOwnAxis);
      subject.partners = rules;
      subject.space.most_ranks = kMostBuiltinRanks;
      subject.space.adapt = to_builtin_dtypes;
      subject.most_footprint = i < from_catalog ? 40'000 : 200'000;
    }
  }

  void add_claims(const KernelRequest& request, const std::vector<const BuiltinKernel*>& kernels) {
    std::vector<std::string> errors;
    const ErrorSink collect = [&](const std::string& error) { errors.push_back(error); };
    const std::string op = request.rule.empty() && request.op.empty() ? "" : rule_of(request).op->name;
    for (const Source& source : Source::at_path(request.replay, collect)) {
      if (source.holds_rules()) continue;
      source.read_claims(collect, [&](const Excerpt& text) {
        const std::optional<Claim> claim = load_claim(text, {split_}, /*vet=*/true, collect);
        if (!claim) return;
        if (!request.source.empty() && (op.empty() || op == claim->op->name))
          items.push_back({source.name(), text.line, {}, claim});
        for (const BuiltinKernel* kernel : kernels) {
          if (request.source.empty() && kernel->op == claim->op->name)
            items.push_back(
                {source.name(), text.line, {.kernel = std::string(kernel->name), .space = {}}, claim});
        }
      });
    }
    if (errors.empty() && items.empty())
      errors.push_back(printable(request.replay) + ": no claim here is for this kernel's op");
    if (!errors.empty()) throw InputError(join(errors, "\n"));
  }

  Split split_;
  std::deque<Rule> rules_;
};

std::string replay_command(const KernelRequest& request, const Item& item, const Wire* processes) {
  std::string command = processes != nullptr
                            ? fmt::format("mpirun -n {} spmdcheck kernels ", processes->size())
                            : "spmdcheck kernels ";
  command += request.source.empty() ? item.subject.kernel : "--source " + shell_word(request.source);
  if (!request.rule.empty() || request.comm)
    command += fmt::format(" --comm {}", name_of(request.comm.value_or(Comm::nccl)));
  if (request.backend != Backend::emulator) command += fmt::format(" --backend {}", name_of(request.backend));
  return command + " --replay";
}

Comm comm_for(const KernelRequest& request, const std::vector<Item>& items) {
  const auto is_sharded = [](const Item& item) { return item.claim && rank_count(item.claim->mesh) > 1; };
  const bool needs_nccl = !request.source.empty() &&
                          (!request.rule.empty() || std::any_of(items.begin(), items.end(), is_sharded));
  return needs_nccl ? Comm::nccl : request.comm.value_or(Comm::threads);
}

void fit_to(const Rig& rig, Item& item) {
  int& most = item.subject.space.most_ranks;
  item.is_whole = most == 1;
  if (rig.most_ranks() < (most > 0 ? most : 8)) most = rig.most_ranks();
  // An axis of one rank tests nothing.
  if (most > 0 && most < 4) item.subject.partners.clear();
  if (item.claim && rank_count(item.claim->mesh) > rig.most_ranks()) {
    throw InputError(fmt::format("{}:{}: the claim needs {} ranks, and there are {}", printable(item.file),
                                 item.line, rank_count(item.claim->mesh), rig.most_ranks()));
  }
}

}  // namespace

std::optional<std::vector<Result>> verify_kernels(const KernelRequest& request, const Options& options,
                                                  const Pace::Progress& progress,
                                                  const std::function<void()>& ready) {
  vet(request);
  Agenda agenda(request, options);
  std::vector<Item>& items = agenda.items;
  const Comm comm = comm_for(request, items);
  const bool on_gpu = request.backend == Backend::cuda;
  // For a user's file too, since this is what says that the build left the back end out.
  const std::string_view builtin = builtin_module(request.backend);
  const CompiledKernel compiled = request.source.empty() ? CompiledKernel{std::string(builtin), {}}
                                                         : compile_kernel(request.source, request.backend);

  const bool in_processes = comm == Comm::mpi || (comm == Comm::nccl && on_gpu && under_mpirun());
  const std::unique_ptr<Wire> processes = in_processes ? open_mpi() : nullptr;
  const auto start = [&] {
    return std::make_unique<Runner>(request.backend, comm, compiled.module, processes.get());
  };
  if (processes && processes->rank() > 0) {
    start()->serve();
    return std::nullopt;
  }
  const bool here = processes || request.no_fork;
  const int threads = here || on_gpu ? 1 : thread_count(options.jobs);
  const bool has_comm = request.source.empty() || comm == Comm::nccl;
  const Rig rig(here ? start() : isolated(start, threads, on_gpu ? 120 : 30), compiled.module,
                has_comm ? std::string(name_of(comm)) : "");
  for (Item& item : items) fit_to(rig, item);
  if (!request.source.empty() && !items[0].claim) {
    items[0].line = compiled.line;
    items[0].subject.numbers = compiled.numbers;
  }
  if (ready) ready();

  // With many subjects each thread takes whole ones, unless a time has to be shared out in turn.
  const int across = std::ssize(items) >= int64_t{2} * threads && options.seconds == 0 ? threads : 1;
  Pace pace(options, std::ssize(items), progress);
  std::vector<Result> results(items.size());
  parallel_for(items.size(), across, [&](size_t i) {
    const Item& item = items[i];
    Result& result = results[i];
    result = item.claim ? replay_claim(rig, item.subject.kernel, *item.claim, options)
                        : judge_kernel(rig, item.subject, options, threads / across, pace);
    result.file = item.file;
    result.line = item.line;
    if (rig.most_ranks() == 1 && !item.claim && !item.is_whole)
      result.notes.emplace_back("only one rank is available, so nothing was sharded");
    if (item.claim) result.label = item.subject.kernel;
    if (result.counterexample) result.counterexample->replay = replay_command(request, item, processes.get());
    save_counterexample(result, options.save_in);
  });
  return results;
}

}  // namespace spmdcheck::detail
