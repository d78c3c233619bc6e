#include "spmdcheck/bench/timing/record.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/saved_report.h"
#include "spmdcheck/rules/claims/json_node.h"

namespace spmdcheck::detail {
namespace {

constexpr int kFormat = 1;
constexpr double kMilliseconds = 1e3;

std::string timing_json(const Timing& timing, const BenchRun& run) {
  std::string json = fmt::format(
      R"({{"name": {0}, "run_name": {0}, "run_type": "iteration", "repetitions": 1, "repetition_index": 0, )"
      R"("threads": 1)",
      json_string(timing.name));
  const auto add = [&](std::string_view key, const auto& value) {
    json += fmt::format(R"(, "{}": {})", key, value);
  };
  const auto figure = [](double value) { return fmt::format("{:.6g}", value); };
  const auto milliseconds = [&](double seconds) { return figure(seconds * kMilliseconds); };
  if (timing.error.empty()) {
    const double rate = static_cast<double>(timing.bytes) / timing.median();
    add("iterations", timing.iterations);
    add("real_time", milliseconds(timing.median()));
    add("cpu_time", milliseconds(timing.median()));
    add("time_unit", json_string("ms"));
    add("spread", figure(timing.spread()));
    add("samples", "[" + join(timing.samples, ", ", milliseconds) + "]");
    add("bytes_per_second", figure(rate));
    add("copy_fraction", figure(rate / run.copy_rate));
  } else {
    add("error_occurred", true);
    add("error_message", json_string(timing.error));
  }
  add("workload", json_string(timing.workload));
  add("op", json_string(timing.op));
  add("implementation", json_string(timing.implementation));
  add("variant", json_string(timing.variant));
  add("call", json_string(timing.call));
  add("dtype", json_string(timing.dtype));
  if (!timing.index.empty()) add("index", json_string(timing.index));
  add("ranks", timing.ranks);
  add("elements", timing.elements);
  add("bytes", timing.bytes);
  add("bytes_communicated", timing.bytes_communicated);
  add("input_bytes", timing.input_bytes);
  if (timing.scratch_bytes >= 0) add("scratch_bytes", timing.scratch_bytes);
  return json + "}";
}

std::string text_at(const JsonNode& node, const std::string& key) {
  const std::optional<JsonNode> value = node.find(key);
  return value ? value->text() : "";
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
                .call = text_at(node, "call"),
                .dtype = text_at(node, "dtype"),
                .index = text_at(node, "index"),
                .ranks = static_cast<int>(count_at(node, "ranks", 1, kMaxRanks)),
                .elements = count_at(node, "elements", 0),
                .bytes = count_at(node, "bytes", 0),
                .bytes_communicated = count_at(node, "bytes_communicated", 0),
                .input_bytes = count_at(node, "input_bytes", 0),
                .scratch_bytes = count_at(node, "scratch_bytes", -1),
                .iterations = count_at(node, "iterations", 0),
                .error = text_at(node, "error_message")};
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
               .commit = text_at(context, "commit"),
               .build = text_at(context, "build"),
               .machine = context.at("machine").text(),
               .backend = context.at("backend").text(),
               .threads = static_cast<int>(count_at(context, "threads", 0, INT32_MAX)),
               .copy_rate = positive(context.at("copy_bytes_per_second")),
               .torch = text_at(context, "torch")};
  if (run.backend != "cpu" && run.backend != "cuda")
    context.at("backend").fail("only the cpu and cuda back ends have timings");
  const std::string seed = text_at(context, "seed");
  std::from_chars(seed.data(), seed.data() + seed.size(), run.seed);
  const JsonNode timings = root.at("benchmarks");
  for (size_t i = 0; i < timings.size(); ++i) run.timings.push_back(timing_of(timings[i]));
  if (const std::optional<JsonNode> failures = root.find("failures")) {
    for (size_t i = 0; i < failures->size(); ++i) run.failures.push_back(result_of((*failures)[i]));
  }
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

std::string to_json(const BenchRun& run) {
  std::string context = fmt::format(
      R"("spmdcheck_format": {}, "date": {}, "commit": {}, "build": {}, "machine": {}, "backend": {}, )"
      R"("threads": {}, "seed": "{}", "copy_bytes_per_second": {:.6g})",
      kFormat, json_string(run.date), json_string(run.commit), json_string(run.build),
      json_string(run.machine), json_string(run.backend), run.threads, run.seed, run.copy_rate);
  if (!run.torch.empty()) context += R"(, "torch": )" + json_string(run.torch);
  for (const auto& [key, value] : run.host) context += fmt::format(", {}: {}", json_string(key), value);
  return fmt::format("{{\"context\": {{{}}},\n\"benchmarks\": [\n {}\n],\n\"failures\": [{}]}}\n", context,
                     join(run.timings, ",\n ", [&](const Timing& each) { return timing_json(each, run); }),
                     join(run.failures, ",\n ", result_json));
}

BenchRun read_run(const std::string& name, std::string_view json) {
  BenchRun run;
  read_json_file(name, json, [&](const JsonNode& root) { run = run_of(root); });
  return run;
}

}  // namespace spmdcheck::detail
