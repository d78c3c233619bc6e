// The rule and claim parsers. What they accept must read back the same, and be safe to use.
#include "spmdcheck/core/support/files.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/fuzz/targets/makers.h"
#include "spmdcheck/fuzz/targets/text_target.h"
#include "spmdcheck/props/compare/compare.h"
#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/generate/values/values.h"
#include "spmdcheck/props/report/report.h"
#include "spmdcheck/props/subjects/subjects.h"
#include "spmdcheck/rules/sources/sources.h"
#include "spmdcheck/rules/syntax/syntax.h"

namespace spmdcheck::detail {
namespace {

constexpr int64_t kLargestRun = 2000;
constexpr std::string_view kFile = "input";

void read_error(const std::string& error) {
  insist(error.starts_with(std::string(kFile) + ":"), "an error does not name its file");
  const std::string_view first = std::string_view(error).substr(0, error.find('\n'));
  insist(printable(first) == first, "an error is not printable");
}

class CatalogTarget : public TextTarget {
 public:
  CatalogTarget() {
    words.insert(words.end(), {"Shard(dim=-1)", "Partial('max')", "Replicate()"});
    for (const Source& source : Source::catalog()) {
      for (Rule& rule : source.all_rules()) rules.push_back(std::move(rule));
    }
  }

 protected:
  std::vector<Rule> rules;
};

class RuleParser final : public CatalogTarget {
 public:
  RuleParser() {
    words.insert(words.end(),
                 {" // ", " % ", " * ", " - ", " not in ", " in [1, 2]", " or ", " and not ", "[::-1]",
                  "[1:]", ".dtype", ".shape", "True", "dims", " if ", "filled(input, e)", "(1,)"});
  }

  std::string fresh(size_t /*subject*/, Rng& rng) override { return rng.one_of(rules).text; }

  InputResult run(std::string_view input, const Features& /*features*/) override {
    bool answered = false;
    const ErrorSink errors = [&](const std::string& error) {
      answered = true;
      read_error(error);
    };
    for_each_rule({kFile, 1, 1, input}, errors, [&](const Rule& rule) {
      answered = true;
      insist(identity_of(only_rule(rule.text)) == identity_of(rule),
             "a rule's text reads back as another rule");
      insist(identity_of(only_rule(with_guard(rule, rule.guard).text)) == identity_of(rule),
             "a rule changes when it is cut at its guard");
      try_on_calls(rule);
    });
    insist(answered, "there is neither a rule nor an error");
    return {.checked = true};
  }

 private:
  static void try_on_calls(const Rule& rule) {
    const Space space{{&rule}};
    CaseStructure structure;
    for (uint64_t seed = 0; seed < 3; ++seed) {
      RandomChoices choices(seed, rule.numbers);
      draw_structure(space, choices, /*aim=*/seed, structure);
      insist(structure.distance() >= 0, "a guard's distance is negative, or no number");
      if (structure.applies() && structure.footprint < kLargestRun)
        try_case(ValueGenerator(to_claim(space, structure)).fill(seed), /*generated=*/true);
    }
  }
};

class ClaimParser final : public CatalogTarget {
 public:
  ClaimParser() {
    words.insert(words.end(), {R"("dims_mapping": [0, -1], )", R"("partial": [0], )",
                               R"("split": "paddle", )", R"("format": 1, )", R"("label": "\u0000", )",
                               R"("nan")", R"("-inf")", "null", "true", "[]", "{}"});
  }

  std::string fresh(size_t /*subject*/, Rng& rng) override {
    for (CaseStructure structure;;) {
      const Space space{{&rng.one_of(rules)}};
      RandomChoices choices(rng.next());
      draw_structure(space, choices, kAnyWay, structure);
      if (!structure.applies() || structure.footprint > 40) continue;
      const Claim claim = to_claim(space, structure);
      return to_json(rng.percent(50) ? claim : ValueGenerator(claim).fill(rng.next()))
          .substr(0, kLongestInput);
    }
  }

  InputResult run(std::string_view input, const Features& /*features*/) override {
    std::string text(input);
    for (const bool by_line : {false, true}) {
      const File file(text.empty() ? nullptr : fmemopen(text.data(), text.size(), "rb"));
      if (!file) break;
      for_each_claim_text(file.get(), kFile, by_line, read_error, [&](const Excerpt& claim) {
        if (by_line) load_claim(claim, {.placed = false}, /*vet=*/false, read_error);
        if (const auto read = load_claim(claim, {.to_plan = by_line}, /*vet=*/false, read_error);
            read && !by_line)
          use(*read, claim);
      });
    }
    return {.checked = true};
  }

 private:
  static void use(const Claim& claim, const Excerpt& text) {
    const std::string json = to_json(claim);
    insist(to_json(parse_claim(json)) == json, "a claim's JSON reads back as another claim");
    if (footprint(claim) > kLargestRun || !load_claim(text, {}, /*vet=*/true, read_error)) return;
    ValueGenerator generator(claim);
    if (try_case(generator.fill(0), generator.may_skip()).failed()) case_table(generator.current(), "", -1);
  }
};

}  // namespace

std::unique_ptr<Target> rule_parser_target() { return std::make_unique<RuleParser>(); }
std::unique_ptr<Target> claim_parser_target() { return std::make_unique<ClaimParser>(); }

}  // namespace spmdcheck::detail
