// Sharing a run's rules and claims between processes that each read all of them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace spmdcheck {
struct Op;
}

namespace spmdcheck::detail {

class Source;

/// So many rules of a file, in a row, are tried together.
inline constexpr int64_t kRulesTogether = 256;

struct Share {
  int index = 0;
  int count = 1;
};

/// Deals out rules and claims, the same way in every process. Rules that are tried together stay together, so
/// results are those of a run that is not shared.
class ShareDealer {
 public:
  /// Each level shares out what the one before it keeps.
  explicit ShareDealer(const std::vector<Share>& levels);

  /// Takes the next rule's op and its number in its file, or null for a claim. Gives its position in the
  /// whole run, if it is this process's.
  std::optional<int64_t> deal(const Op* op, int64_t number);

 private:
  struct Level {
    int own;
    std::vector<int64_t> loads;
    std::map<const Op*, int64_t> owners = {};
  };

  std::vector<Level> levels_;
  int64_t dealt_ = 0;
};

/// How many of the sources' rules and claims `dealer` would keep.
int64_t own_count(const std::vector<Source>& sources, ShareDealer dealer);

/// Of their text, wherever it was read from.
uint64_t fingerprint_of(const std::vector<Source>& sources);

}  // namespace spmdcheck::detail
