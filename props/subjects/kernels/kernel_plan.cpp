#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/kernels/sharded/sharded.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"
#include "spmdcheck/props/subjects/subjects.h"
#include "spmdcheck/rules/sources/sources.h"

namespace spmdcheck::detail {
namespace {

using Effort = KernelPlan::Effort;

constexpr Effort kUsersKernel{2000, 350'000'000};
constexpr Effort kOneRank{600, 150'000'000};
constexpr Effort kOwnAxis{300, 120'000'000};
/// The kernel is the same as on one rank, so this is about the pieces that the rule makes.
constexpr Effort kCatalogRule{100, 20'000'000};

constexpr int kMostBuiltinRanks = 16;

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

Comm comm_for(const KernelRequest& request, const std::vector<KernelPlan::Item>& items) {
  const auto is_sharded = [](const KernelPlan::Item& item) {
    return item.claim && rank_count(item.claim->mesh) > 1;
  };
  const bool needs_nccl =
      !request.source.empty() && (!request.rule.empty() || std::ranges::any_of(items, is_sharded));
  return needs_nccl ? Comm::nccl : request.comm.value_or(Comm::threads);
}

}  // namespace

void vet(const KernelRequest& request) {
  const bool mine = !request.source.empty();
  require_flags(mine || (request.op.empty() && request.rule.empty() && request.guard.empty()),
                "--op, --rule and --if describe your own kernel, so they need --source");
  require_flags(mine || (request.compile.flags.empty() && !request.is_strided),
                "--strided and nvcc's flags are for your own kernel, so they need --source");
  require_flags(request.coverage.empty() || request.backend == Backend::emulator,
                "only the emulator measures --coverage");
  require_flags(!mine || request.names.empty(), "with --source, name the op with --op");
  require_flags(!mine || !request.op.empty() || !request.rule.empty() || !request.replay.empty(),
                "--source needs --op, or --rule for a sharded kernel");
  require_flags(!mine || request.backend != Backend::cpu, "a CUDA file runs on --backend emulator or cuda");
  require_flags(request.backend != Backend::cpu || request.comm != Comm::nccl,
                "NCCL moves a GPU's memory, so --backend cpu takes --comm threads or mpi");
  require_flags(!mine || request.comm != Comm::mpi,
                "your own kernel talks to other ranks through NCCL, so it cannot use --comm mpi");
  require_flags(
      request.comm != Comm::nccl || request.backend == Backend::cuda || !under_mpirun(),
      "the emulator's NCCL joins the threads of one process; run it without mpirun, or use --comm mpi");
}

KernelPlan::KernelPlan(const KernelRequest& request, Split split) : split_(split) {
  vet(request);
  const std::vector<const BuiltinKernel*> kernels = kernels_named(request.names);
  if (!request.replay.empty()) {
    throw_all_errors([&](const ErrorSink& errors) { add_claims(request, kernels, errors); });
    if (items.empty())
      throw InputError(printable(request.replay) + ": no claim here is for this kernel's op");
  } else if (!request.source.empty()) {
    Rule& rule = rules_.emplace_back(rule_of(request));
    if (std::ranges::any_of(rule.op->attrs, &AttrSpec::is_opt_in)) {
      std::string text = read_source(request.source).text;
      for (const std::string& path : request.compile.more_sources) text += read_source(path).text;
      rule = with_unnamed_defaults(rule, text);
    }
    Space& space = add("", request.source, rule, kUsersKernel).space;
    space.most_ranks = request.rule.empty() ? 1 : 0;
    space.adapt = to_user_calls;
  } else {
    for (const BuiltinKernel* kernel : kernels) add_builtin(*kernel);
  }
  comm = comm_for(request, items);
}

KernelSubject& KernelPlan::add(std::string_view kernel, std::string_view file, const Rule& rule,
                               const Effort& effort) {
  const int64_t line = !items.empty() && items.back().file == file ? items.back().line + 1 : 1;
  const KernelSubject subject{.kernel = std::string(kernel),
                              .space = {{&rule}, split_},
                              .cases = effort.cases,
                              .steps = effort.steps};
  return items.emplace_back(Item{std::string(file), line, subject}).subject;
}

void KernelPlan::add_builtin(const BuiltinKernel& kernel) {
  const Op& op = op_named(kernel.op);
  Space& alone = add(kernel.name, kernel.name, rules_.emplace_back(whole_rule(op, "")), kOneRank).space;
  alone.most_ranks = 1;
  alone.adapt = to_builtin_dtypes;

  std::vector<const Rule*> rules;
  const auto keep = [&](Rule rule) { rules.push_back(&rules_.emplace_back(std::move(rule))); };
  for (Rule& rule : catalog_rules(op)) keep(std::move(rule));
  const size_t from_catalog = rules.size();
  if (!kernel.own_rules.empty()) for_each_rule({kernel.name, 1, 1, kernel.own_rules}, throw_error, keep);
  for (size_t i = 0; i < rules.size(); ++i) {
    KernelSubject& subject =
        add(kernel.name, kernel.name, *rules[i], i < from_catalog ? kCatalogRule : kOwnAxis);
    subject.partners = rules;
    subject.space.most_ranks = kMostBuiltinRanks;
    subject.space.adapt = to_builtin_dtypes;
    subject.most_footprint = i < from_catalog ? 40'000 : 200'000;
  }
}

void KernelPlan::add_claims(const KernelRequest& request, const std::vector<const BuiltinKernel*>& kernels,
                            const ErrorSink& errors) {
  const std::string op = request.rule.empty() && request.op.empty() ? "" : rule_of(request).op->name;
  for (const Source& source : Source::at_path(request.replay, errors)) {
    if (source.holds_rules()) continue;
    source.read_claims(errors, [&](const Excerpt& text) {
      const std::optional<Claim> claim =
          load_claim(text, {.split = split_, .allow_sampled = true}, /*vet=*/true, errors);
      if (!claim) return;
      if (!request.source.empty() && (op.empty() || op == claim->op->name))
        items.push_back({source.name(), text.line, {}, claim});
      const auto is_plain = [](const auto& input) { return !input || are_plain(input->placements); };
      for (const BuiltinKernel* kernel : kernels) {
        if (!request.source.empty() || kernel->op != claim->op->name) continue;
        if (!std::ranges::all_of(claim->inputs, is_plain) || !std::ranges::all_of(claim->outputs, are_plain))
          return errors(
              format_problem(text, {0, 1, "the built-in kernels take no strided shards, and no turns"}));
        items.push_back(
            {source.name(), text.line, {.kernel = std::string(kernel->name), .space = {}}, claim});
      }
    });
  }
}

std::string replay_command(const KernelRequest& request, const std::string& kernel, int processes) {
  std::string command =
      processes > 0 ? fmt::format("mpirun -n {} spmdcheck kernels ", processes) : "spmdcheck kernels ";
  command += request.source.empty() ? kernel : "--source " + shell_word(request.source);
  for (const std::string& source : request.compile.more_sources) command += " --source " + shell_word(source);
  for (const std::string& flag : request.compile.flags)
    command += (flag.starts_with("-I") || flag.starts_with("-D") ? " " : " --nvcc-flag=") + shell_word(flag);
  if (request.is_strided) command += " --strided";
  if (!request.rule.empty() || request.comm)
    command += fmt::format(" --comm {}", name_of(request.comm.value_or(Comm::nccl)));
  if (request.backend != Backend::emulator) command += fmt::format(" --backend {}", name_of(request.backend));
  return command + " --replay";
}

}  // namespace spmdcheck::detail
