// Measures the harness: what it makes of small alterations to rules and kernels that hold.
#pragma once

#include "spmdcheck/kernels/source/source.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"
#include "spmdcheck/rules/sources/sources.h"

namespace spmdcheck::detail {

enum class Alteration : uint8_t {
  dropped_clause,
  changed_placement,
  shifted_dim,
  dropped_atomic,
  dropped_barrier,
  moved_bound,
  flipped_comparison,
};

enum class Fate : uint8_t {
  caught,    ///< refuted at the settings given
  missed,    ///< held at those, and refuted by the recheck
  survived,  ///< held throughout, so unless it is proved, it is right or a hole in the search
  vacuous,   ///< no case could be checked
  invalid,   ///< it does not compile, or the emulator cannot run it
};

std::string_view name_of(Alteration change);
std::string_view name_of(Fate fate);

struct Mutant {
  std::string file;
  int64_t line;
  Alteration change;
  /// The rule, or the line of code, before and after.
  std::string original;
  std::string text;
  Fate fate = Fate::survived;
  /// Up to the first that failed.
  int64_t cases = 0;
  /// How it failed.
  std::string failure = {};
  bool is_proved = false;
};

struct Mutation {
  std::vector<Mutant> mutants;
  /// The results of what does not hold as it stands, and so was not altered.
  std::vector<Result> unsound;
  int recheck = 0;

  int64_t count(Fate fate) const {
    return std::ranges::count_if(mutants, [&](const Mutant& each) { return each.fate == fate; });
  }
};

struct MutationSettings {
  Options options;
  /// A survivor is tried again with another seed and this many times the cases; a rule with the gate's too.
  int recheck;
  TimeBudget::Progress progress;
  /// Whether each mutant of a rule also goes to the prover. If one that is refuted is proved, that is a
  /// fault.
  bool proves = false;
};

struct RuleMutant {
  Mutant mutant;
  Rule rule;
};

/// Each differs from the rule and from the others, and can be read. They lack their file.
std::vector<RuleMutant> mutants_of(const Rule& rule);

/// The sources must hold vetted rules.
Mutation mutate_rules(const std::vector<Source>& sources, const MutationSettings& settings);

/// The built-in kernels or a user's, in the emulator. Throws InputError for a faulty request. This forks.
Mutation mutate_kernels(const KernelRequest& request, const MutationSettings& settings);

std::string mutation_text(const Mutation& mutation, uint64_t seed, double seconds);
std::string mutation_json(const Mutation& mutation, uint64_t seed, double seconds);

/// One alteration to a function that runs on the device. Lines keep their numbers.
struct KernelEdit {
  Mutant mutant;
  size_t offset;
  size_t length;
  std::string replacement;
  /// Of the function.
  int64_t first_line;
  int64_t last_line;

  std::string applied_to(std::string text) const { return text.replace(offset, length, replacement); }
};

std::vector<KernelEdit> edits_of(const SourceFile& file);

}  // namespace spmdcheck::detail
