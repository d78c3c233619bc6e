// The inner loops of a Mover, with their prefetches. A prefetch outside a tensor is harmless.
#pragma once

#include "spmdcheck/kernels/cpu/walk.h"

namespace spmdcheck::cpu {

/// Calls `step(i)` for contiguous elements.
template <class Cell, class T, class Step>
[[gnu::always_inline]] inline void stream(int64_t count, T* elements, const Mover::Ahead ahead,
                                          const Step& step) {
  int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    __builtin_prefetch(ahead.index + 8 * i, 0, 2);
    __builtin_prefetch(ahead.index + 8 * i + 64, 0, 2);
    __builtin_prefetch(ahead.cells + sizeof(Cell) * i, 0, 2);
    __builtin_prefetch(elements + i + 512);
#pragma GCC unroll 16
    for (int64_t j = 0; j < 16; ++j) step(i + j);
  }
  for (; i < count; ++i) step(i);
}

template <class Cell>
Cell* cell_at(uintptr_t address) {
  return reinterpret_cast<Cell*>(address);  // NOLINT(performance-no-int-to-ptr): they are computed in vectors
}

/// Calls `step(cell, element)` for each place.
template <class Cell, class T, class Step>
void for_places(const uintptr_t* places, int64_t count, T* elements, int64_t stride,
                const Mover::Ahead& ahead, const Step& step) {
  if (stride == 1)
    return stream<Cell>(count, elements, ahead,
                        [=](int64_t i) { step(*cell_at<Cell>(places[i]), elements[i]); });
  for (int64_t i = 0; i < count; ++i) step(*cell_at<Cell>(places[i]), elements[i * stride]);
}

/// The same for each index. Returns how many are outside the window.
template <class Cell, class T, class Step>
int64_t for_indices(const Indices& indices, const Window& window, int64_t count, T* elements,
                    const Mover::Ahead& ahead, const Step& step) {
  int64_t misses = 0;
  const auto with = [&, cells = cell_at<Cell>(window.base), outside = cell_at<Cell>(window.outside),
                     first = window.first, slots = static_cast<uint64_t>(window.slots)](const auto* index) {
    stream<Cell>(count, elements, ahead, [=, &misses](int64_t i) {
      const uint64_t slot = static_cast<uint64_t>(index[i]) - first;
      if (slot < slots) [[likely]]
        return step(cells[slot], elements[i]);
      step(*outside, elements[i]);
      ++misses;
    });
  };
  indices.wide ? with(static_cast<const int64_t*>(indices.data))
               : with(static_cast<const int32_t*>(indices.data));
  return misses;
}

template <class Cell, class I, class T, class Step>
[[gnu::noinline]] int64_t for_grid_of(const I* index, const Grid grid, const Window& window, T* elements,
                                      const Step& step) {
  Cell* const cells = cell_at<Cell>(window.base);
  Cell* const outside = cell_at<Cell>(window.outside);
  const uint64_t first = window.first;
  const uint64_t slots = window.slots;
  const uint64_t stride = window.slot_bytes / sizeof(Cell);
  int64_t misses = 0;
  const auto one = [&](int64_t i) {
    const uint64_t slot = static_cast<uint64_t>(index[i]) - first;
    if (slot < slots) [[likely]]
      return step(cells[slot * stride + grid.offsets[i]], elements[i]);
    step(*outside, elements[i]);
    ++misses;
  };
  for (int64_t line = 0; line < grid.lines; ++line, index += grid.step.index, elements += grid.step.beside) {
    for (int64_t i = 0;; i += 8) {
      __builtin_prefetch(index + grid.ahead.index + i, 0, 2);
      __builtin_prefetch(elements + grid.ahead.beside + i, 0, 2);
      if (i + 8 > grid.count) {
        for (; i < grid.count; ++i) one(i);
        break;
      }
#pragma GCC unroll 8
      for (int64_t j = 0; j < 8; ++j) one(i + j);
    }
  }
  return misses;
}

/// The same for a grid.
template <class Cell, class T, class Step>
int64_t for_grid(const Grid& grid, const Window& window, T* elements, const Step& step) {
  return grid.indices.wide
             ? for_grid_of<Cell>(static_cast<const int64_t*>(grid.indices.data), grid, window, elements, step)
             : for_grid_of<Cell>(static_cast<const int32_t*>(grid.indices.data), grid, window, elements,
                                 step);
}

/// The same for a row of cells.
template <class Cell, class T, class Step>
void for_row(Cell* __restrict cells, int64_t count, T* __restrict elements, const Mover::LaterRow later,
             const Step& step) {
  int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    if (later.cells != nullptr) __builtin_prefetch(later.cells + sizeof(Cell) * i, 0, 2);
    __builtin_prefetch(elements + later.distance + i, 0, 2);
    for (int64_t j = 0; j < 16; ++j) step(cells[i + j], elements[i + j]);
  }
  for (; i < count; ++i) step(cells[i], elements[i]);
}

}  // namespace spmdcheck::cpu
