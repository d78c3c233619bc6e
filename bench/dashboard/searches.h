// The results of `audit` and `mutate`, which have formats of their own.
#pragma once

#include "spmdcheck/core/support/json.h"
#include "spmdcheck/props/check.h"

namespace spmdcheck::detail {

class JsonNode;

/// It is read straight into what the page takes, so that a fault anywhere skips the whole file.
struct SavedAudit {
  std::string name;
  Json json;
};

struct SavedMutation {
  std::string name;
  Json json;
  /// What did not hold before it was altered.
  std::vector<Result> unsound;
};

// These throw JsonFault.

SavedAudit audit_of(const std::string& name, const JsonNode& root);
SavedMutation mutation_of(const std::string& name, const JsonNode& root);

}  // namespace spmdcheck::detail
