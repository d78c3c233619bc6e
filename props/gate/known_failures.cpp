#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/gate/gate.h"

namespace spmdcheck::detail {
namespace {

constexpr std::string_view kLabel = "label:";

std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(" \t") + 1));
}

std::string label_key(std::string_view label) { return std::string(kLabel) + trimmed(label); }

}  // namespace

KnownFailures::KnownFailures(const Source& source, const ErrorSink& errors) : file_(source.name()) {
  if (!source.holds_rules()) {
    errors(printable(file_) +
           ":1:1: known failures are not JSON: each line is a rule, or 'label:' and a claim's label");
    return;
  }
  source.read_text(errors, [&](const Excerpt& text) {
    for_each_line(text, [&](const Excerpt& line) {
      std::vector<Problem> problems;
      if (const std::string entry = trimmed(line.text); entry.starts_with(kLabel)) {
        entries_.try_emplace(label_key(entry.substr(kLabel.size())), Entry{line.line, entry});
      } else if (const std::optional<Rule> rule = parse_rule(line.text, problems)) {
        entries_.try_emplace(identity_of(*rule), Entry{line.line, rule->text});
      }
      for (const Problem& problem : problems) errors(format_problem(line, problem));
    });
  });
}

void KnownFailures::mark(Result& result) {
  if (entries_.empty()) return;
  std::vector<Problem> ignored;
  const std::optional<Rule> rule = result.is_claim ? std::nullopt : parse_rule(result.rule, ignored);
  for (const std::string& key :
       {rule ? identity_of(*rule) : "", result.label.empty() ? "" : label_key(result.label)}) {
    const auto entry = entries_.find(key);
    if (entry == entries_.end()) continue;
    result.known = result.verdict != Verdict::holds;
    (result.known ? entry->second.failed : entry->second.held) = true;
  }
}

std::vector<Notice> KnownFailures::stale() const {
  std::vector<Notice> notices;
  for (const auto& [key, entry] : entries_) {
    if (!entry.failed) notices.push_back({file_, entry.line, entry.text, entry.held});
  }
  std::sort(notices.begin(), notices.end(), [](const Notice& a, const Notice& b) { return a.line < b.line; });
  return notices;
}

}  // namespace spmdcheck::detail
