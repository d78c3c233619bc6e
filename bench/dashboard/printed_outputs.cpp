#include "spmdcheck/bench/dashboard/printed_outputs.h"

#include <charconv>

#include "spmdcheck/bench/dashboard/drawing.h"

namespace spmdcheck::detail {
namespace {

using Words = std::vector<std::string_view>;

/// Without spaces around them, and without the empty ones.
Words parts_of(std::string_view text, std::string_view separator) {
  Words parts;
  for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + separator.size()) {
    end = text.find(separator, start);
    const std::string_view part = text.substr(start, end - start);
    if (const size_t first = part.find_first_not_of(' '); first != std::string_view::npos)
      parts.push_back(part.substr(first, part.find_last_not_of(' ') + 1 - first));
  }
  return parts;
}

template <class T>
bool read_number(std::string_view word, T& value) {
  const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && stop == word.data() + word.size();
}

bool store(Tensor& tensor, int64_t at, std::string_view word) {
  if (word == "true" || word == "false") word = word == "true" ? "1" : "0";
  if (!is_floating(tensor.dtype())) return read_number(word, tensor.values<int64_t>()[at]);
  return read_number(word, tensor.values<double>()[at]);
}

/// "all 0", and then "but 1 at [3, 0]" with up to two more.
bool store_summary(Tensor& tensor, const Words& words) {
  const auto all = std::find(words.begin(), words.end(), "all");
  if (words.end() - all < 2) return false;
  for (int64_t at = 0; at < tensor.numel(); ++at) {
    if (!store(tensor, at, all[1])) return false;
  }
  for (auto word = all + 2; words.end() - word > tensor.ndim(); ++word) {
    if (*word != "at") continue;
    int64_t at = 0;
    for (int dim = 0; dim < tensor.ndim(); ++dim) {
      int64_t position = 0;
      if (!read_number(word[dim + 1], position) || position < 0 || position >= tensor.shape()[dim])
        return false;
      at = at * tensor.shape()[dim] + position;
    }
    if (!store(tensor, at, word[-1])) return false;
  }
  return true;
}

/// The inverse of `exact_text`.
std::optional<Tensor> tensor_in(std::string_view cell, const Shape& shape, DType dtype) {
  Tensor tensor(shape, dtype);
  std::string plain(cell);
  std::replace_if(plain.begin(), plain.end(), [](char c) { return c == '[' || c == ']' || c == ','; }, ' ');
  const Words words = parts_of(plain, " ");
  bool is_read = tensor.numel() == 0 || std::ssize(words) == tensor.numel();
  for (int64_t at = 0; at < tensor.numel() && is_read; ++at) is_read = store(tensor, at, words[at]);
  if (cell.starts_with("shape")) is_read = store_summary(tensor, words);
  return is_read ? std::optional(rounded(std::move(tensor))) : std::nullopt;
}

/// The cells on each line from an output's name down to its "expected", less the name.
std::vector<Words> lines_of_output(std::string_view table, size_t output, const std::string& name) {
  std::vector<Words> lines;
  for (const std::string_view line : parts_of(table, "\n")) {
    if (line.starts_with("expected ") && output-- == 0) return lines;
    const bool is_first = line.starts_with(name + " ");
    if (is_first) lines.clear();
    if (is_first || !lines.empty()) lines.push_back(parts_of(line.substr(is_first ? name.size() : 0), "  "));
  }
  return {};
}

}  // namespace

PrintedOutput printed_output(const Counterexample& example, size_t output, const Tensor& expected) {
  const Case& c = example.shrunk;
  const Layout layout = c.layout(c.outputs[output]);
  const std::vector<Words> lines = lines_of_output(example.table, output, c.op->outputs[output]);
  if (lines.empty() || lines[0].empty() || layout_problem(expected.shape(), layout)) return {};
  const Words& first = lines[0];
  const auto whole = [&](std::string_view cell) {
    return tensor_in(cell, expected.shape(), expected.dtype());
  };
  if (rank_count(c.mesh) == 1) return {whole(first.back()), {}};
  if (first.size() < 3) return {};

  // A narrow table has the ranks in columns. A wide one has a line for each, or one for them all.
  const bool is_stacked = first[1] == "whole" || first[1] == "each rank";
  PrintedOutput printed{whole(first[is_stacked ? 2 : 1]), {}};
  printed.pieces.resize(rank_count(c.mesh));
  const std::vector<int> ranks = ranks_drawn(c.mesh, example.outcome.rank);
  for (size_t i = 0; i < ranks.size(); ++i) {
    const Words& line = is_stacked ? lines[std::min(i + 1, lines.size() - 1)] : first;
    if (!is_stacked && i + 2 >= line.size()) break;
    printed.pieces[ranks[i]] = tensor_in(is_stacked ? line.back() : line[i + 2],
                                         local_shape(expected.shape(), layout, ranks[i]), expected.dtype());
  }
  return printed;
}

}  // namespace spmdcheck::detail
