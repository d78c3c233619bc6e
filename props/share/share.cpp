#include "spmdcheck/props/share/share.h"

#include "spmdcheck/core/rng.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/subjects/subjects.h"

namespace spmdcheck::detail {
namespace {

void for_each_subject(const std::vector<Source>& sources,
                      const std::function<void(const Op*, int64_t number, std::string_view text)>& take) {
  for (const Source& source : sources) {
    int64_t number = 0;
    if (source.holds_rules()) {
      source.read_rules(throw_error, [&](const Rule& rule) { take(rule.op, number++, rule.text); });
    } else {
      source.read_claims(throw_error, [&](const Excerpt& claim) { take(nullptr, 0, claim.text); });
    }
  }
}

}  // namespace

ShareDealer::ShareDealer(const std::vector<Share>& levels) {
  for (const Share& share : levels) levels_.push_back({share.index, std::vector<int64_t>(share.count)});
}

std::optional<int64_t> ShareDealer::deal(const Op* op, int64_t number) {
  const int64_t position = dealt_++;
  if (op == nullptr || number % kRulesTogether == 0) {
    for (Level& level : levels_) level.owners.clear();
  }
  for (Level& level : levels_) {
    const auto idlest = std::min_element(level.loads.begin(), level.loads.end()) - level.loads.begin();
    const int64_t owner = level.owners.try_emplace(op, idlest).first->second;
    ++level.loads[owner];
    if (owner != level.own) return std::nullopt;
  }
  return position;
}

int64_t own_count(const std::vector<Source>& sources, ShareDealer dealer) {
  int64_t count = 0;
  for_each_subject(sources, [&](const Op* op, int64_t number, std::string_view) {
    count += dealer.deal(op, number) ? 1 : 0;
  });
  return count;
}

uint64_t fingerprint_of(const std::vector<Source>& sources) {
  uint64_t hash = 0;
  for_each_subject(sources, [&](const Op*, int64_t number, std::string_view text) {
    hash = derive_seed(hash + number, fingerprint(text.substr(0, text.find_last_not_of(" \t\r\n") + 1)));
  });
  return hash;
}

}  // namespace spmdcheck::detail
