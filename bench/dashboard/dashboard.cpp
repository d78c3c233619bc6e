#include "spmdcheck/bench/dashboard/dashboard.h"

#include <filesystem>
#include <set>

#include "spmdcheck/bench/dashboard/json_object.h"
#include "spmdcheck/bench/dashboard/page.h"
#include "spmdcheck/bench/dashboard/speed.h"
#include "spmdcheck/bench/dashboard/verdicts.h"
#include "spmdcheck/bench/dashboard/withholding.h"
#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/files.h"

namespace spmdcheck::detail {
namespace {

namespace fs = std::filesystem;

/// A report does not name its command. Only a rule that holds or is known shows that it was `gate`.
std::string_view command_of(const SavedReport& report) {
  const auto any = [&](bool (*is)(const Result&)) {
    return std::any_of(report.results.begin(), report.results.end(), is);
  };
  if (!report.summary.fuzzed.empty()) return "fuzz";
  if (any([](const Result& each) { return !each.backend.empty(); })) return "kernels";
  if (any([](const Result& each) { return each.known || !each.bounds.empty(); })) return "gate";
  const bool is_check =
      any([](const Result& each) { return each.verdict == Verdict::holds && !each.is_claim; });
  return is_check ? "check" : "check or gate";
}

std::string sources_json(const SavedResults& results) {
  std::vector<std::string> sources;
  const auto add = [&](const std::string& name, std::string_view command, const std::string& about) {
    sources.push_back(JsonObject().text("name", name).text("command", command).text("about", about).json());
  };
  for (const SavedReport& each : results.reports) {
    const Share& share = each.summary.share;
    add(each.name, command_of(each),
        fmt::format("{}, seed {}{}", counted(std::ssize(each.results), "result"), each.summary.seed,
                    share.count > 1 ? fmt::format(", shard {} of {}", share.index + 1, share.count) : ""));
  }
  for (const SavedAudit& each : results.audits) add(each.name, "audit", "");
  for (const SavedMutation& each : results.mutations) add(each.name, "mutate", "");
  for (const auto& [name, run] : results.runs) add(name, "bench", run.date + ", " + run.machine);
  return json_list(sources);
}

std::string target_json(const Fuzzed& target) {
  const auto point = [](const auto& at) { return fmt::format("[{},{}]", at.first, at.second); };
  return JsonObject()
      .text("name", target.name)
      .count("runs", target.runs)
      .real("seconds", target.seconds)
      .count("corpus", target.corpus)
      .raw("features", json_list(target.features, point))
      .json();
}

/// A shard is left out if the report that it was merged into is there too.
std::string campaigns_json(const std::vector<SavedReport>& reports) {
  std::set<std::string> merged;
  for (const SavedReport& report : reports) {
    if (report.summary.inputs != 0) continue;
    for (const Fuzzed& target : report.summary.fuzzed) merged.insert(target_json(target));
  }
  std::vector<std::string> campaigns;
  for (const auto& [name, results, summary] : reports) {
    if (summary.fuzzed.empty() || (summary.inputs != 0 && merged.contains(target_json(summary.fuzzed[0]))))
      continue;
    campaigns.push_back(JsonObject()
                            .text("source", name)
                            .real("seconds", summary.seconds)
                            .raw("targets", json_list(summary.fuzzed, target_json))
                            .json());
  }
  return json_list(campaigns);
}

/// What `mutate` and `bench` refuted is shown with the rest.
std::string all_verdicts_json(const SavedResults& results) {
  std::vector<SavedReport> others;
  others.reserve(results.mutations.size() + results.runs.size());
  for (const SavedMutation& each : results.mutations) others.push_back({each.name, each.unsound, {}});
  for (const SavedRun& each : results.runs) others.push_back({each.name, each.run.failures, {}});
  std::vector<const SavedReport*> reports;
  reports.reserve(results.reports.size() + others.size());
  for (const SavedReport& each : results.reports) reports.push_back(&each);
  for (const SavedReport& each : others) reports.push_back(&each);
  return verdicts_json(reports);
}

std::string page_data(const SavedResults& results, const DashboardRequest& request) {
  const auto own_json = [](const auto& each) { return each.json; };
  return JsonObject()
      .text("version", request.version)
      .raw("subjects", all_verdicts_json(results))
      .raw("audits", json_list(results.audits, own_json))
      .raw("mutations", json_list(results.mutations, own_json))
      .raw("campaigns", campaigns_json(results.reports))
      .raw("machines", speed_json(results.runs))
      .raw("sources", sources_json(results))
      .texts("skipped", results.skipped)
      .json();
}

}  // namespace

std::string write_dashboard(const DashboardRequest& request,
                            const std::function<void(const std::string&)>& warn) {
  std::error_code ignored;
  if (request.output.empty() || request.output.ends_with('/') || fs::is_directory(request.output, ignored))
    throw InputError("spmdcheck: --output: expected a file's name, not " + in_quotes(request.output));
  std::vector<std::string> paths = request.paths;
  if (paths.empty() && fs::exists(kResultsFolder, ignored)) paths.emplace_back(kResultsFolder);
  SavedResults results = read_results(paths);
  for (const std::string& message : results.skipped) warn("skipped " + message);
  if (results.empty()) {
    throw InputError(
        fmt::format("spmdcheck: there are no results in {}. Save some first, as in:\n"
                    "  mkdir -p {} && spmdcheck check --json > {}/check.json",
                    paths.empty() ? kResultsFolder : printable(join(paths)), kResultsFolder, kResultsFolder));
  }
  for (const std::string& file : results.files) {
    if (fs::equivalent(file, request.output, ignored))
      throw InputError("spmdcheck: --output: the page would replace the result in " + printable(file));
  }
  require_replaceable("--output", request.output, "a page that spmdcheck wrote",
                      "default-src 'none'; script-src 'unsafe-inline'");
  if (!has_chart_library()) {
    warn(
        "this build has no Chart.js, so the page has tables and no charts. Install libjs-chart.js, or set "
        "SPMDCHECK_CHART_JS, and build again.");
  }

  withhold_wrong_timings(results);
  AtomicFile file(request.output);
  file.write(
      page_html(request.title.empty() ? "spmdcheck report" : request.title, page_data(results, request)));
  file.commit();
  const size_t used =
      results.reports.size() + results.audits.size() + results.mutations.size() + results.runs.size();
  return fmt::format(
      "Wrote {} from {}{}.", printable(request.output), counted(static_cast<int64_t>(used), "run"),
      results.skipped.empty() ? "" : "; skipped " + counted(std::ssize(results.skipped), "file"));
}

}  // namespace spmdcheck::detail
