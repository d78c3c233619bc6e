// The known name that a user most likely meant.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>

#include "spmdcheck/core/support/text.h"

namespace spmdcheck::detail {
namespace {

constexpr size_t kLongestName = 60;

/// Each line has the names that frameworks give to one thing.
constexpr std::array<std::string_view, 19> kSynonyms = {" float64 double fp64 f64 ",
                                                        " float32 float fp32 f32 single ",
                                                        " float16 half fp16 f16 ",
                                                        " bfloat16 bf16 ",
                                                        " int64 long i64 s64 ",
                                                        " int32 int i32 s32 ",
                                                        " bool boolean pred i1 ",
                                                        " avg mean average ",
                                                        " sum add ",
                                                        " prod product mul multiply ",
                                                        " max amax maximum ",
                                                        " min amin minimum ",
                                                        " reshape view unsafe_view ",
                                                        " to to_copy cast astype ",
                                                        " vector_norm linalg_vector_norm norm ",
                                                        " layer_norm native_layer_norm ",
                                                        " softmax_backward softmax_backward_data ",
                                                        " embedding_backward embedding_dense_backward ",
                                                        " nll_loss nll_loss_forward "};

std::string lowered(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

/// The same name, or another framework's word for it. `word` is in lower case.
const std::string* same_thing(std::string_view word, const std::vector<std::string>& known) {
  word.remove_prefix(std::min(word.find_first_not_of('_'), word.size()));
  word = word.substr(0, word.find_last_not_of('_') + 1);
  for (const std::string& candidate : known) {
    if (lowered(candidate) == word) return &candidate;
  }
  for (const std::string_view line : kSynonyms) {
    const auto lists = [&](std::string_view name) {
      return line.find(fmt::format(" {} ", name)) != line.npos;
    };
    const auto found = std::ranges::find_if(known, lists);
    if (lists(word) && found != known.end()) return &*found;
  }
  return nullptr;
}

/// Of "aten.add.scalar" or "torch.float32": one part, or a part with the overload that follows it.
const std::string* named_in_path(std::string_view path, const std::vector<std::string>& known) {
  std::vector<std::string_view> parts;
  for (size_t begin = 0, end = 0; end != path.npos; begin = end + 1) {
    end = path.find_first_of(".:", begin);
    parts.push_back(path.substr(begin, end - begin));
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::string* found =
        i + 1 < parts.size() ? same_thing(fmt::format("{}_{}", parts[i], parts[i + 1]), known) : nullptr;
    if (found == nullptr) found = same_thing(parts[i], known);
    if (found != nullptr) return found;
  }
  return nullptr;
}

/// int8 and uint32 are types of their own, and no slips for int32.
bool is_another_type(std::string_view name) {
  return name.starts_with("uint") || name.starts_with("complex") || name.starts_with("float8") ||
         name == "int4" || name == "int8" || name == "int16";
}

const std::string* nearest(std::string_view name, const std::vector<std::string>& known) {
  const std::string* best = nullptr;
  size_t least = kLongestName;
  for (const std::string& candidate : known) {
    const std::string other = lowered(candidate);
    const size_t edits = edit_distance(name, other);
    const bool related = 2 * edits <= std::max(name.size(), other.size()) ||
                         (name.size() > 2 && other.find(name) != other.npos) ||
                         (other.size() > 2 && name.find(other) != name.npos);
    if (related && edits < least) {
      least = edits;
      best = &candidate;
    }
  }
  return best;
}

}  // namespace

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t change = a[i - 1] == b[j - 1] ? 0 : 1;
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

std::string did_you_mean(std::string_view name, const std::vector<std::string>& known) {
  const std::string word = lowered(name);
  if (word.size() > kLongestName || is_another_type(word)) return "";
  const std::string* meant = same_thing(word, known);
  // A framework's full name is pasted, not mistyped, so a name that is merely near it is something else.
  if (meant == nullptr)
    meant = word.find_first_of(".:") != word.npos ? named_in_path(word, known) : nearest(word, known);
  return meant != nullptr ? fmt::format("; did you mean '{}'?", *meant) : "";
}

std::string unknown_name(std::string_view what, std::string_view name,
                         const std::vector<std::string>& known) {
  const std::string hint = did_you_mean(name, known);
  const std::string choices = known.empty() ? "There are none" : "Expected one of: " + join(known);
  return fmt::format("unknown {} {}{} {}", what, in_quotes(name), hint.empty() ? "." : hint, choices);
}

}  // namespace spmdcheck::detail
