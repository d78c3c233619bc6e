// Which cells of a tile its indices pick.
#pragma once

#include <array>

#include "spmdcheck/kernels/cpu/moves.h"

namespace spmdcheck::cpu {

template <class Body>
class Picked final : public Mover {
 public:
  Picked(const std::byte* cells, const Body& body) : cells_(cells), body_(body) {}

  void move(const uintptr_t* places, int64_t count, int64_t /*beside*/, int64_t /*stride*/,
            const Ahead& /*ahead*/) override {
    const auto outside = reinterpret_cast<uintptr_t>(outside_.data());
    for (int64_t i = 0; i < count; ++i) {
      if (places[i] - outside >= outside_.size()) body_(cell_at<const std::byte>(places[i]) - cells_);
    }
  }
  int64_t move_line(const Indices& /*indices*/, const Window& /*window*/, int64_t /*count*/,
                    int64_t /*beside*/, const Ahead& /*ahead*/) override {
    return 0;
  }
  void move_marked(const uint64_t* marks, const Indices& indices, const Window& window, int64_t count,
                   int64_t /*beside*/) override {
    for_marked<const std::byte>(marks, indices, window, count, cells_,
                                [this](const std::byte& cell, int64_t /*i*/) { body_(&cell - cells_); });
  }
  void move_same(std::byte* cell, int64_t /*count*/, int64_t beside) override {
    move_row(cell, 1, beside, {});
  }
  void move_row(std::byte* cells, int64_t count, int64_t /*beside*/, const LaterRow& /*later*/) override {
    for (int64_t i = 0; cells != nullptr && i < count; ++i) body_(cells - cells_ + i);
  }
  std::byte* outside() override { return outside_.data(); }

 private:
  const std::byte* cells_;
  const Body& body_;
  std::array<std::byte, kSpareCells> outside_{};
};

/// Calls `body(number)` at least once for each, as `packed_cells` numbers them. `room` has a byte for each
/// cell, and is not touched.
template <class Body>
void for_picked(const Walk& walk, const Tile& tile, std::byte* room, const Body& body) {
  Picked<Body> picked(room, body);
  walk.visit(tile, packed_cells(room, 1, tile), picked);
}

}  // namespace spmdcheck::cpu
