#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/rules/json/json.h"

namespace spmdcheck::detail {
namespace {

constexpr int kFormat = 1;
constexpr double kMilliseconds = 1e3;

Json timing_json(const Timing& timing, const BenchRun& run) {
  Json json = Json::object({{"name", timing.name},
                            {"run_name", timing.name},
                            {"run_type", "iteration"},
                            {"repetitions", 1},
                            {"repetition_index", 0},
                            {"threads", 1}});
  const auto milliseconds = [](double seconds) { return Json::rounded(seconds * kMilliseconds); };
  if (timing.error.empty()) {
    const double rate = static_cast<double>(timing.bytes) / timing.median();
    json.set("iterations", timing.iterations)
        .set("real_time", milliseconds(timing.median()))
        .set("cpu_time", milliseconds(timing.median()))
        .set("time_unit", "ms")
        .set("spread", Json::rounded(timing.spread()))
        .set("samples", Json::list(timing.samples, milliseconds))
        .set("bytes_per_second", Json::rounded(rate))
        .set("copy_fraction", Json::rounded(rate / run.copy_rate));
  } else {
    json.set("error_occurred", true).set("error_message", timing.error);
  }
  json.set("workload", timing.workload)
      .set("op", timing.op)
      .set("implementation", timing.implementation)
      .set("variant", timing.variant)
      .set("call", timing.call)
      .set("dtype", timing.dtype)
      .set_if_any("index", timing.index)
      .set("ranks", timing.ranks)
      .set("elements", timing.elements)
      .set("bytes", timing.bytes)
      .set("bytes_communicated", timing.bytes_communicated)
      .set("input_bytes", timing.input_bytes);
  if (timing.scratch_bytes >= 0) json.set("scratch_bytes", timing.scratch_bytes);
  return json;
}

int64_t count_at(const JsonNode& node, const std::string& key, int64_t otherwise, int64_t most = INT64_MAX) {
  const std::optional<JsonNode> value = node.find(key);
  if (value && (value->integer() < 0 || value->integer() > most))
    value->fail(fmt::format("expected a number from 0 to {}", most));
  return value ? value->integer() : otherwise;
}

double positive(const JsonNode& node) {
  if (!(node.real() > 1e-30 && node.real() < 1e30)) node.fail("expected a number above 0");
  return node.real();
}

Timing timing_of(const JsonNode& node) {
  Timing timing{.name = node.at("name").text(),
                .workload = node.at("workload").text(),
                .op = node.at("op").text(),
                .implementation = node.at("implementation").text(),
                .variant = node.at("variant").text(),
                .call = node.text_at("call"),
                .dtype = node.text_at("dtype"),
                .index = node.text_at("index"),
                .ranks = static_cast<int>(count_at(node, "ranks", 1, kMaxRanks)),
                .elements = count_at(node, "elements", 0),
                .bytes = count_at(node, "bytes", 0),
                .bytes_communicated = count_at(node, "bytes_communicated", 0),
                .input_bytes = count_at(node, "input_bytes", 0),
                .scratch_bytes = count_at(node, "scratch_bytes", -1),
                .iterations = count_at(node, "iterations", 0),
                .error = node.text_at("error_message")};
  if (!timing.error.empty()) return timing;
  const JsonNode samples = node.at("samples");
  if (samples.size() == 0) samples.fail("a timing needs at least one sample");
  for (size_t i = 0; i < samples.size(); ++i) timing.samples.push_back(positive(samples[i]) / kMilliseconds);
  // Other tools read and write only `real_time`, so it is the figure, and the samples give the spread.
  const std::optional<JsonNode> stated = node.find("real_time");
  const double scale = stated ? positive(*stated) / kMilliseconds / timing.median() : 1;
  for (double& sample : timing.samples) sample *= std::abs(scale - 1) > 1e-4 ? scale : 1;
  return timing;
}

BenchRun run_of(const JsonNode& root) {
  const JsonNode context = root.at("context");
  if (const JsonNode format = context.at("spmdcheck_format"); format.integer() != kFormat)
    format.fail(fmt::format("this spmdcheck reads format {} of benchmark results", kFormat));
  BenchRun run{.date = context.at("date").text(),
               .commit = context.text_at("commit"),
               .build = context.text_at("build"),
               .machine = context.at("machine").text(),
               .backend = context.at("backend").text(),
               .threads = static_cast<int>(count_at(context, "threads", 0, INT32_MAX)),
               .copy_rate = positive(context.at("copy_bytes_per_second")),
               .torch = context.text_at("torch")};
  if (run.backend != "cpu" && run.backend != "cuda")
    context.at("backend").fail("only the cpu and cuda back ends have timings");
  const std::string seed = context.text_at("seed");
  std::from_chars(seed.data(), seed.data() + seed.size(), run.seed);
  const JsonNode timings = root.at("benchmarks");
  for (size_t i = 0; i < timings.size(); ++i) run.timings.push_back(timing_of(timings[i]));
  for (const JsonNode& failure : root.items_at("failures")) run.failures.push_back(result_of(failure));
  return run;
}

}  // namespace

double Timing::quantile(double fraction) const {
  std::vector<double> sorted = samples;
  std::sort(sorted.begin(), sorted.end());
  const double at = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(at);
  const double low = sorted.at(below);
  return low + (at - static_cast<double>(below)) * (sorted[std::min(below + 1, sorted.size() - 1)] - low);
}

const Timing* BenchRun::find(const std::string& workload, const std::string& variant,
                             const std::string& implementation) const {
  for (const Timing& timing : timings) {
    if (timing.workload == workload && timing.variant == variant && timing.implementation == implementation)
      return timing.error.empty() ? &timing : nullptr;
  }
  return nullptr;
}

Json run_json(const BenchRun& run) {
  Json context = Json::object({{"spmdcheck_format", kFormat},
                               {"date", run.date},
                               {"commit", run.commit},
                               {"build", run.build},
                               {"machine", run.machine},
                               {"backend", run.backend},
                               {"threads", run.threads},
                               {"seed", std::to_string(run.seed)},
                               {"copy_bytes_per_second", Json::rounded(run.copy_rate)}});
  context.set_if_any("torch", run.torch);
  for (const auto& [key, value] : run.host) context.set(key, Json::parse(value));
  return report_head(ReportKind::bench)
      .set("context", context)
      .set("benchmarks", Json::list(run.timings, [&](const Timing& each) { return timing_json(each, run); }))
      .set("failures", Json::list(run.failures, result_json));
}

BenchRun read_run(const std::string& name, std::string_view json) {
  BenchRun run;
  read_json_file(name, json, [&](const JsonNode& root) { run = run_of(root); });
  return run;
}

}  // namespace spmdcheck::detail
