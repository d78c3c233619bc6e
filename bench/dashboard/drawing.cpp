#include "spmdcheck/bench/dashboard/drawing.h"

#include <fmt/core.h>

#include <cctype>
#include <cmath>

#include "spmdcheck/core/support/text.h"
#include "spmdcheck/props/compare/compare.h"

namespace spmdcheck::detail {
namespace {

constexpr int kMostRanks = 8;
constexpr int64_t kMostRows = 12;
constexpr int64_t kMostColumns = 12;
constexpr int kShared = -1;

/// The page's scripts know these by their numbers.
enum class Mark : uint8_t { none, wrong, differs, wanted };

using Marker = std::function<Mark(int64_t)>;
using Owner = std::function<int(int64_t)>;

/// The ranks that are drawn: the first eight, with `focus` among them.
std::vector<int> ranks_drawn(const Mesh& mesh, int focus) {
  std::vector<int> ranks(std::min(rank_count(mesh), kMostRanks));
  for (int rank = 0; rank < std::ssize(ranks); ++rank) ranks[rank] = rank;
  ranks.back() = std::max(ranks.back(), focus);
  return ranks;
}

class FigureWriter {
 public:
  FigureWriter(const Drawing& drawing, const Figure& figure)
      : drawing_(drawing), figure_(figure), layout_{drawing.mesh, figure.placements, drawing.split} {
    const std::optional<Tensor>& model = figure.expected ? figure.expected : figure.whole;
    if (model) shape_ = model->shape();
    fits_ = model && !figure.placements.empty() && !layout_problem(shape_, layout_);
    if (drawing.element && drawing.element->tensor == figure.name) named_ = drawing.element->offset;
  }

  Json json() const {
    Json json = Json::object();
    json.set_if_any("name", figure_.name).set_if_any("dtype", figure_.dtype);
    if (!figure_.placements.empty()) json.set_if_any("placements", to_string(figure_.placements));
    const Owner owner = [&](int64_t at) { return owner_of(at); };
    const std::optional<Tensor>& whole = figure_.whole;
    const std::optional<Tensor>& expected = figure_.expected;
    const bool comparable = whole && whole->shape() == shape_;
    const Marker marker = [&](int64_t at) {
      if (!comparable || !expected) return at == named_ ? Mark::wrong : Mark::none;
      return mark_of(*whole, at, *expected, at);
    };
    if (whole)
      json.set("whole", comparable ? grid(*whole, owner, marker) : misshapen(*whole, kShared, shape_));
    if (expected) {
      const Marker wanted = [&](int64_t at) { return marker(at) == Mark::wrong ? Mark::wanted : Mark::none; };
      json.set("expected", grid(*expected, owner, wanted));
    }
    if (rank_count(drawing_.mesh) > 1 && std::ssize(figure_.pieces) == rank_count(drawing_.mesh)) {
      json.set("pieces", Json::list(ranks_drawn(drawing_.mesh, drawing_.focus),
                                    [&](int rank) { return piece_json(rank); }));
    }
    return json;
  }

 private:
  /// The first rank that holds an element of the whole, unless every rank has it or a term of it.
  int owner_of(int64_t at) const {
    return fits_ && holder_count(layout_) < rank_count(layout_.mesh) ? first_holder(shape_, layout_, at)
                                                                     : kShared;
  }

  Mark mark_of(const Tensor& got, int64_t at, const Tensor& expected, int64_t expected_at) const {
    const double value = got.get(at);
    const double wanted = expected.get(expected_at);
    const bool is_named = expected_at == named_;
    if (!is_floating(got.dtype()) && !is_floating(expected.dtype())) {
      if (exact_element(got, at) == exact_element(expected, expected_at)) return Mark::none;
    } else if (std::isnan(value) && std::isnan(wanted)) {
      return Mark::none;
    } else if (value == wanted) {
      const bool is_other_zero = drawing_.is_exact && std::signbit(value) != std::signbit(wanted);
      return is_named && is_other_zero ? Mark::wrong : Mark::none;
    } else if (!is_named) {
      if (figure_.accepts ? figure_.accepts(expected_at, value, figure_.slack)
                          : std::abs(value - wanted) <= figure_.slack)
        return Mark::none;
    }
    return figure_.is_open && !is_named ? Mark::differs : Mark::wrong;
  }

  Json piece_json(int rank) const {
    const std::optional<Tensor>& piece = figure_.pieces[rank];
    if (!piece) return Json::object().set_if_any("fails", drawing_.ran_here);
    const std::optional<Tensor>& expected = figure_.expected;
    if (expected && fits_ && piece->shape() != local_shape(shape_, layout_, rank))
      return misshapen(*piece, rank, local_shape(shape_, layout_, rank));
    const Marker marker = [&](int64_t at) {
      // A term is neither right nor wrong on its own.
      if (!expected || !fits_ || has_partial(figure_.placements)) return Mark::none;
      return mark_of(*piece, at, *expected, offset_in_whole(shape_, layout_, rank, at));
    };
    return grid(*piece, [&](int64_t) { return rank; }, marker);
  }

  Json misshapen(const Tensor& tensor, int rank, const Shape& wanted) const {
    return grid(
               tensor, [&](int64_t) { return rank; }, [](int64_t) { return Mark::none; })
        .set_if_any("shouldBe", to_string(wanted));
  }

  std::string cell_text(const Tensor& tensor, int64_t at, Mark mark) const {
    if (drawing_.is_exact) return exact_element(tensor, at);
    if (!is_floating(tensor.dtype()) || !std::isfinite(tensor.get(at))) return element_to_string(tensor, at);
    return mark == Mark::none ? short_number(tensor.get(at)) : fmt::format("{:.10g}", tensor.get(at));
  }

  /// The last dim runs across, and all the others down.
  Json grid(const Tensor& tensor, const Owner& owner, const Marker& marker) const {
    const Shape& shape = tensor.shape();
    Json json = Json::object();
    json.set_if_any("shape", to_string(shape));
    if (tensor.numel() == 0) return json.set("rows", Json::list());
    const int64_t width = shape.empty() ? 1 : shape.back();
    const int64_t height = tensor.numel() / width;
    int64_t focus = 0;
    while (focus < tensor.numel() && (marker(focus) == Mark::none || marker(focus) == Mark::differs)) ++focus;
    focus %= tensor.numel();
    const auto window = [](int64_t around, int64_t most, int64_t size) {
      return Extent{std::clamp<int64_t>(around - most / 2, 0, std::max<int64_t>(size - most, 0)),
                    std::min(most, size)};
    };
    const Extent down = window(focus / width, kMostRows, height);
    const Extent across = window(focus % width, kMostColumns, width);

    std::vector<Json> rows;
    for (int64_t row = down.offset; row < down.offset + down.size; ++row) {
      std::vector<Json> cells;
      for (int64_t at = row * width + across.offset; std::ssize(cells) < across.size; ++at) {
        const Mark mark = marker(at);
        cells.push_back(Json::list({cell_text(tensor, at, mark), owner(at), static_cast<int>(mark)}));
      }
      rows.push_back(Json::list(cells));
    }
    json.set("rows", Json::list(rows));
    if (shape.size() > 2) json.set("plane", shape[shape.size() - 2]).set("firstRow", down.offset);
    if (down.size < height || across.size < width) {
      const int64_t first = down.offset * width + across.offset;
      json.set_if_any("from", to_string(coordinates(shape, first)))
          .set_if_any("to", to_string(coordinates(shape, first + (down.size - 1) * width + across.size - 1)));
    }
    return json;
  }

  const Drawing& drawing_;
  const Figure& figure_;
  Layout layout_;
  /// Of the whole, as it should be.
  Shape shape_;
  bool fits_ = false;
  /// The element that the finding is about, or -1.
  int64_t named_ = -1;
};

}  // namespace

Json to_json(const Drawing& drawing) {
  const auto rank_json = [&](int rank) {
    Mesh position = drawing.mesh;
    for (int axis = 0; axis < position.size(); ++axis) position[axis] = coordinate(drawing.mesh, rank, axis);
    return Json::object().set("rank", rank).set_if_any("at", position.size() > 1 ? to_string(position) : "");
  };
  const auto figure_json = [&](const Figure& figure) { return FigureWriter(drawing, figure).json(); };
  return Json::object()
      .set("size", rank_count(drawing.mesh))
      .set("ranks", Json::list(ranks_drawn(drawing.mesh, drawing.focus), rank_json))
      .set("figures", Json::list(drawing.figures, figure_json));
}

}  // namespace spmdcheck::detail
