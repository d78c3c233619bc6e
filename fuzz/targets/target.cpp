#include "spmdcheck/fuzz/targets/makers.h"

namespace spmdcheck::detail {

void Features::add_kinds(size_t subject, const Coverage& one) const {
  enum Kind : uint8_t { kPieces = 1, kPattern, kMesh };
  add(kPieces, subject, one.uneven, one.empty, one.colliding, one.tied);
  for (size_t pattern = 0; pattern < one.patterns.size(); ++pattern) {
    if (one.patterns[pattern] > 0) add(kPattern, subject, pattern, one.uneven);
  }
  for (const auto& [mesh, count] : one.meshes) {
    add(kMesh, subject, mesh.size(), mesh.back());
    add(kMesh, mesh.size(), mesh[0], mesh.back(), one.empty);
  }
}

std::unique_ptr<Target> make_target(const TargetSpec& spec, const std::vector<uint8_t>& closed) {
  switch (spec.kind) {
    case TargetKind::rules:
      return rules_target(spec, closed);
    case TargetKind::claims:
      return claims_target(spec, closed);
    case TargetKind::kernel:
      return kernel_target(spec, closed);
    case TargetKind::redistribute:
      return redistribute_target();
    case TargetKind::plan:
      return plan_target();
    case TargetKind::rule_parser:
      return rule_parser_target();
    case TargetKind::ptx_parser:
      return ptx_parser_target();
    case TargetKind::claim_parser:
      break;
  }
  return claim_parser_target();
}

}  // namespace spmdcheck::detail
