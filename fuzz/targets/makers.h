#pragma once

#include "spmdcheck/fuzz/targets/targets.h"

namespace spmdcheck::detail {

// The spec must outlive its target.
std::unique_ptr<Target> rules_target(const TargetSpec& spec, const std::vector<uint8_t>& closed);
std::unique_ptr<Target> claims_target(const TargetSpec& spec, const std::vector<uint8_t>& closed);
std::unique_ptr<Target> kernel_target(const TargetSpec& spec, const std::vector<uint8_t>& closed);

std::unique_ptr<Target> redistribute_target();
std::unique_ptr<Target> plan_target();
std::unique_ptr<Target> rule_parser_target();
std::unique_ptr<Target> claim_parser_target();
std::unique_ptr<Target> ptx_parser_target();

/// For a property of spmdcheck's own.
inline void insist(bool holds, const char* otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

}  // namespace spmdcheck::detail
