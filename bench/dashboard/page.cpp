#include "spmdcheck/bench/dashboard/page.h"

#include <fmt/core.h>

#include "spmdcheck/bench/timing/timing.h"
#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos; text.remove_prefix(at + from.size()))
    result.append(text.substr(0, at)).append(to);
  return result.append(text);
}

/// In the order of dashboard.cmake.
std::string parts_ending(std::string_view ending) {
  std::string text;
  for (const Resource& each : bench_resources()) {
    if (each.name.starts_with("page/") && each.name.ends_with(ending)) text += each.bytes;
  }
  return text;
}

}  // namespace

bool has_chart_library() { return !bench_resource("chart.js").empty(); }

std::string page_html(std::string_view title, std::string_view data) {
  // Without its map, the comment that names one would only make a debugger ask for it.
  std::string_view charts = bench_resource("chart.js");
  charts = charts.substr(0, charts.rfind("//# sourceMappingURL"));
  // A `<` can only be within a JSON string, where the escape means the same and ends no element.
  return fmt::format(fmt::runtime(bench_resource("page/page.html")),
                     fmt::arg("title", replaced(replaced(printable(title), "&", "&amp;"), "<", "&lt;")),
                     fmt::arg("style", parts_ending(".css")),
                     fmt::arg("data", replaced(data, "<", "\\u003c")),
                     fmt::arg("charts", replaced(charts, "</script", "<\\/script")),
                     fmt::arg("script", parts_ending(".js")));
}

}  // namespace spmdcheck::detail
