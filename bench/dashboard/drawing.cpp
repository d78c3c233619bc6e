#include "spmdcheck/bench/dashboard/drawing.h"

#include <cctype>
#include <charconv>

#include "spmdcheck/bench/dashboard/json_object.h"
#include "spmdcheck/props/compare/exact_text.h"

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

/// The flat offset in "element 3 of NAME", as the emulator puts it; or -1.
int64_t numbered_element(std::string_view message, const std::string& name) {
  constexpr std::string_view kLead = "element ";
  const size_t lead = message.find(kLead);
  if (lead == std::string_view::npos) return -1;
  int64_t at = -1;
  const char* end = message.data() + message.size();
  const std::string_view rest(std::from_chars(message.data() + lead + kLead.size(), end, at).ptr, end);
  const std::string tail = " of " + name;
  return rest == tail || rest.starts_with(tail + " ") || rest.starts_with(tail + ",") ? at : -1;
}

/// The flat offset in a message that starts as "NAME[1, 0] is" does, perhaps after "on rank 1, "; or -1.
int64_t indexed_element(std::string_view message, const std::string& name, const Shape& shape) {
  if (message.starts_with("on rank ")) message.remove_prefix(message.find(',') + 1);
  if (message.starts_with(' ')) message.remove_prefix(1);
  if (!message.starts_with(name + (shape.empty() ? " is " : "["))) return -1;
  const char* next = message.data() + name.size();
  const char* end = message.data() + message.size();
  int64_t at = 0;
  for (const int64_t size : shape) {
    int64_t position = -1;
    next = std::find_if(next, end, [](unsigned char c) { return std::isdigit(c) != 0; });
    next = std::from_chars(next, end, position).ptr;
    if (position < 0 || position >= size) return -1;
    at = at * size + position;
  }
  return at;
}

class FigureWriter {
 public:
  FigureWriter(const Drawing& drawing, const Figure& figure)
      : drawing_(drawing), figure_(figure), layout_{drawing.mesh, figure.placements, drawing.split} {
    const std::optional<Tensor>& model = figure.expected ? figure.expected : figure.whole;
    if (model) shape_ = model->shape();
    fits_ = model && !figure.placements.empty() && !layout_problem(shape_, layout_);
    if (figure.expected) named_ = indexed_element(drawing.message, figure.name, shape_);
    if (named_ < 0 && rank_count(drawing.mesh) == 1) named_ = numbered_element(drawing.message, figure.name);
  }

  std::string json() const {
    JsonObject json;
    json.text("name", figure_.name).text("dtype", figure_.dtype);
    if (!figure_.placements.empty()) json.text("placements", to_string(figure_.placements));
    const Owner owner = [&](int64_t at) { return owner_of(at); };
    const std::optional<Tensor>& whole = figure_.whole;
    const std::optional<Tensor>& expected = figure_.expected;
    const bool comparable = whole && whole->shape() == shape_;
    const Marker marker = [&](int64_t at) {
      if (!comparable || !expected) return at == named_ ? Mark::wrong : Mark::none;
      return mark_of(*whole, at, *expected, at);
    };
    if (whole)
      json.raw("whole", comparable ? grid(*whole, owner, marker).json() : misshapen(*whole, kShared, shape_));
    if (expected) {
      const Marker wanted = [&](int64_t at) { return marker(at) == Mark::wrong ? Mark::wanted : Mark::none; };
      json.raw("expected", grid(*expected, owner, wanted).json());
    }
    if (rank_count(drawing_.mesh) > 1 && std::ssize(figure_.pieces) == rank_count(drawing_.mesh)) {
      json.raw("pieces", json_list(ranks_drawn(drawing_.mesh, drawing_.focus),
                                   [&](int rank) { return piece_json(rank); }));
    }
    return json.json();
  }

 private:
  /// The first rank that holds an element of the whole, unless every rank has it or a term of it.
  int owner_of(int64_t at) const {
    const Placements& placements = figure_.placements;
    if (!fits_ || rank_count(drawing_.mesh) == 1 ||
        std::none_of(placements.begin(), placements.end(), [](Placement p) { return p.is_shard(); }))
      return kShared;
    const Shape position = coordinates(shape_, at);
    for (int rank = 0; rank < rank_count(drawing_.mesh); ++rank) {
      bool holds = true;
      for (int dim = 0; dim < shape_.size() && holds; ++dim) {
        const Extent extent = local_extent(shape_, layout_, rank, dim);
        holds = position[dim] >= extent.offset && position[dim] < extent.offset + extent.size;
      }
      if (holds) return rank;
    }
    return kShared;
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

  std::string piece_json(int rank) const {
    const std::optional<Tensor>& piece = figure_.pieces[rank];
    if (!piece) return JsonObject().flag("fails", drawing_.ran_here).json();
    const std::optional<Tensor>& expected = figure_.expected;
    if (expected && fits_ && piece->shape() != local_shape(shape_, layout_, rank))
      return misshapen(*piece, rank, local_shape(shape_, layout_, rank));
    const Marker marker = [&](int64_t at) {
      // A term is neither right nor wrong on its own.
      if (!expected || !fits_ || has_partial(figure_.placements)) return Mark::none;
      const Shape position = coordinates(piece->shape(), at);
      int64_t in_whole = 0;
      for (int dim = 0; dim < shape_.size(); ++dim)
        in_whole = in_whole * shape_[dim] + local_extent(shape_, layout_, rank, dim).offset + position[dim];
      return mark_of(*piece, at, *expected, in_whole);
    };
    return grid(*piece, [&](int64_t) { return rank; }, marker).json();
  }

  std::string misshapen(const Tensor& tensor, int rank, const Shape& wanted) const {
    return grid(
               tensor, [&](int64_t) { return rank; }, [](int64_t) { return Mark::none; })
        .text("shouldBe", to_string(wanted))
        .json();
  }

  std::string cell_text(const Tensor& tensor, int64_t at, Mark mark) const {
    if (drawing_.is_exact) return exact_element(tensor, at);
    if (!is_floating(tensor.dtype()) || !std::isfinite(tensor.get(at))) return element_to_string(tensor, at);
    return mark == Mark::none ? short_number(tensor.get(at)) : fmt::format("{:.10g}", tensor.get(at));
  }

  /// The last dim runs across, and all the others down.
  JsonObject grid(const Tensor& tensor, const Owner& owner, const Marker& marker) const {
    const Shape& shape = tensor.shape();
    JsonObject json;
    json.text("shape", to_string(shape));
    if (tensor.numel() == 0) return json.raw("rows", "[]");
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

    std::vector<std::string> rows;
    for (int64_t row = down.offset; row < down.offset + down.size; ++row) {
      std::vector<std::string> cells;
      for (int64_t at = row * width + across.offset; std::ssize(cells) < across.size; ++at) {
        const Mark mark = marker(at);
        cells.push_back(fmt::format("[{},{},{}]", json_string(cell_text(tensor, at, mark)), owner(at),
                                    static_cast<int>(mark)));
      }
      rows.push_back(json_list(cells));
    }
    json.raw("rows", json_list(rows));
    if (shape.size() > 2) json.count("plane", shape[shape.size() - 2]).count("firstRow", down.offset);
    if (down.size < height || across.size < width) {
      const int64_t first = down.offset * width + across.offset;
      json.text("from", to_string(coordinates(shape, first)))
          .text("to", to_string(coordinates(shape, first + (down.size - 1) * width + across.size - 1)));
    }
    return json;
  }

  const Drawing& drawing_;
  const Figure& figure_;
  Layout layout_;
  /// Of the whole, as it should be.
  Shape shape_;
  bool fits_ = false;
  /// The element that the message names, or -1.
  int64_t named_ = -1;
};

}  // namespace

std::vector<int> ranks_drawn(const Mesh& mesh, int focus) {
  std::vector<int> ranks(std::min(rank_count(mesh), kMostRanks));
  for (int rank = 0; rank < std::ssize(ranks); ++rank) ranks[rank] = rank;
  ranks.back() = std::max(ranks.back(), focus);
  return ranks;
}

std::string to_json(const Drawing& drawing) {
  const auto rank_json = [&](int rank) {
    Mesh position = drawing.mesh;
    for (int axis = 0; axis < position.size(); ++axis) position[axis] = coordinate(drawing.mesh, rank, axis);
    return JsonObject().count("rank", rank).text("at", position.size() > 1 ? to_string(position) : "").json();
  };
  const auto figure_json = [&](const Figure& figure) { return FigureWriter(drawing, figure).json(); };
  return JsonObject()
      .count("size", rank_count(drawing.mesh))
      .raw("ranks", json_list(ranks_drawn(drawing.mesh, drawing.focus), rank_json))
      .raw("figures", json_list(drawing.figures, figure_json))
      .json();
}

std::string path_word(const std::string& path) {
  return shell_word(path.starts_with('-') ? "./" + path : path);
}

}  // namespace spmdcheck::detail
