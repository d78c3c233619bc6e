// JSON reports, read back and merged.
#pragma once

#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {

struct SavedReport {
  /// Where it came from, for messages.
  std::string name;
  std::vector<Result> results;
  /// With nothing counted.
  Summary summary;
};

// These throw InputError, with the line and the cause.

SavedReport read_report(const std::string& name, std::string_view json);
/// The inverse of `result_json`.
Result read_result(std::string_view json);

class JsonNode;
/// The same, within a document. Throws JsonFault.
Result result_of(const JsonNode& node);

/// Of a whole document. Throws JsonFault if it is no report.
ReportKind kind_of(const JsonNode& root);

/// One report from every share of a run, each once. Throws InputError if they are not that.
SavedReport merged(std::vector<SavedReport> shares);

}  // namespace spmdcheck::detail
