// The two inner loops of a Mover, with their prefetches. A prefetch outside a tensor is harmless.
#pragma once

#include "spmdcheck/kernels/cpu/walk.h"

namespace spmdcheck::cpu {

/// Calls `step(cell, element)` for each place.
template <class Cell, class T, class Step>
void for_places(const uintptr_t* places, int64_t count, T* elements, int64_t stride, const Mover::Ahead ahead,
                const Step& step) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): addresses are computed in vectors
  const auto cell = [places](int64_t i) -> Cell& { return *reinterpret_cast<Cell*>(places[i]); };
  int64_t i = 0;
  for (; stride == 1 && i + 16 <= count; i += 16) {
    __builtin_prefetch(ahead.index + 8 * i, 0, 2);
    __builtin_prefetch(ahead.index + 8 * i + 64, 0, 2);
    __builtin_prefetch(ahead.cells + sizeof(Cell) * i, 0, 2);
    __builtin_prefetch(elements + i + 512);
#pragma GCC unroll 16
    for (int64_t j = 0; j < 16; ++j) step(cell(i + j), elements[i + j]);
  }
  for (; i < count; ++i) step(cell(i), elements[i * stride]);
}

/// The same for a row of cells. 
template <class Cell, class T, class Step>
void for_row(Cell* __restrict cells, int64_t count, T* __restrict elements, const Mover::LaterRow later, const Step& step) {
  int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    if (later.cells != nullptr) __builtin_prefetch(later.cells + sizeof(Cell) * i, 0, 2);
    __builtin_prefetch(elements + later.distance + i, 0, 2);
    for (int64_t j = 0; j < 16; ++j) step(cells[i + j], elements[i + j]);
  }
  for (; i < count; ++i) step(cells[i], elements[i]);
}

}  // namespace spmdcheck::cpu
