// Each mutant is compiled and judged in a process of its own, since the emulator's workers are forked.
#include "spmdcheck/core/support/packing.h"
#include "spmdcheck/fuzz/mutate/mutate.h"
#include "spmdcheck/fuzz/session/session.h"
#include "spmdcheck/fuzz/targets/targets.h"
#include "spmdcheck/kernels/run/run.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/search/search.h"

namespace spmdcheck::detail {
namespace {

/// What `work` returns for each number below `count`.
std::vector<std::string> in_processes(size_t count, int jobs, const std::function<std::string(size_t)>& work,
                                      const TimeBudget::Progress& progress = {}) {
  std::vector<std::string> answers(count);
  std::map<size_t, Child> busy;
  for (size_t next = 0; next < count || !busy.empty(); nap()) {
    for (; next < count && std::ssize(busy) < jobs; ++next)
      busy.try_emplace(next, [&] { return work(next); });
    for (auto each = busy.begin(); each != busy.end();) {
      const std::optional<Termination> status = each->second.process().poll();
      if (status && !status->succeeded())
        throw std::runtime_error("a worker died: " + each->second.printed());
      if (status) answers[each->first] = each->second.answer();
      each = status ? busy.erase(each) : std::next(each);
    }
    if (progress) progress(static_cast<double>(next - busy.size()) / static_cast<double>(count));
  }
  return answers;
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// How one item of the plan fares unaltered.
struct Baseline {
  std::string result;
  /// The "file:line" of the code that it runs.
  std::vector<std::string> lines;
  /// Why the emulator cannot run it, if it cannot.
  std::string refusal = {};

  bool reaches(const KernelEdit& edit) const {
    return std::ranges::any_of(lines, [&](const std::string& each) {
      const size_t colon = each.rfind(':');
      const int64_t line = std::atoll(each.c_str() + colon + 1);
      return file_name(std::string_view(each).substr(0, colon)) == file_name(edit.mutant.file) &&
             line >= edit.first_line && line <= edit.last_line;
    });
  }
  static void fields(auto& self, auto& visit) { visit(self.result, self.lines, self.refusal); }
};

struct MutantVerdict {
  Fate fate = Fate::survived;
  int64_t cases = 0;
  Status status = Status::passed;
};

class KernelMutation {
 public:
  KernelMutation(const KernelRequest& request, const MutationSettings& settings)
      : request_(request),
        settings_(settings),
        jobs_(thread_count(settings.options.jobs)),
        plan_(request, settings.options.split) {
    if (request.source.empty()) {
      files_ = builtin_.emplace().files();
      original_.module = builtin_module(Backend::emulator);
    } else {
      files_ = {read_source(request.source)};
      original_ = compile_kernel(request.source, Backend::emulator, request.compile);
    }
  }

  Mutation run() {
    Mutation mutation{{}, {}, settings_.recheck};
    for (const std::string& answer :
         in_processes(plan_.items.size(), jobs_, [&](size_t i) { return baseline(i); })) {
      const Baseline& own = baselines_.emplace_back(unpacked_text<Baseline>(answer));
      if (!own.refusal.empty()) throw InputError(own.refusal);
      Result result = read_result(own.result);
      if (result.verdict != Verdict::holds) mutation.unsound.push_back(std::move(result));
    }
    if (!mutation.unsound.empty()) return mutation;

    std::vector<KernelEdit> edits;
    for (const SourceFile& file : files_) {
      for (KernelEdit& edit : edits_of(file)) {
        // Where some ops were named, the rest of the code is not theirs.
        if (request_.names.empty() || !items_reaching(edit).empty()) edits.push_back(std::move(edit));
      }
    }
    const std::vector<std::string> answers = in_processes(
        edits.size(), jobs_, [&](size_t i) { return packed_text(judge_if_valid(edits[i])); },
        settings_.progress);
    for (size_t i = 0; i < edits.size(); ++i) {
      const auto verdict = unpacked_text<MutantVerdict>(answers[i]);
      Mutant& mutant = mutation.mutants.emplace_back(std::move(edits[i].mutant));
      mutant.fate = verdict.fate;
      mutant.cases = verdict.cases;
      if (verdict.status != Status::passed) mutant.failure = name_of(verdict.status);
    }
    return mutation;
  }

 private:
  Result judge_item(size_t item, const KernelHarness& harness, const CompiledKernel& compiled,
                    const Options& options, int effort, bool shrinks) const {
    KernelSubject subject = plan_.items[item].subject;
    subject.numbers = compiled.numbers;
    subject.shrinks = shrinks;
    subject.cases *= effort;
    subject.steps *= effort;
    TimeBudget budget(options, 1);
    return judge_kernel(harness, subject, options, 1, budget);
  }

  std::string baseline(size_t item) const {
    std::vector<std::string> lines;
    const KernelHarness harness =
        emulator_harness(original_.module, plan_.comm, request_.is_strided, builtin_ ? &lines : nullptr);
    Result result;
    try {
      result = judge_item(item, harness, original_, settings_.options, 1, /*shrinks=*/true);
    } catch (const InputError& error) {
      return packed_text(Baseline{"", {}, error.what()});
    }
    result.file = plan_.items[item].file;
    result.line = builtin_ ? plan_.items[item].line : original_.line;
    for (const uint32_t point : harness.reach().points)
      lines.push_back(harness.points()[point].file + ":" + std::to_string(harness.points()[point].line));
    return packed_text(Baseline{result_json(result).text(), lines});
  }

  /// The others would get the very cases that they passed, and run the same code on them.
  std::vector<size_t> items_reaching(const KernelEdit& edit) const {
    std::vector<size_t> items;
    for (size_t i = 0; i < baselines_.size(); ++i) {
      if (!builtin_ || baselines_[i].reaches(edit)) items.push_back(i);
    }
    return items;
  }

  MutantVerdict judge_if_valid(const KernelEdit& edit) const {
    try {
      return judge(edit);
    } catch (const InputError&) {
      return {Fate::invalid};
    }
  }

  MutantVerdict judge(const KernelEdit& edit) const {
    SourceFile file = builtin_ ? *std::ranges::find(files_, edit.mutant.file, &SourceFile::path) : files_[0];
    file.text = edit.applied_to(file.text);
    const CompiledKernel compiled =
        builtin_ ? CompiledKernel{builtin_->module(file), {}} : compile_edited(file, request_.compile);
    const KernelHarness harness = emulator_harness(compiled.module, plan_.comm, request_.is_strided);
    std::vector<size_t> items = items_reaching(edit);
    // A function that leaves no trace was folded into its callers, and may be anyone's.
    for (size_t i = 0, all = items.empty() ? baselines_.size() : 0; i < all; ++i) items.push_back(i);

    MutantVerdict verdict;
    Options options = settings_.options;
    for (const int effort : {1, settings_.recheck}) {
      for (size_t i = 0; effort > 0 && i < items.size(); ++i) {
        const Result result = judge_item(items[i], harness, compiled, options, effort, /*shrinks=*/false);
        const bool is_first = options.seed == settings_.options.seed;
        verdict.cases += is_first ? result.checks : 0;
        if (result.counterexample)
          return {is_first ? Fate::caught : Fate::missed, verdict.cases,
                  result.counterexample->outcome.status};
        if (result.verdict == Verdict::vacuous) verdict.fate = Fate::vacuous;
      }
      options.seed = derive_seed(options.seed, 1);
      options.cases *= settings_.recheck;
    }
    return verdict;
  }

  const KernelRequest& request_;
  const MutationSettings& settings_;
  int jobs_;
  KernelPlan plan_;
  CompiledKernel original_;
  std::optional<BuiltinSources> builtin_;
  std::vector<SourceFile> files_;
  std::vector<Baseline> baselines_;
};

}  // namespace

Mutation mutate_kernels(const KernelRequest& request, const MutationSettings& settings) {
  return KernelMutation(request, settings).run();
}

}  // namespace spmdcheck::detail
