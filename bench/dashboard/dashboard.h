// `spmdcheck report`: results as one HTML page that needs nothing else.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace spmdcheck::detail {

struct DashboardRequest {
  /// Results and folders of them; with none, the usual folder.
  std::vector<std::string> paths;
  std::string output;
  std::string title;
  std::string version;
};

/// Writes the page, and returns a line that says so. `warn` is told of each file that is skipped.
/// Throws InputError if a path does not exist or there is no result, and then writes nothing.
std::string write_dashboard(const DashboardRequest& request,
                            const std::function<void(const std::string&)>& warn);

}  // namespace spmdcheck::detail
