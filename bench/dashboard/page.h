// The page's markup, with its styles, scripts and data inside it.
#pragma once

#include <string>
#include <string_view>

namespace spmdcheck::detail {

bool has_chart_library();

/// `data` is the JSON that the scripts in page/ draw.
std::string page_html(std::string_view title, std::string_view data);

}  // namespace spmdcheck::detail
