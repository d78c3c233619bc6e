#include <fmt/core.h>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/report/report.h"

namespace spmdcheck::detail {
namespace {

constexpr size_t kWidth = 120;
constexpr int64_t kMostElementsShown = 64;
constexpr int kMostRanksShown = 8;

/// Each rank's outputs, unless it failed. It is empty if there are no outputs to show.
using ByRank = std::vector<std::optional<Outputs>>;

using Cell = std::function<std::string(const Tensor&)>;

std::string rule_cell(const Tensor& tensor) {
  return tensor.numel() <= kMostElementsShown ? to_string(tensor) : "shape " + to_string(tensor.shape());
}

std::string heading(const Case& c, const std::string& variables, bool with_mesh = true) {
  std::vector<std::string> parts;
  if (with_mesh) parts.push_back("mesh " + to_string(c.mesh));
  if (c.split != Split::chunk) parts.push_back(fmt::format("{} split", name_of(c.split)));
  for (const auto& [name, value] : c.attrs) parts.push_back(name + " = " + to_string(value));
  if (!variables.empty()) parts.push_back(variables);
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    const InputSpec& spec = c.op->inputs[i];
    const std::optional<Operand>& input = c.inputs[i];
    if (!input) {
      parts.push_back("no " + spec.name);
    } else if (input->type.dtype != (is_index(spec.domain) ? DType::int64 : DType::float64)) {
      parts.push_back(fmt::format("{} is {}", spec.name, name_of(input->type.dtype)));
    }
  }
  return parts.empty() ? "" : "  " + printable(join(parts)) + "\n";
}

std::vector<int> ranks_shown(int ranks, int focus) {
  std::vector<int> shown;
  shown.reserve(kMostRanksShown);
  for (int rank = 0; rank < std::min(ranks, kMostRanksShown); ++rank) shown.push_back(rank);
  // The last rank is the first to get a short or an empty piece.
  shown.back() = focus >= shown.back() ? focus : ranks - 1;
  return shown;
}

std::string rank_name(const Mesh& mesh, int rank) {
  Mesh at = mesh;
  for (int axis = 0; axis < mesh.size(); ++axis) at[axis] = coordinate(mesh, rank, axis);
  return fmt::format("rank {}{}", rank, mesh.size() == 1 ? "" : " " + to_string(at));
}

std::string assembled_cell(const ByRank& by_rank, size_t output, const Layout& layout, const Cell& cell) {
  std::vector<std::optional<Tensor>> pieces(by_rank.size());
  std::ranges::transform(by_rank, pieces.begin(),
                         [&](const auto& own) { return own ? std::optional((*own)[output]) : std::nullopt; });
  const std::optional<Tensor> whole = assembled(pieces, layout);
  return whole ? cell(*whole) : "-";
}

std::vector<Row> rows_of(const Case& c, const std::vector<int>& shown, const ByRank& by_rank,
                         const Cell& cell) {
  const Outputs dense = by_rank.empty() ? Outputs() : dense_outputs(c);
  const Pieces inputs = split_inputs(c);

  std::vector<Row> rows;
  const auto add = [&](Row row, const auto& cell_of) {
    for (int rank : shown) row.push_back(cell_of(rank));
    rows.push_back(std::move(row));
  };
  add({"", "", "whole"}, [&](int rank) { return rank_name(c.mesh, rank); });
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Operand>& input = c.inputs[i];
    if (!input || !input->values) continue;
    add({c.op->inputs[i].name, to_string(input->placements), cell(*input->values)},
        [&](int rank) { return cell(inputs[i][rank]); });
  }
  for (size_t o = 0; o < dense.size(); ++o) {
    add({c.op->outputs[o], to_string(c.outputs[o]), assembled_cell(by_rank, o, c.layout(c.outputs[o]), cell)},
        [&](int rank) {
          const std::optional<Outputs>& outputs = by_rank[rank];
          return outputs ? cell((*outputs)[o]) : "fails";
        });
    rows.push_back({"expected", "", cell(dense[o])});
  }
  return rows;
}

/// The same cells, one a line, and once only where every rank has the same.
std::vector<Row> stacked(const std::vector<Row>& rows) {
  std::vector<Row> lines;
  for (size_t r = 1; r < rows.size(); ++r) {
    const Row& row = rows[r];
    const bool alike = row.size() > 3 && std::equal(row.begin() + 4, row.end(), row.begin() + 3);
    const bool replicated = alike && row[3] == row[2];
    lines.push_back({row[0], row[1], replicated ? "each rank" : "whole", row[2]});
    if (alike && !replicated) lines.push_back({"", "", "each rank", row[3]});
    for (size_t i = 3; i < row.size() && !alike; ++i) lines.push_back({"", "", rows[0][i], row[i]});
  }
  return lines;
}

std::string table_of(const Case& c, const std::string& variables, int focus, const ByRank& by_rank,
                     const Cell& cell) {
  const int ranks = rank_count(c.mesh);
  const std::vector<Row> rows = rows_of(c, ranks_shown(ranks, focus), by_rank, cell);
  std::string table = aligned(rows);
  size_t widest = 0;
  for (size_t start = 0, end = 0; (end = table.find('\n', start)) != std::string::npos; start = end + 1) {
    widest = std::max(widest, end - start);
  }
  if (widest > kWidth) table = aligned(stacked(rows));
  if (ranks > kMostRanksShown) table += fmt::format("  ({} of {} ranks shown)\n", kMostRanksShown, ranks);
  return heading(c, variables) + table;
}

}  // namespace

std::string shapes_text(const Claim& claim) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < claim.inputs.size(); ++i) {
    if (const auto& input = claim.inputs[i])
      parts.push_back(claim.op->inputs[i].name + " " + to_string(input->type.shape));
  }
  return join(parts);
}

std::string call_table(const Claim& claim) {
  return heading(claim, "") + "  shapes: " + shapes_text(claim) + "\n";
}

std::string case_table(const Case& exact, const std::string& variables, int focus) {
  const bool in_dtypes = fails_only_in_dtypes(exact);
  const Case& c = in_dtypes ? with_stored_inputs(exact) : exact;
  const Outputs dense = dense_outputs(c);
  const Pieces inputs = split_inputs(c);
  ByRank by_rank(rank_count(c.mesh));
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    try {
      Outputs own = run_rank(c, inputs, dense, rank);
      if (in_dtypes) std::transform(own.begin(), own.end(), own.begin(), rounded);
      by_rank[rank] = std::move(own);
    } catch (const OpError&) {
      by_rank[rank] = std::nullopt;
    }
  }
  return table_of(c, variables, focus, by_rank,
                  [&](const Tensor& tensor) { return rule_cell(in_dtypes ? rounded(tensor) : tensor); });
}

std::string kernel_table(const Case& c, const std::string& variables, int focus, const Pieces& outputs) {
  if (c.is_sampled) return heading(c, variables, /*with_mesh=*/false) + "  shapes: " + shapes_text(c) + "\n";
  ByRank by_rank;
  for (int rank = 0; rank < rank_count(c.mesh) && !outputs.empty(); ++rank) {
    Outputs own;
    for (const std::vector<Tensor>& pieces : outputs) own.push_back(pieces[rank]);
    by_rank.emplace_back(std::move(own));
  }
  if (rank_count(c.mesh) > 1) return table_of(c, variables, focus, by_rank, exact_text);
  std::vector<Row> rows = rows_of(c, {}, by_rank, exact_text);
  rows.erase(rows.begin());
  for (Row& row : rows) row = {row[0] + " ", row[2]};
  return heading(c, variables, /*with_mesh=*/false) + aligned(rows);
}

}  // namespace spmdcheck::detail
