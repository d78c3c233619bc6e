#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

std::string painted(std::string_view text, Verdict verdict, bool colour) {
  const int code = verdict == Verdict::holds ? 32 : verdict == Verdict::refuted ? 31 : 33;
  return colour ? fmt::format("\x1b[1;{}m{}\x1b[0m", code, text) : std::string(text);
}

std::string_view how_it_fails(Status status) {
  constexpr std::array kWays = {"",
                                "wrong values, no error raised",
                                "wrong shape, no error raised",
                                "the op fails on a rank's pieces",
                                "",
                                "a data race",
                                "an out-of-bounds or illegal access",
                                "a read of uninitialised memory",
                                "an output is left uninitialised",
                                "a divergent barrier",
                                "a hang",
                                "the ranks disagree on a collective",
                                "a call that breaks the rules of CUDA or NCCL",
                                "a crash",
                                "it is not deterministic",
                                "a launch that a GPU refuses"};
  return kWays[static_cast<size_t>(status)];
}

std::string where_it_ran(const std::string& backend, const std::string& comm) {
  return printable(backend) + (comm.empty() ? "" : ", " + comm);
}

/// Every line is indented, and all but the first a little more.
std::string message_text(std::string_view message, bool colour) {
  std::string text;
  for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
    end = message.find('\n', start);
    const std::string line = printable(message.substr(start, end - start));
    text += (start == 0 ? "  " + painted(line, Verdict::refuted, colour) : "    " + line) + "\n";
  }
  return text;
}

std::string meshes_text(const std::map<Mesh, int64_t>& meshes) {
  if (meshes.size() == 1) return "all on mesh " + to_string(meshes.begin()->first);
  std::array<int64_t, kMaxAxes> by_axes{};
  std::vector<int> ranks;
  for (const auto& [mesh, count] : meshes) {
    by_axes[mesh.size() - 1] += count;
    if (mesh.size() == 1) ranks.push_back(mesh[0]);
  }
  std::vector<std::string> parts;
  if (!ranks.empty()) {
    const std::string range = ranks.size() == 1 ? "" : fmt::format(" to {}", ranks.back());
    parts.push_back(fmt::format("{} on one axis of {}{} ranks", by_axes[0], ranks.front(), range));
  }
  for (int axes = 2; axes <= kMaxAxes; ++axes) {
    if (by_axes[axes - 1] > 0) parts.push_back(fmt::format("{} on {} axes", by_axes[axes - 1], axes));
  }
  return join(parts);
}

std::string coverage_text(const Result& result) {
  const Coverage& coverage = result.coverage;
  if (coverage.meshes.empty()) return "";
  return fmt::format("  {} uneven, {} empty, {} colliding, {} tied; {}\n", coverage.uneven, coverage.empty,
                     coverage.colliding, coverage.tied, meshes_text(coverage.meshes));
}

/// A function that was checked from C++ has no command.
std::string replay_text(const std::string& command, const std::string& path) {
  return (command.empty() ? "  saved       " : "  replay      " + command + " ") + shell_word(path) + "\n";
}

std::string bound_text(const ShapeBound& bound) {
  return fmt::format("{} in {}", bound.size, counted(bound.ndim, "dim"));
}

std::string gate_text(const Result& result) {
  std::string text;
  if (!result.replayed_files.empty())
    text += fmt::format("  {} replayed\n", counted(std::ssize(result.replayed_files), "saved case"));
  if (result.bounds.empty()) return text;
  return text + fmt::format("  all shapes up to {}, on 2 to 4 ranks: {}\n",
                            join(result.bounds, ", ", bound_text), counted(result.enumerated, "case"));
}

/// Only the guard, if the placements are the same.
std::string fix_text(const Result& result) {
  const size_t guard = result.fix.find(" if ");
  const bool same = guard != std::string::npos && result.rule.starts_with(result.fix.substr(0, guard));
  const char* proof = !result.fix_proof             ? ""
                      : result.fix_proof->is_proved ? "              which is proved\n"
                                                    : "              which is not proved\n";
  return "  holds with  " + printable(same ? result.fix.substr(guard + 1) : result.fix) + "\n" + proof;
}

std::string proof_text(const Result& result) {
  std::string text;
  if (const std::optional<Claim>& small = result.smaller_claim)
    text += fmt::format("  the cases are of a smaller claim: {} on mesh {}\n", shapes_text(*small),
                        to_string(small->mesh));
  if (const std::optional<Proof>& proof = result.proof)
    text += (proof->is_proved ? "  proved for " : "  not proved: ") + printable(proof->text) + "\n";
  return text;
}

std::string missing_text(const std::vector<MissingRule>& missing) {
  if (missing.empty()) return "No missing rules were found.\n";
  return "Missing: these rules hold too.\n" + join(missing, "", [](const MissingRule& each) {
           return "  " + printable(each.rule) + (each.in_part ? "  # yours cover part of it\n" : "\n");
         });
}

std::string fuzzed_text(const std::vector<Fuzzed>& targets) {
  std::string text = fmt::format("{:<32} {:>11} {:>8} {:>9} {:>7} {:>13}\n", "target", "runs", "seconds",
                                 "features", "corpus", "last gain at");
  for (const Fuzzed& each : targets) {
    const auto [when, features] = each.features.empty() ? std::pair<double, int64_t>() : each.features.back();
    text += fmt::format("{:<32} {:>11} {:>8.0f} {:>9} {:>7} {:>11.0f} s\n", printable(each.name), each.runs,
                        each.seconds, features, each.corpus, when);
  }
  return text;
}

std::string notes_text(const Result& result) {
  return join(result.notes, "",
              [](const std::string& note) { return "  note        " + printable(note) + "\n"; });
}

std::string program_text(const Result& result, const ProgramFault& fault, bool colour) {
  const Status status = fault.outcome.status;
  const bool has_ranks = !is_of_kernel(result);
  std::string text = fmt::format(
      "{}:{}: {} after {}: {} ({}{})\n  {}\n\n", printable(result.file), result.line,
      painted(name_of(result.verdict), result.verdict, colour), counted(result.checks, "case"),
      status != Status::rank_error ? how_it_fails(status)
      : has_ranks                  ? "a rank raises an exception"
                                   : "it raises an exception",
      printable(result.backend), has_ranks ? ", mesh " + to_string(fault.mesh) : "", printable(result.rule));
  if (fault.first_wrong) text += first_wrong_text(*fault.first_wrong) + "\n";
  text += fault.table + message_text(fault.outcome.message, colour) + "\n" + notes_text(result);
  return fault.reproducer.empty() ? text
                                  : text + "  reproduce   python " + path_word(fault.reproducer) + "\n";
}

class TextReport final : public Report {
 public:
  TextReport(Writer write, bool colour) : write_(std::move(write)), colour_(colour) {}

  void add(const Result& result) override { write_(result_text(result, colour_) + "\n"); }

  void finish(const Summary& summary) override {
    for (const Notice& notice : summary.stale) {
      // Another share may have checked it.
      if (!notice.holds && summary.share.count > 1) continue;
      write_(fmt::format("{}:{}: {}\n  {}\n\n", printable(notice.file), notice.line,
                         painted(notice.advice(), Verdict::vacuous, colour_), printable(notice.entry)));
    }
    if (summary.missing) write_(missing_text(*summary.missing) + "\n");
    if (!summary.fuzzed.empty()) write_(fuzzed_text(summary.fuzzed) + "\n");
    if (summary.saved) write_(replayed_text(summary) + "\n");
    write_(summary_text(summary, colour_) + "\n");
  }

 private:
  Writer write_;
  bool colour_;
};

}  // namespace

std::string replayed_text(const Summary& summary) {
  if (!summary.saved) return "";
  const SavedFolder& folder = *summary.saved;
  const int64_t replayed = std::ssize(summary.replayed_files);
  return fmt::format("{} replayed from {}{}", counted(replayed, "saved case"), printable(folder.path),
                     !folder.exists ? ", which does not exist"
                     : folder.found > replayed
                         ? fmt::format("; no rule applies to {} more", folder.found - replayed)
                         : "");
}

std::string summary_text(const Summary& summary, bool colour) {
  const auto part = [&](int64_t count, std::string_view word, Verdict verdict) {
    return painted(fmt::format("{} {}", count, word), verdict, colour && count > 0);
  };
  return fmt::format(
      "{}, {}, {}{}{} ({} in {:.2f} s, seed {}{}{}{})",
      part(summary.holds, summary.holds == 1 ? "holds" : "hold", Verdict::holds),
      part(summary.refuted, "refuted", Verdict::refuted), part(summary.vacuous, "vacuous", Verdict::vacuous),
      summary.known > 0 ? fmt::format("; {} known", summary.known) : "",
      summary.proved + summary.not_proved > 0 ? fmt::format("; {} proved", summary.proved) : "",
      counted(summary.checks, "check"), summary.seconds, summary.seed,
      summary.backend.empty() ? "" : "; " + where_it_ran(summary.backend, summary.comm),
      summary.bound ? "; all shapes up to " + bound_text(*summary.bound) : "",
      summary.share.count > 1 ? fmt::format("; shard {} of {}", summary.share.index + 1, summary.share.count)
                              : "");
}

std::string example_table(const Counterexample& example) {
  return example.table.empty() ? case_table(example.shrunk, example.variables, example.outcome.rank)
                               : example.table;
}

std::string first_wrong_text(const FirstWrong& first) {
  const auto line = [](const std::string& text) { return "  " + printable(text) + "\n"; };
  return line(fmt::format("first wrong: {} in the {}{}, at {}:{}", first.op, first.phase,
                          first.module.empty() ? "" : " of " + first.module, first.file, first.line)) +
         (first.source.empty() ? "" : line("  " + first.source)) + join(first.clues, "", line);
}

std::string result_text(const Result& result, bool colour) {
  if (result.program_fault) return program_text(result, *result.program_fault, colour);
  if (!result.other_findings.empty()) {
    const std::vector<Result> findings = by_finding(result);
    return join(findings, "\n", [&](const Result& each) { return result_text(each, colour); });
  }
  const std::optional<Counterexample>& example = result.counterexample;
  const std::string cases = counted(result.checks, "case");
  const std::string detail = example
                                 ? fmt::format(" after {}: {}", cases, how_it_fails(example->outcome.status))
                             : result.verdict == Verdict::holds ? " on " + cases
                                                                : " after " + cases;
  std::string text =
      fmt::format("{}:{}: {}{}{}{}{}\n  {}\n", printable(result.file), result.line,
                  painted(name_of(result.verdict), result.verdict, colour), detail,
                  result.backend.empty() ? "" : " (" + where_it_ran(result.backend, result.comm) + ")",
                  result.dtypes.empty() ? "" : ", in " + join(names_of(result.dtypes)),
                  result.known ? " (a known failure)" : "", printable(result.rule));
  if (!result.label.empty()) text += "  " + printable(result.label) + "\n";
  if (result.verdict == Verdict::holds)
    text += coverage_text(result) + gate_text(result) + proof_text(result);
  if (example) {
    text += "\n" + example_table(*example);
    text += message_text(example->outcome.message, colour);
    if (!result.notes.empty() || !example->path.empty() || !result.fix.empty()) text += "\n";
  }
  if (!result.fix.empty()) text += fix_text(result);
  text += notes_text(result);
  if (example && !example->path.empty())
    text += replay_text(result.backend.empty() ? "spmdcheck check" : example->replay, example->path);
  return text;
}

std::unique_ptr<Report> text_report(Writer write, bool colour) {
  return std::make_unique<TextReport>(std::move(write), colour);
}

}  // namespace spmdcheck::detail
