// Finds what to alter from tokens alone. Where it mistakes a template's bracket, the compiler says so.
#include <fmt/core.h>

#include "spmdcheck/fuzz/mutate/mutate.h"

namespace spmdcheck::detail {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;

/// What each leaves in memory, given what was there and its arguments.
constexpr std::array<Pair, 11> kAtomics = {{{"atomicAdd", "was + a"},
                                            {"atomicSub", "was - a"},
                                            {"atomicExch", "a"},
                                            {"atomicMin", "a < was ? a : was"},
                                            {"atomicMax", "a > was ? a : was"},
                                            {"atomicInc", "was >= a ? 0 : was + 1"},
                                            {"atomicDec", "was == 0 || was > a ? a : was - 1"},
                                            {"atomicAnd", "was & a"},
                                            {"atomicOr", "was | a"},
                                            {"atomicXor", "was ^ a"},
                                            {"atomicCAS", "was == a ? (b, ...) : was"}}};
constexpr std::array<std::string_view, 5> kBarriers = {"__syncthreads", "__syncwarp", "__threadfence",
                                                       "__threadfence_block", "__threadfence_system"};
constexpr std::array<Pair, 4> kByOne = {{{"<", "<="}, {"<=", "<"}, {">", ">="}, {">=", ">"}}};
constexpr std::array<Pair, 6> kOpposites = {
    {{"<", ">="}, {"<=", ">"}, {">", "<="}, {">=", "<"}, {"==", "!="}, {"!=", "=="}}};

class EditFinder {
 public:
  explicit EditFinder(const SourceFile& file) : file_(file), tokens_(cpp_tokens(file.text)) {}

  std::vector<KernelEdit> all() {
    for (size_t at = 0; at < tokens_.size(); ++at) {
      if (!is(at, "__global__") && !is(at, "__device__")) continue;
      size_t open = at;
      while (open < tokens_.size() && !is(open, "{") && !is(open, ";") && !is(open, "="))
        open = is(open, "(") ? closing(open, "(", ")") + 1 : open + (is(open, "operator") ? 3 : 1);
      if (!is(open, "{")) continue;
      const size_t close = closing(open, "{", "}");
      first_line_ = tokens_[at].line;
      last_line_ = tokens_[close].line;
      for (at = open; at < close;) at += look_at(at);
    }
    return std::move(edits_);
  }

 private:
  bool is(size_t at, std::string_view text) const { return at < tokens_.size() && tokens_[at] == text; }
  size_t offset(size_t at) const { return tokens_[at].text.data() - file_.text.data(); }

  size_t closing(size_t at, std::string_view open, std::string_view close) const {
    for (int depth = 0; at + 1 < tokens_.size(); ++at) {
      depth += is(at, open) ? 1 : is(at, close) ? -1 : 0;
      if (depth == 0) break;
    }
    return at;
  }

  /// The operator that starts here, whose marks are a token each.
  std::string_view operator_at(size_t at) const {
    const std::string_view rest = std::string_view(file_.text).substr(offset(at));
    for (const std::string_view mark :
         {"<<<", ">>>", "<<=", ">>=", "<=>", "<<", ">>", "<=", ">=", "==", "!=", "->", "&&", "||", "--"}) {
      if (rest.starts_with(mark)) return mark;
    }
    return rest.substr(0, 1);
  }

  /// Just past the bracket that closes a template's arguments, if these look like some; or 0.
  size_t past_template(size_t open) const {
    if (!tokens_[open - 1].is_word() || offset(open) > offset(open - 1) + tokens_[open - 1].text.size())
      return 0;
    int depth = 0;
    int parentheses = 0;
    for (size_t at = open; at < tokens_.size(); ++at) {
      parentheses += is(at, "(") || is(at, "[") ? 1 : is(at, ")") || is(at, "]") ? -1 : 0;
      const std::string_view mark = operator_at(at);
      if (parentheses < 0 || mark == ";" || mark == "{" || mark == "?" || mark == "&&" || mark == "||")
        return 0;
      if (parentheses == 0) depth += is(at, "<") ? 1 : is(at, ">") && !is(at - 1, "-") ? -1 : 0;
      if (depth == 0) return at + 1;
    }
    return 0;
  }

  /// Returns how many tokens it has dealt with.
  size_t look_at(size_t at) {
    const CppToken& token = tokens_[at];
    if (token == "static_assert") return closing(at + 1, "(", ")") - at;
    if (token.is_word()) {
      for (const auto& [name, stored] : kAtomics) {
        if (!token.text.starts_with(name) || !is(at + 1, "(")) continue;
        add(Alteration::dropped_atomic, at, token.text.size(),
            fmt::format("([](auto* at, auto a, auto... b) {{ auto was = *at; *at = {}; return was; }})",
                        stored),
            "non_" + std::string(token.text));
      }
      if (std::find(kBarriers.begin(), kBarriers.end(), token.text) != kBarriers.end() && is(at + 1, "("))
        add(Alteration::dropped_barrier, at, token.text.size(), "([](auto...) {})", "/* no barrier */");
      return 1;
    }
    if (token.text.size() > 1) return 1;
    const std::string_view mark = operator_at(at);
    if (const size_t end = mark == "<" ? past_template(at) : 0) return end - at;
    for (const auto& [from, to] : kByOne) {
      if (mark == from) add(Alteration::moved_bound, at, mark.size(), to, to);
    }
    for (const auto& [from, to] : kOpposites) {
      if (mark == from) add(Alteration::flipped_comparison, at, mark.size(), to, to);
    }
    return mark.size();
  }

  void add(Alteration change, size_t at, size_t length, std::string_view replacement,
           std::string_view shown) {
    const std::string& text = file_.text;
    const size_t begin = text.find_first_not_of(" \t", text.rfind('\n', offset(at)) + 1);
    const std::string line = text.substr(begin, text.find_first_of("\r\n", offset(at)) - begin);
    if (line.starts_with('#') || offset(at) < begin) return;
    Mutant mutant{file_.path, tokens_[at].line, change, line,
                  std::string(line).replace(offset(at) - begin, length, shown)};
    edits_.push_back(
        {std::move(mutant), offset(at), length, std::string(replacement), first_line_, last_line_});
  }

  const SourceFile& file_;
  std::vector<CppToken> tokens_;
  int64_t first_line_ = 0;
  int64_t last_line_ = 0;
  std::vector<KernelEdit> edits_;
};

}  // namespace

std::vector<KernelEdit> edits_of(const SourceFile& file) { return EditFinder(file).all(); }

}  // namespace spmdcheck::detail
