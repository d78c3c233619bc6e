#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spmdcheck/props/case.h"
#include "spmdcheck/props/coverage.h"

namespace spmdcheck {

struct Options {
  uint64_t seed = 0;
  /// For each rule or claim. 0 is the default: 10,000 a rule and 1,000 a claim, and fewer where tensors are
  /// large.
  int64_t cases = 0;
  /// A time budget for the whole run, shared evenly; 0 for none. Without `cases`, all of it is used.
  double seconds = 0;
  /// Threads; 0 for one a core. Without a time budget, results do not depend on it.
  int jobs = 0;
  /// For rules, and for claims that name none.
  Split split = Split::chunk;
  /// The folder in which counterexamples are saved as claims; empty for none.
  std::string save_in = {};
  /// Whether to look for a fix to whatever is refuted.
  bool suggest_fixes = true;
};

enum class Verdict : uint8_t {
  holds,    ///< no counterexample among the cases tried; `Result::proof` says whether it is proved too
  refuted,  ///< with a counterexample
  vacuous,  ///< no case could be tried, or too few to mean anything
};

std::string_view name_of(Verdict verdict);

struct Counterexample {
  Case shrunk;
  Outcome outcome;
  /// The rule's variables, as in "d = 0".
  std::string variables = {};
  /// The file it was saved in, if any.
  std::string path = {};
  /// Of a kernel: the case with the outputs that the kernel gave, and the command that takes `path`.
  std::string table = {};
  std::string replay = {};
  /// If `shrunk` is too large to list its values: the claim that draws them, which is saved in its place.
  std::optional<Claim> recipe = {};
  /// Of a kernel that finished: for each output, the piece that each rank gave.
  std::vector<std::vector<Tensor>> kernel_outputs = {};
};

/// Another fault that the search of one kernel found.
struct OtherFinding {
  Counterexample counterexample;
  int64_t checks = 0;
  std::vector<std::string> notes = {};
};

/// Where a parallel program first goes wrong.
struct FirstWrong {
  /// As in "aten.mul".
  std::string op;
  /// As in "layers.0.mlp". Empty for the outermost module, and outside any.
  std::string module;
  /// "forward", "backward", "step" or "loading".
  std::string phase;
  std::string file;
  int64_t line = 0;
  std::string source;
  /// What else the trace shows, such as the last value that was right.
  std::vector<std::string> clues;
};

/// The counterexample to a parallel program, which Python runs.
struct ProgramFault {
  Outcome outcome;
  Mesh mesh;
  /// Its inputs, and what it gave.
  std::string table;
  std::optional<FirstWrong> first_wrong;
  /// The script that shows it again, and the case that later runs replay. Either may be empty.
  std::string reproducer;
  std::string path;
};

/// The calls whose inputs have at most `ndim` dims, each of at most `size`.
struct ShapeBound {
  int ndim;
  int64_t size;
};

/// What came of trying to prove a rule or a claim.
struct Proof {
  bool is_proved = false;
  /// What the proof covers, or why there is none.
  std::string text;
};

struct Result {
  std::string file;
  int64_t line = 0;
  /// The rule as written, or a claim written as a rule.
  std::string rule;
  std::string op;
  std::string label;
  Verdict verdict = Verdict::vacuous;
  /// Cases tried, up to and including the first that failed.
  int64_t checks = 0;
  /// Of a rule or claim that holds.
  Coverage coverage;
  std::optional<Counterexample> counterexample;
  /// What else a reader should know, such as a part of the guard that no case reached.
  std::vector<std::string> notes;
  /// Of a kernel: where it ran, such as "emulator", and its communicator, if it had one.
  std::string backend;
  std::string comm;
  /// Whether it is the result of a claim, and not of a rule.
  bool is_claim = false;
  bool is_program = false;
  /// Of a rule: whether the search found no case for it, or for some side of its guard.
  bool is_out_of_reach = false;
  /// Of what is refuted: the same with a guard, or else the nearest placements, checked to hold. Or empty.
  std::string fix;
  /// From `gate`: how many of the checks were saved cases, and how many were all the cases within `bounds`.
  int64_t replayed = 0;
  int64_t enumerated = 0;
  std::vector<ShapeBound> bounds;
  /// From `gate`: it does not hold, but is listed as a known failure.
  bool known = false;
  /// Its place among the results of a whole run, if the run was shared out. Or -1.
  int64_t position = -1;
  /// From `gate`: the files of the saved cases that were replayed.
  std::vector<std::string> replayed_files;
  /// Of a kernel that holds: the dtypes of the values that it was checked on.
  std::vector<DType> dtypes;
  /// Of a kernel that is refuted: its faults besides the gravest, which is `counterexample`.
  std::vector<OtherFinding> other_findings;
  /// Of a parallel program that is refuted, in place of `counterexample`.
  std::optional<ProgramFault> program_fault;
  /// Of a user's kernel that holds in the emulator: its device code that never ran, as "file:line" or
  /// "file:first-last".
  std::vector<std::string> unreached_lines;
  /// Of what is not refuted, and of the fix to what is, if a proof was tried.
  std::optional<Proof> proof;
  std::optional<Proof> fix_proof;
  /// Of a claim that is too large to run: the one that the cases were of.
  std::optional<Claim> smaller_claim;
};

// Each of these throws InputError, listing every fault, before it checks anything.

/// The text must hold exactly one rule.
Result check_rule(std::string_view rule, const Options& options = {});
/// Rules one a line. Those that hold are also tried together.
std::vector<Result> check_rules(std::string_view rules, const Options& options = {});
Result check_claim(const Claim& claim, const Options& options = {});
/// A rule file, a claim file, or a folder of them.
std::vector<Result> check_path(const std::string& path, const Options& options = {});
std::vector<Result> check_catalog(const Options& options = {});

/// As `check_rules` and `check_claim`, with fewer cases, and then a proof of whatever is not refuted.
/// They fork, and throw std::logic_error if a proof and the search disagree.
std::vector<Result> prove_rules(std::string_view rules, const Options& options = {});
Result prove_claim(const Claim& claim, const Options& options = {});

/// The report that `spmdcheck check` prints.
std::string to_string(const Result& result);

}  // namespace spmdcheck
