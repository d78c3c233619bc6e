#pragma once

#include <span>
#include <string_view>

namespace spmdcheck::detail {

struct CatalogFile {
  std::string_view name;
  std::string_view text;
};

/// The files of rules/catalog. The build generates the definition.
std::span<const CatalogFile> catalog_files();

}  // namespace spmdcheck::detail
