#include <fmt/core.h>

#include <map>
#include <mutex>

#include "spmdcheck/core/rng.h"
#include "spmdcheck/core/support/text.h"
#include "spmdcheck/rules/syntax/parser.h"

namespace spmdcheck::detail {
namespace {

using Kind = Expr::Kind;
using Words = std::vector<std::string>;

/// Every option is as likely as any other. Numbers are mostly small.
class EvenChoices final : public Choices {
 public:
  int64_t pick(const Choice& choice) override {
    const int64_t reach = choice.kind == ChoiceKind::option ? choice.hi : rng_.percent(90) ? 8 : 4096;
    return rng_.between(std::max(choice.lo, choice.simplest - reach),
                        std::min(choice.hi, choice.simplest + reach));
  }

 private:
  Rng rng_{0};
};

}  // namespace

const Words& options_of(const Op& op, const std::string& attr) {
  constexpr int kDraws = 4000;
  static std::mutex mutex;
  static std::map<std::pair<const Op*, std::string>, Words> known;
  const std::lock_guard lock(mutex);
  Words& words = known[{&op, attr}];
  if (!words.empty()) return words;
  EvenChoices choices;
  for (int i = 0; i < kDraws; ++i) {
    const std::string word = draw_sketch(op, choices).attrs.get<std::string>(attr);
    if (std::find(words.begin(), words.end(), word) == words.end()) words.push_back(word);
  }
  std::sort(words.begin(), words.end());
  return words;
}

namespace {

/// Why `subject` is never `literal`, or with `part` never contains it; empty if it may.
std::string mismatch(const Op& op, const Expr& subject, const Expr& literal, bool part) {
  const std::string* text = literal.constant.text();
  if (text == nullptr || subject.kind == Kind::constant || subject.kind >= Kind::length) return "";
  if (subject.type != Expr::Type::text)
    return fmt::format("this string is compared with {}, which it never equals", describe(subject.type));
  const Words words = subject.kind == Kind::dtype ? names_of(kDTypes) : options_of(op, subject.name);
  const auto matches = [&](const std::string& word) {
    return part ? word.find(*text) != word.npos : word == *text;
  };
  if (std::ranges::any_of(words, matches)) return "";
  return unknown_name(subject.kind == Kind::dtype ? "dtype" : subject.name, *text, words);
}

}  // namespace

std::vector<Problem> unknown_strings(const Op& op, const Expr& left, Operator relation, const Expr& right) {
  std::vector<Problem> problems;
  const auto check = [&](const Expr& subject, const Expr& literal, bool part = false) {
    if (std::string message = mismatch(op, subject, literal, part); !message.empty())
      problems.push_back({literal.begin, literal.end, std::move(message)});
  };
  if (relation == Operator::equal || relation == Operator::not_equal) {
    check(left, right);
    check(right, left);
  } else if (relation >= Operator::in && right.kind == Kind::tuple) {
    for (const Expr& item : right.args) {
      check(left, item);
      check(item, left);
    }
  } else if (relation >= Operator::in) {
    check(right, left, /*part=*/true);
    // `dtype in ("bf16")` lacks its comma, and so looks for a dtype within that one string.
    const std::string* text = right.constant.text();
    if (text != nullptr && text->find_first_of(" ,") == text->npos) check(left, right);
  }
  return problems;
}

}  // namespace spmdcheck::detail
