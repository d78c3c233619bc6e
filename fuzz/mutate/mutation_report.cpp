#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/fuzz/mutate/mutate.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

constexpr std::array kFates = {Fate::caught, Fate::missed, Fate::survived, Fate::vacuous, Fate::invalid};

/// Of the mutants that were caught, in order.
std::vector<int64_t> cases_to_catch(const Mutation& mutation) {
  std::vector<int64_t> cases;
  for (const Mutant& mutant : mutation.mutants) {
    if (mutant.fate == Fate::caught) cases.push_back(mutant.cases);
  }
  std::sort(cases.begin(), cases.end());
  return cases;
}

int64_t percentile(const std::vector<int64_t>& sorted, size_t percent) {
  return sorted[(sorted.size() * percent + 99) / 100 - 1];
}

/// Of those known to be wrong, if any are.
std::optional<double> catch_rate(const Mutation& mutation) {
  const auto caught = static_cast<double>(mutation.count(Fate::caught));
  const double wrong = caught + static_cast<double>(mutation.count(Fate::missed));
  return wrong > 0 ? std::optional(caught / wrong) : std::nullopt;
}

std::string listing(const Mutation& mutation, std::string_view title, bool (*wanted)(const Mutant&)) {
  std::string text;
  for (const Mutant& mutant : mutation.mutants) {
    if (!wanted(mutant)) continue;
    text += fmt::format("{}:{}: {}\n  - {}\n  + {}\n", printable(mutant.file), mutant.line,
                        name_of(mutant.change), printable(mutant.original), printable(mutant.text));
  }
  return text.empty() ? "" : fmt::format("{}\n{}\n", title, text);
}

std::string counts_text(const Mutation& mutation) {
  std::map<Alteration, std::array<int64_t, kFates.size()>> counts;
  for (const Mutant& mutant : mutation.mutants) ++counts[mutant.change][static_cast<size_t>(mutant.fate)];
  const auto column = [](const auto& cell) { return fmt::format("{:>9}", cell); };
  std::string text = fmt::format("{:<19}{}\n", "", join(names_of(kFates), "", column));
  for (const auto& [change, row] : counts)
    text += fmt::format("{:<19}{}\n", name_of(change), join(row, "", column));
  return text;
}

}  // namespace

std::string_view name_of(Alteration change) {
  constexpr std::array kNames = {"dropped_clause",    "changed_placement", "shifted_dim",
                                 "dropped_atomic",    "dropped_barrier",   "moved_bound",
                                 "flipped_comparison"};
  return kNames[static_cast<size_t>(change)];
}

std::string_view name_of(Fate fate) {
  constexpr std::array kNames = {"caught", "missed", "survived", "vacuous", "invalid"};
  return kNames[static_cast<size_t>(fate)];
}

std::string mutation_text(const Mutation& mutation, uint64_t seed, double seconds) {
  std::string text;
  for (const Result& result : mutation.unsound)
    text +=
        result_text(result, /*colour=*/false) + "  note        it does not hold, so it was not altered\n\n";
  text += listing(mutation,
                  "These hold too, so each is right, or else a hole in the search:", [](const Mutant& m) {
                    return m.fate == Fate::survived && m.change != Alteration::dropped_clause && !m.is_proved;
                  });
  text += listing(mutation, "These are proved:", [](const Mutant& m) {
    return m.is_proved && m.change != Alteration::dropped_clause;
  });
  text += listing(mutation, "These guards are stricter than they need to be:", [](const Mutant& m) {
    return m.fate == Fate::survived && m.change == Alteration::dropped_clause;
  });
  text += listing(mutation, "These are wrong, and only the recheck caught them:", [](const Mutant& m) {
    return m.fate == Fate::missed;
  });
  if (!mutation.mutants.empty()) text += counts_text(mutation) + "\n";

  const std::vector<int64_t> cases = cases_to_catch(mutation);
  text += fmt::format("{} of {} caught", cases.size(), counted(std::ssize(mutation.mutants), "mutant"));
  if (const auto rate = catch_rate(mutation); rate && mutation.recheck > 0)
    text += fmt::format(", which is {:.2f}% of those known to be wrong", 100 * *rate);
  if (!cases.empty()) {
    text += fmt::format("; half within {}, 99% within {}, all within {}",
                        counted(percentile(cases, 50), "case"), percentile(cases, 99), cases.back());
  }
  return text + fmt::format(" ({:.1f} s, seed {})\n", seconds, seed);
}

std::string mutation_json(const Mutation& mutation, uint64_t seed, double seconds) {
  const auto mutant = [](const Mutant& each) {
    return Json::object({{"file", each.file},
                         {"line", each.line},
                         {"change", name_of(each.change)},
                         {"original", each.original},
                         {"mutant", each.text},
                         {"fate", name_of(each.fate)},
                         {"cases", each.cases}})
        .set_if_any("failure", each.failure)
        .set_if_any("proved", each.is_proved);
  };
  Json json = report_head(ReportKind::mutate);
  json.set("seed", seed).set("seconds", Json::rounded(seconds)).set("recheck", mutation.recheck);
  for (const Fate fate : kFates) json.set(name_of(fate), mutation.count(fate));
  const std::optional<double> rate = mutation.recheck > 0 ? catch_rate(mutation) : std::nullopt;
  const std::vector<int64_t> cases = cases_to_catch(mutation);
  return json.set("catch_rate", rate ? Json(*rate) : Json())
      .set("cases_to_catch", cases.empty() ? Json()
                                           : Json::object({{"median", percentile(cases, 50)},
                                                           {"p99", percentile(cases, 99)},
                                                           {"most", cases.back()}}))
      .set("unsound", Json::list(mutation.unsound, result_json))
      .set("mutants", Json::list(mutation.mutants, mutant))
      .document();
}

}  // namespace spmdcheck::detail
