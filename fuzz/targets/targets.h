// What is fuzzed. The same targets run in the program, and under libFuzzer with sanitizers.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/props/check.h"
#include "spmdcheck/props/generate/generate.h"
#include "spmdcheck/props/subjects/kernels/kernels.h"

namespace spmdcheck::detail {

inline constexpr size_t kLongestInput = 4096;

enum class TargetKind : uint8_t {
  rules,
  claims,
  kernel,
  redistribute,
  plan,
  rule_parser,
  claim_parser,
  ptx_parser
};

/// One line of the report: a rule, a claim, a kernel under a rule, or a part of spmdcheck.
struct TargetSubject {
  std::string file;
  int64_t line = 1;
  /// The rule or claim as written, and as the report shows it.
  std::string text;
  std::string shown;
  std::string op = {};
  std::string label = {};
  /// How many random cases come before the fuzzer's.
  int64_t first_cases = 0;
  /// False for a claim that is one case, or too large to run under sanitizers.
  bool is_fuzzed = true;

  static void fields(auto& self, auto& visit) {
    visit(self.file, self.line, self.text, self.shown, self.op, self.label, self.first_cases, self.is_fuzzed);
  }
};

/// All that another process needs to make a target.
struct TargetSpec {
  /// Also the name of its folder in the corpus.
  std::string name;
  TargetKind kind = TargetKind::rules;
  Split split = Split::chunk;
  std::vector<TargetSubject> subjects = {};
  /// A built-in kernel's name; or else the flags of a user's, and what it compiled to.
  std::string kernel = {};
  std::string source = {};
  std::string op = {};
  std::string rule = {};
  std::string guard = {};
  std::string module = {};
  std::vector<int64_t> numbers = {};
  CompileOptions compile = {};
  bool is_strided = false;

  static void fields(auto& self, auto& visit) {
    visit(self.name, self.kind, self.split, self.subjects, self.kernel, self.source, self.op, self.rule,
          self.guard, self.module, self.numbers, self.compile, self.is_strided);
  }
};

/// Counters that the fuzzer reads as it does those of code coverage.
class Features {
 public:
  /// With no counters, nothing is kept.
  explicit Features(std::span<uint8_t> counters = {}) : counters_(counters) {}

  template <class... Parts>
  void add(Parts... parts) const {
    uint64_t hash = 0;
    ((hash = derive_seed(hash, static_cast<uint64_t>(parts))), ...);
    if (!counters_.empty()) counters_[hash % counters_.size()] = 1;
  }

  /// What kinds of case a coverage of one case has.
  void add_kinds(size_t subject, const Coverage& one) const;

 private:
  std::span<uint8_t> counters_;
};

/// How one input fared.
struct InputResult {
  size_t subject = 0;
  /// Whether something was checked, and of what kinds it was.
  bool checked = false;
  Coverage coverage = {};
  /// Empty unless it failed. Failures that share it are one finding.
  std::string cause = {};
  Outcome outcome = {};
  /// False if the input should stay out of the corpus.
  bool is_useful = true;
};

/// Any bytes are an input.
class Target {
 public:
  Target() = default;
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  virtual ~Target() = default;

  /// A fault that it cannot put down to a rule or a kernel is an exception.
  virtual InputResult run(std::string_view input, const Features& features) = 0;

  /// Of a subject that is open.
  virtual std::string fresh(size_t subject, Rng& rng) = 0;
  virtual std::string mutated(std::string_view input, Rng& rng) = 0;
  /// Whether libFuzzer's own edits of bytes make sense too.
  virtual bool takes_text() const { return false; }
  /// Smaller inputs, the boldest first.
  virtual std::vector<std::string> simpler(std::string_view input) = 0;

  /// Shows an input without running it: as a counterexample, or else in a note. Returns its subject.
  virtual size_t show(std::string_view input, Result& result) = 0;
  /// For an input that `run` gave a cause for: a shrunk counterexample, with its notes and its fix.
  virtual void refute(std::string_view /*input*/, const Options& /*options*/, Result& /*result*/) {}
};

/// `closed` has a flag for each subject that needs no more cases; one at least must be open. A kernel's
/// target forks, so make it while no other thread is at work.
std::unique_ptr<Target> make_target(const TargetSpec& spec, const std::vector<uint8_t>& closed);

// The inputs of every target but the parsers. docs/fuzzing.md has their format, which corpora depend on.

struct TapeInput {
  /// The subject's key, and then those of the rules on up to two earlier mesh axes; 0 for none.
  std::array<uint32_t, 3> keys = {};
  uint64_t value_seed = 0;
  /// Its steps lack their ranges until it has been replayed.
  Tape tape = {};
};

TapeInput decoded(std::string_view bytes);
std::string encoded(const TapeInput& input);

/// Inputs name a subject by its text, so that they keep their meaning when a file's lines move.
class SubjectKeys {
 public:
  SubjectKeys(const TargetSpec& spec, std::vector<uint8_t> closed);

  uint32_t key_of(size_t subject) const { return keys_[subject]; }
  /// The key of a subject that is gone stands for some other.
  size_t subject_of(uint32_t key) const;
  bool is_open(size_t subject) const { return closed_[subject] == 0; }
  size_t any_open(Rng& rng) const { return rng.one_of(open_); }

 private:
  std::vector<uint32_t> keys_;
  std::vector<uint8_t> closed_;
  std::vector<size_t> open_;
};

/// Edits a few steps of a tape that has been replayed, or drops some for a replay to draw again.
void stir(Tape& tape, std::span<const double> mentioned, Rng& rng);

/// The input with each of `simpler_tapes`; its tape must have been replayed.
std::vector<std::string> simpler_inputs(TapeInput input);

/// Runs a module's kernels in the emulator, in one child process. If there are `host_lines`, it adds those
/// that run.
KernelHarness emulator_harness(const std::string& module, Comm comm, bool is_strided,
                               std::vector<std::string>* host_lines = nullptr);

}  // namespace spmdcheck::detail
