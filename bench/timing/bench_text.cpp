#include <fmt/core.h>

#include <cmath>
#include <map>

#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

/// Three digits of the largest unit that fits. Each is a thousand of the one before.
std::string in_units(double amount, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; amount >= 999.5 && unit + 1 != units.end(); ++unit) amount /= 1000;
  return fmt::format("{:.{}f} {}", amount,
                     amount >= 99.95 || unit == units.begin() ? 0
                     : amount >= 9.995                        ? 1
                                                              : 2,
                     *unit);
}

std::string duration(double seconds) { return in_units(seconds * 1e9, {"ns", "us", "ms", "s"}); }
std::string size(double bytes) { return in_units(bytes, {"B", "kB", "MB", "GB", "TB"}); }
std::string percent(double fraction) { return fmt::format("{:.0f}%", 100 * fraction); }

/// The first column is set left and the others right. A column with only its heading is left out.
std::string table(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (size_t column = 0; column < widths.size(); ++column) {
    for (size_t row = 1; row < rows.size(); ++row)
      widths[column] = std::max(widths[column], character_count(rows[row][column]));
    if (widths[column] > 0) widths[column] = std::max(widths[column], rows[0][column].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t column = 0; column < widths.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string pad(widths[column] - character_count(row[column]), ' ');
      text += column == 0 ? row[column] + pad : "  " + pad + row[column];
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

Row row_of(const Timing& timing, const BenchRun& run) {
  Row row = {printable(timing.name)};
  if (timing.error.empty()) {
    const double rate = static_cast<double>(timing.bytes) / timing.median();
    const auto against = [&](const char* implementation) {
      const Timing* other = run.find(timing.workload, timing.variant, implementation);
      return other == nullptr ? "" : fmt::format("{:.2f}x", other->median() / timing.median());
    };
    const Timing* gathering = run.find(timing.workload, timing.variant, kGatherFirst);
    const auto sent = [](const Timing& each) { return size(static_cast<double>(each.bytes_communicated)); };
    row.insert(row.end(),
               {duration(timing.median()), percent(timing.spread()), fmt::format("{:.1f}", rate / 1e9),
                percent(rate / run.copy_rate), against(kTorch), against(kCub), against(kGatherFirst),
                timing.ranks > 1 ? sent(timing) : "", gathering != nullptr ? sent(*gathering) : ""});
  } else {
    row.emplace_back("not timed");
  }
  row.resize(10);
  return row;
}

std::string against_torch(const BenchRun& run) {
  double logs = 0;
  int count = 0;
  std::pair<double, std::string> least = {INFINITY, ""};
  for (const Timing& timing : run.timings) {
    const Timing* torch = run.find(timing.workload, "base", kTorch);
    if (timing.variant != "base" || timing.is_baseline() || !timing.error.empty() || torch == nullptr)
      continue;
    const double ratio = torch->median() / timing.median();
    logs += std::log(ratio);
    ++count;
    least = std::min(least, {ratio, timing.workload});
  }
  if (count == 0) return "";
  return fmt::format(
      "\n{:.2f} times the speed of PyTorch {}, as the geometric mean of {}; the least is {:.2f}, on {}\n",
      std::exp(logs / count), printable(run.torch), counted(count, "workload"), least.first,
      printable(least.second));
}

}  // namespace

std::string bench_text(const BenchOutcome& outcome, bool colour) {
  const BenchRun& run = outcome.run;
  std::string text =
      fmt::format("{}{}; copies at {}/s\n{}{}\n\n", printable(run.machine),
                  run.threads > 0 ? "; " + counted(run.threads, "thread") : "", size(run.copy_rate),
                  printable(run.build), run.commit.empty() ? "" : "; commit " + run.commit);
  std::vector<Row> rows = {{"workload", "median", "spread", "GB/s", "of copy", "vs torch", "vs CUB",
                            "vs gathering", "sent", "gathering sends"}};
  std::string errors;
  for (const Timing& timing : run.timings) {
    if (!timing.is_baseline()) rows.push_back(row_of(timing, run));
    if (timing.is_baseline() && !timing.error.empty() && timing.error != kFailsVerification)
      errors += fmt::format("{} is not timed: {}\n", printable(timing.name), printable(timing.error));
  }
  text += table(rows) + errors + against_torch(run);
  for (const Result& failure : run.failures) text += "\n" + result_text(failure, colour);
  if (!run.failures.empty())
    text += counted(std::ssize(run.failures), "kernel") + " failed verification, and got no timing\n";
  return outcome.base ? text + "\n" + comparison_text(outcome) : text;
}

std::string comparison_text(const BenchOutcome& outcome) {
  if (!outcome.base) return "";
  const BenchRun& base = *outcome.base;
  std::string text =
      fmt::format("compared with the run of {}{}{}\n", printable(base.date),
                  base.commit.empty() ? "" : ", at commit " + printable(base.commit),
                  outcome.earlier_bases > 0 ? ", and " + counted(outcome.earlier_bases, "earlier run") : "");
  if (const std::string difference = setting_difference(base, outcome.run); !difference.empty())
    text += "warning: " + difference + "\n";
  std::vector<Row> rows = {{"workload", "before", "now", "time", ""}};
  std::map<Change, int> counts;
  for (const Compared& pair : compare_runs(base, outcome.run)) {
    rows.push_back({printable(pair.now->name), duration(pair.before->median()), duration(pair.now->median()),
                    fmt::format("{:+.0f}%", 100 * (pair.ratio() - 1)), std::string(name_of(pair.change))});
    ++counts[pair.change];
  }
  const auto own =
      std::ranges::count_if(outcome.run.timings, [](const Timing& timing) { return !timing.is_baseline(); });
  std::vector<std::string> parts;
  parts.reserve(counts.size() + 1);
  for (const auto& [change, count] : counts) parts.push_back(fmt::format("{} {}", count, name_of(change)));
  if (const int64_t rest = own + 1 - std::ssize(rows); rest > 0)
    parts.push_back(fmt::format("{} not timed in both", rest));
  return text + (rows.size() > 1 ? table(rows) : "") + join(parts) + "\n";
}

std::string bench_json(const BenchOutcome& outcome) {
  const auto entry = [](const Compared& pair) {
    return Json::object(
        {{"name", pair.now->name}, {"change", name_of(pair.change)}, {"ratio", Json::rounded(pair.ratio())}});
  };
  Json json = run_json(outcome.run);
  if (outcome.base) json.set("comparison", Json::list(compare_runs(*outcome.base, outcome.run), entry));
  return json.document();
}

}  // namespace spmdcheck::detail
