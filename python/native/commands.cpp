// check, prove, infer and plan. Each gives the JSON and the text that the program prints.
#include <atomic>
#include <future>

#include "convert.h"
#include "spmdcheck/oracles/registry.h"
#include "spmdcheck/props/infer/infer.h"
#include "spmdcheck/props/kernels.h"
#include "spmdcheck/props/plan/plan.h"
#include "spmdcheck/props/subjects/subjects.h"
#include "spmdcheck/rules/plan/plan.h"

namespace spmdcheck::python {
namespace {

using Texts = std::vector<std::string>;
/// "path", "rules" or "claims", and the path or the text.
using Subjects = std::vector<std::pair<std::string, std::string>>;
/// The JSON report, the text of each result, and the summary.
using Reported = std::tuple<std::string, Texts, std::string>;

std::vector<Source> open_all(const Subjects& subjects, const ErrorSink& errors) {
  std::vector<Source> sources;
  for (const auto& [kind, text] : subjects) {
    if (kind == "path") {
      for (Source& source : Source::at_path(text, errors)) sources.push_back(std::move(source));
    } else {
      sources.push_back(kind == "rules" ? Source::of_rules("rule", text) : Source::of_claims("claim", text));
    }
  }
  return sources;
}

Reported report_on(const std::vector<Result>& results, Summary summary) {
  std::string json;
  Texts texts;
  const auto report = json_report([&](std::string_view part) { json += part; }, summary.kind, summary.seed);
  for (const Result& result : results) {
    summary.count(result);
    report->add(result);
    texts.push_back(to_string(result));
  }
  report->finish(summary);
  return {json, texts, summary_text(summary, /*colour=*/false)};
}

/// Runs `work` on another thread, so that this one can see Ctrl-C. `work` calls what it is given now and
/// then.
void interruptibly(const std::function<void(const TimeBudget::Progress&)>& work) {
  std::atomic<bool> stop = false;
  const nb::gil_scoped_release release;
  std::future<void> done = std::async(std::launch::async, work, [&](double /*fraction*/) {
    if (stop) throw Interrupted();
  });
  while (!stop && done.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    const nb::gil_scoped_acquire acquire;
    stop = PyErr_CheckSignals() != 0;
  }
  done.wait();
  if (stop) throw Interrupted();
  done.get();
}

Reported check(const Subjects& subjects, const Options& options, bool list_missing, bool proves) {
  std::vector<Result> results;
  Summary summary{.kind = proves ? ReportKind::prove : ReportKind::check, .seed = options.seed};
  interruptibly([&](const TimeBudget::Progress& progress) {
    std::vector<Source> sources;
    int64_t count = 0;
    throw_all_errors([&](const ErrorSink& errors) {
      sources = subjects.empty() ? Source::catalog() : open_all(subjects, errors);
      count = vet_sources(sources, options, errors);
    });
    TimeBudget budget(options, count, progress);
    MissingRules missing;
    const auto take = [&](Result result) {
      if (list_missing) missing.add(result);
      results.push_back(std::move(result));
    };
    judge_sources(
        sources, options, budget, take,
        proves ? proof_policy(count) : CheckPolicy{subjects.empty() ? shared_cases(count) : kUsualRuleCases});
    if (list_missing) summary.missing = missing.find(options);
    summary.seconds = budget.elapsed();
  });
  return report_on(results, summary);
}

Reported check_python_function(const std::string& op, const nb::callable& function, const std::string& guard,
                               const Options& options) {
  const auto run = [&](const OpCall& call) {
    return run_in_python(function, call, op_named(op).inputs.size());
  };
  const TimeBudget budget(options, 1);
  const Result result = check_function(op, run, guard, options);
  return report_on({result},
                   {.kind = ReportKind::kernels, .seed = options.seed, .seconds = budget.elapsed()});
}

/// One report from results as JSON. It is of the kind that the first is.
Reported report_on_json(const Texts& entries, uint64_t seed, double seconds) {
  std::vector<Result> results(entries.size());
  std::ranges::transform(entries, results.begin(), read_result);
  const bool of_programs = !results.empty() && results[0].is_program;
  return report_on(
      results,
      {.kind = of_programs ? ReportKind::programs : ReportKind::check, .seed = seed, .seconds = seconds});
}

void write_report_junit(const std::string& path, std::string_view json) {
  SavedReport saved = read_report("report", json);
  const auto report = junit_report(path, saved.summary.kind);
  for (const Result& result : saved.results) {
    saved.summary.count(result);
    report->add(result);
  }
  report->finish(saved.summary);
}

std::tuple<std::string, Texts, int64_t, Texts> infer(const std::string& name, const Options& options) {
  const nb::gil_scoped_release release;
  const Op& op = op_named(name);
  const Inference found = infer_rules(op, options);
  Texts rules;
  rules.reserve(found.rules.size());
  for (const Rule& rule : found.rules) rules.push_back(rule.text);
  const std::vector<Proof> proofs = proofs_of(found.rules, options);
  Texts proved;
  for (size_t i = 0; i < rules.size(); ++i) {
    if (proofs[i].is_proved) proved.push_back(rules[i]);
  }
  return {signature(op), rules, found.checks, proved};
}

Subjects plan(const Subjects& claims, const Subjects& rules, bool cheapest, const Options& options) {
  const nb::gil_scoped_release release;
  std::vector<Source> sources;
  std::vector<Source> own_rules;
  throw_all_errors([&](const ErrorSink& errors) {
    sources = open_all(claims, errors);
    own_rules = open_all(rules, errors);
    for (const Source& source : own_rules) {
      if (!source.holds_rules())
        throw InputError(printable(source.name()) + ":1:1: no rules here, only claims");
      source.read_rules(errors, [](const Rule&) {});
    }
  });
  RuleBook book(options);
  Subjects plans;
  const auto plan_one = [&](const PlanRequest& request, int64_t /*line*/) {
    const Plan chosen = (cheapest ? plan_cheapest : plan_by_axis)(request, book.rules_for(request));
    plans.emplace_back(plan_json(chosen), plan_explanation(request, chosen));
  };
  throw_all_errors([&](const ErrorSink& errors) {
    book.add(own_rules, [&](const Result& result) { errors(to_string(result)); });
    for (const Source& source : sources) read_plan_requests(source, options.split, errors, plan_one);
  });
  return plans;
}

}  // namespace

void bind_commands(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def("__init__", [](Options* self, uint64_t seed, int64_t cases, double seconds, int jobs,
                          const std::string& split, bool fix) {
        new (self) Options{seed, cases, seconds, jobs, named(kSplits, "split", split), "", fix};
      });
  module.def("check", check);
  module.def("check_function", check_python_function);
  module.def("report", report_on_json);
  module.def("write_report_junit", write_report_junit);
  module.def("infer", infer);
  module.def("plan", plan);
}

}  // namespace spmdcheck::python
