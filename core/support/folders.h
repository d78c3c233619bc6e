#pragma once

#include <functional>
#include <string>
#include <system_error>
#include <vector>

namespace spmdcheck::detail {

/// All that is not a folder under `folder`, sorted. Links are followed, and each folder is read once. Hidden
/// files and folders are passed over, but for any named `wanted`. `fail` gets each path that cannot be read,
/// a link that leads nowhere among them.
std::vector<std::string> files_under(const std::string& folder,
                                     const std::function<void(const std::string&, std::error_code)>& fail,
                                     std::string_view wanted = {});

/// For a path that does not exist: one that does, and that differs by a slip of the fingers. Or empty.
std::string likely_meant(const std::string& path);

}  // namespace spmdcheck::detail
