#include <map>
#include <set>

#include "spmdcheck/core/error.h"
#include "spmdcheck/kernels/source/source.h"

namespace spmdcheck::detail {
namespace {

/// What it cannot make sense of, it leaves for the compiler to complain about.
class Rewriter {
 public:
  explicit Rewriter(std::string_view text) : text_(text), tokens_(cpp_tokens(text)) {}

  std::string run() {
    for (int64_t i = 0; i < std::ssize(tokens_); ++i) {
      if (is(i, "__global__")) kernel(i);
      if (is(i, "__shared__")) shared(i);
      if (is(i, "__launch_bounds__") && is(i + 1, "(")) launch_bounds(i);
      if (tokens_[i].in_system_header) continue;
      if (is(i, "<") && is(i + 1, "<") && is(i + 2, "<") && !is(i - 1, "operator")) launch(i);
      if (is(i, "asm") || is(i, "__asm__") || is(i, "__asm")) assembly(i);
      if (is(i, "__noinline__") && !is(i - 1, "(")) edits_[i] = "__attribute__((noinline))";
    }
    std::string result;
    size_t copied = 0;
    for (const auto& [i, replacement] : edits_) {
      const auto at = static_cast<size_t>(tokens_[i].text.data() - text_.data());
      result.append(text_.substr(copied, at - copied)).append(replacement);
      copied = at + tokens_[i].text.size();
    }
    return result.append(text_.substr(copied));
  }

 private:
  bool exists(int64_t i) const { return i >= 0 && i < std::ssize(tokens_); }
  bool is(int64_t i, std::string_view text) const { return exists(i) && tokens_[i] == text; }
  bool is_any(int64_t i, std::string_view marks) const {
    return exists(i) && tokens_[i].text.size() == 1 &&
           marks.find(tokens_[i].text[0]) != std::string_view::npos;
  }
  bool is_word(int64_t i) const { return exists(i) && tokens_[i].is_word(); }
  /// Whether space comes before it.
  bool is_apart(int64_t i) const {
    return tokens_[i - 1].text.data() + tokens_[i - 1].text.size() != tokens_[i].text.data();
  }
  bool is_attribute(int64_t i) const { return is(i, "__attribute__") || is(i, "alignas"); }

  std::string& edit(int64_t i) { return edits_.try_emplace(i, tokens_[i].text).first->second; }
  /// Spaces keep the columns of what follows.
  void erase(int64_t i) { edits_[i].assign(tokens_[i].text.size(), ' '); }

  /// The bracket that matches the one at `i`, or `i` if there is none there.
  int64_t partner(int64_t i) const {
    const int step = is_any(i, "([{") ? 1 : -1;
    for (int depth = 0; exists(i); i += step) {
      depth += is_any(i, "([{") ? 1 : is_any(i, ")]}") ? -1 : 0;
      if (depth == 0) break;
    }
    return i;
  }

  /// The first of `marks` from `i` on that is in no brackets.
  int64_t find(int64_t i, std::string_view marks) const {
    while (exists(i) && !is_any(i, marks)) i = (is_any(i, "([{") ? partner(i) : i) + 1;
    return i;
  }

  void kernel(int64_t i) {
    erase(i);
    const int64_t open = find(i, "{;");
    if (is(open, "{") && exists(partner(open)))
      edit(partner(open)).insert(0, "::spmdcheck::emulator::reach_end(); ");
  }

  /// The bounds move into the body, where they are checked.
  void launch_bounds(int64_t keyword) {
    const int64_t close = partner(keyword + 1);
    if (!exists(close)) return;
    std::string bounds;
    for (int64_t i = keyword; i <= close; ++i) {
      if (i > keyword) bounds.append(is_apart(i) ? " " : "").append(tokens_[i].text);
      erase(i);
    }
    if (const int64_t open = find(close + 1, "{;"); is(open, "{"))
      edit(open).append(" ::spmdcheck::emulator::check_bounds" + bounds + ";");
  }

  /// The first token of the expression that ends just before `end`, such as `a::b<c>` or `(*table[i])`.
  int64_t start_of_callee(int64_t end) const {
    int64_t i = end - 1;
    if (is(i, ">")) {
      for (int depth = 0; exists(i) && (depth += is(i, ">") ? 1 : is(i, "<") ? -1 : 0) > 0;)
        i = (is_any(i, ")]") ? partner(i) : i) - 1;
      return start_of_callee(i);
    }
    if (is(i, "]")) return start_of_callee(partner(i));
    if (is(i, ")")) return follows_name(partner(i)) ? start_of_callee(partner(i)) : partner(i);
    if (is(i - 1, "template")) --i;
    if (is(i - 1, ".")) return start_of_callee(i - 1);
    if (is(i - 1, ">") && is(i - 2, "-")) return start_of_callee(i - 2);
    if (is(i - 1, ":") && is(i - 2, ":")) return follows_name(i - 2) ? start_of_callee(i - 2) : i - 2;
    return i;
  }
  bool follows_name(int64_t i) const {
    return is(i - 1, ">") ||
           (is_word(i - 1) && !is(i - 1, "return") && !is(i - 1, "else") && !is(i - 1, "do"));
  }

  void launch(int64_t open) {
    int64_t close = find(open, ">;");
    while (is(close, ">") && !(is(close + 1, ">") && is(close + 2, ">") && is(close + 3, "(")))
      close = find(close + 1, ">;");
    const int64_t start = start_of_callee(open);
    if (!is(close, ">") || start < 0) return;

    std::string callee;
    std::string name;
    for (int64_t i = start; i < open; ++i) {
      const std::string_view word = tokens_[i].text;
      const bool apart = i > start && is_apart(i);
      callee.append(apart ? " " : "").append(word);
      if (word.find_first_of("\"\\") == std::string_view::npos) name.append(apart ? " " : "").append(word);
      erase(i);
    }
    for (const int64_t i : {open + 1, open + 2, close + 2}) erase(i);
    edits_[open] = " ::spmdcheck::emulator::configure(\"" + name +
                   "\", [&](auto spmdcheck_f) -> decltype(spmdcheck_f(" + callee +
                   ")) { return spmdcheck_f(" + callee + "); }, [&](const auto&... spmdcheck_a) { " + callee +
                   "(spmdcheck_a...); }, ::spmdcheck::emulator::Grid(";
    edits_[close] = edits_[close + 1] = ")";
    // As a deduced argument, NULL would be an integer.
    for (int64_t i = close + 3, last = partner(i); i < last; ++i) {
      if (is(i, "__null")) edits_[i] = "nullptr";
    }
  }

  /// The brace that opens the scope of a token, or -1.
  int64_t scope_of(int64_t i) const {
    for (--i; i >= 0 && !is(i, "{"); --i) i = is(i, "}") ? partner(i) : i;
    return std::max<int64_t>(i, -1);
  }

  /// The names that a declaration declares. It also erases what a typedef cannot have.
  std::vector<int64_t> declared_names(int64_t start, int64_t end) {
    std::vector<int64_t> names = {-1};
    for (int64_t i = start, angles = 0; i < end; ++i) {
      if (is_attribute(i) || (is(i, "[") && is(i + 1, "["))) {
        for (const int64_t last = partner(is(i, "[") ? i : i + 1); i <= last && i < end; ++i) erase(i);
        --i;
      } else if (is(i, "__shared__") || is(i, "extern") || is(i, "static")) {
        erase(i);
      } else if (is_any(i, "[{") || (angles > 0 && is(i, "("))) {
        i = partner(i);
      } else if (is_any(i, "<>")) {
        angles += is(i, "<") ? 1 : -1;
      } else if (angles == 0 && is(i, ",")) {
        names.push_back(-1);
      } else if (angles == 0 && is_word(i)) {
        names.back() = i;
      }
    }
    return names;
  }

  /// The declaration becomes a typedef, which spares us from parsing its type.
  void shared(int64_t keyword) {
    int64_t start = keyword;
    bool dynamic = false;
    while (start > 0) {
      if (is(start - 1, ")") && is_attribute(partner(start - 1) - 1)) {
        start = partner(start - 1) - 1;
      } else if (is_any(start - 1, ";{})") || (is(start - 1, ":") && !is(start - 2, ":"))) {
        break;
      } else {
        start -= is(start - 1, ":") ? 2 : 1;
      }
    }
    const int64_t end = find(keyword, ";");
    if (!exists(end)) return;
    for (int64_t i = start; i < end; ++i) dynamic |= is(i, "extern");
    for (const int64_t at : declared_names(start, end)) {
      if (at < 0) return;
      const std::string name(tokens_[at].text);
      const std::string type = edits_[at] = "spmdcheck_type_" + name;
      std::string& after = edit(end);
      if (dynamic) {
        if (!declared_.emplace(scope_of(start), name).second) continue;
        after.append(" static const auto ").append(name).append(" = (::std::decay_t<").append(type);
        after.append(">)::spmdcheck_dynamic_shared.value;");
      } else {
        after.append(" alignas(128) __attribute__((used)) static ::spmdcheck::emulator::Shared<")
            .append(type);
        after.append("> spmdcheck_shared_").append(name).append("; static constexpr auto& ").append(name);
        after.append(" = spmdcheck_shared_").append(name).append(".value;");
      }
    }
    edit(start).insert(0, "typedef ");
  }

  /// An empty one is only a barrier to the compiler.
  void assembly(int64_t i) const {
    const int64_t open = find(i, "(");
    if (is(open + 1, "\"\"") && is_any(open + 2, ":)")) return;
    throw InputError(
        std::string(tokens_[i].file) + ":" + std::to_string(tokens_[i].line) +
        ": the emulator cannot run inline PTX, so there is no verdict. Use the CUDA intrinsic that "
        "does the same, or check it on a GPU with --backend cuda.");
  }

  std::string_view text_;
  std::vector<CppToken> tokens_;
  /// What stands in the place of a token.
  std::map<int64_t, std::string> edits_;
  /// An `extern` may be repeated in one scope.
  std::set<std::pair<int64_t, std::string>> declared_;
};

}  // namespace

std::string rewrite_cuda(std::string_view preprocessed) { return Rewriter(preprocessed).run(); }

}  // namespace spmdcheck::detail
