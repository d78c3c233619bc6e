#pragma once

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/fuzz/targets/targets.h"

namespace spmdcheck::detail {

/// A target whose input is text for a parser.
class TextTarget : public Target {
 public:
  bool takes_text() const override { return true; }

  /// Puts a piece of a valid text, or a word that is hard to come by, in the place of a piece of this one.
  std::string mutated(std::string_view input, Rng& rng) override {
    if (input.empty() || rng.percent(10)) return fresh(0, rng);
    const std::string other = rng.percent(50) ? fresh(0, rng) : rng.one_of(words);
    const int64_t from = other.size() > 32 ? rng.below(std::ssize(other)) : 0;
    const std::string piece = other.substr(from, other.size() > 32 ? rng.below(60) : other.size());
    return std::string(input)
        .replace(rng.below(std::ssize(input) + 1), rng.below(8), piece)
        .substr(0, kLongestInput);
  }

  std::vector<std::string> simpler(std::string_view input) override {
    std::vector<std::string> inputs;
    for (size_t length = (input.size() + 1) / 2; length > 0; length /= 2) {
      for (size_t at = 0; at < input.size(); at += length)
        inputs.push_back(std::string(input).erase(at, length));
    }
    return inputs;
  }

  size_t show(std::string_view input, Result& result) override {
    result.notes.push_back("the input is " + json_string(input));
    return 0;
  }

 protected:
  std::vector<std::string> words = {
      "9223372036854775807", "-9223372036854775808", "4294967296", "2147483648", "1e308", "-1", "0", "\r\n",
      "\xEF\xBB\xBF"};
};

}  // namespace spmdcheck::detail
