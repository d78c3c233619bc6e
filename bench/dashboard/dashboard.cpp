#include "spmdcheck/bench/dashboard/dashboard.h"

#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "spmdcheck/bench/dashboard/page.h"
#include "spmdcheck/bench/dashboard/results.h"
#include "spmdcheck/core/error.h"
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

namespace fs = std::filesystem;

Json sources_json(const SavedResults& results) {
  Json sources = Json::list();
  const auto add = [&](const std::string& name, std::string_view command, const std::string& about) {
    sources.push(
        Json::object().set_if_any("name", name).set_if_any("command", command).set_if_any("about", about));
  };
  for (const SavedReport& each : results.reports) {
    const Share& share = each.summary.share;
    add(each.name, name_of(each.summary.kind),
        fmt::format("{}, seed {}{}", counted(std::ssize(each.results), "result"), each.summary.seed,
                    share.count > 1 ? fmt::format(", shard {} of {}", share.index + 1, share.count) : ""));
  }
  for (const SavedAudit& each : results.audits) add(each.name, "audit", "");
  for (const SavedMutation& each : results.mutations) add(each.name, "mutate", "");
  for (const auto& [name, run] : results.runs) add(name, "bench", run.date + ", " + run.machine);
  return sources;
}

/// A shard is left out if the report that it was merged into is there too.
Json campaigns_json(const std::vector<SavedReport>& reports) {
  std::set<std::string> merged;
  for (const SavedReport& report : reports) {
    if (report.summary.inputs != 0) continue;
    for (const Fuzzed& target : report.summary.fuzzed) merged.insert(fuzzed_json(target).text());
  }
  Json campaigns = Json::list();
  for (const auto& [name, results, summary] : reports) {
    if (summary.fuzzed.empty() ||
        (summary.inputs != 0 && merged.contains(fuzzed_json(summary.fuzzed[0]).text())))
      continue;
    campaigns.push(Json::object()
                       .set_if_any("source", name)
                       .set_if_any("seconds", Json::rounded(summary.seconds))
                       .set("targets", Json::list(summary.fuzzed, fuzzed_json)));
  }
  return campaigns;
}

/// What `mutate` and `bench` refuted is shown with the rest.
Json all_verdicts_json(const SavedResults& results) {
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

Json page_data(const SavedResults& results, const DashboardRequest& request) {
  const auto own_json = [](const auto& each) { return each.json; };
  return Json::object()
      .set_if_any("version", request.version)
      .set("subjects", all_verdicts_json(results))
      .set("audits", Json::list(results.audits, own_json))
      .set("mutations", Json::list(results.mutations, own_json))
      .set("campaigns", campaigns_json(results.reports))
      .set("machines", speed_json(results.runs))
      .set("sources", sources_json(results))
      .set("skipped", Json::list(results.skipped));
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
  write_file(request.output, page_html(request.title.empty() ? "spmdcheck report" : request.title,
                                       page_data(results, request).text()));
  const size_t used =
      results.reports.size() + results.audits.size() + results.mutations.size() + results.runs.size();
  return fmt::format(
      "Wrote {} from {}{}.", printable(request.output), counted(static_cast<int64_t>(used), "run"),
      results.skipped.empty() ? "" : "; skipped " + counted(std::ssize(results.skipped), "file"));
}

}  // namespace spmdcheck::detail
