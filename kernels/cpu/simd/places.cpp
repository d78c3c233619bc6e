#include "spmdcheck/kernels/cpu/simd/simd.h"
#include "spmdcheck/kernels/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spmdcheck/kernels/cpu/simd/places.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmdcheck::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class I>
void locate_as(const I* indices, int64_t stride, int64_t count, const Window window, const int64_t* offsets,
               uintptr_t* places) {
  const hn::ScalableTag<int64_t> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t turn = kSpareCells * window.cell_bytes - 1;
  int64_t i = 0;
  if (stride == 1 && count >= lanes) {
    auto line = hn::Set(du, window.base) + hn::Iota(du, 0) * hn::Set(du, window.step_bytes);
    auto spare = hn::Iota(du, 0) * hn::Set(du, window.cell_bytes);
    for (; i + lanes <= count; i += lanes) {
      auto loaded = hn::Zero(d);
      if constexpr (sizeof(I) == 8) {
        loaded = hn::LoadU(d, indices + i);
      } else {
        loaded = hn::PromoteTo(d, hn::LoadU(hn::Rebind<I, decltype(d)>(), indices + i));
      }
      const auto slot = hn::BitCast(du, loaded) - hn::Set(du, window.first);
      auto place = line + slot * hn::Set(du, window.slot_bytes);
      if (offsets != nullptr)
        place +=
            hn::BitCast(du, hn::ShiftLeftSame(hn::LoadU(d, offsets + i), __builtin_ctzll(window.cell_bytes)));
      place = hn::IfThenElse(slot == hn::Set(du, window.hot), hn::Set(du, window.hot_cells) + spare, place);
      place = hn::IfThenElse(slot < hn::Set(du, window.slots), place, hn::Set(du, window.outside) + spare);
      hn::StoreU(place, du, reinterpret_cast<uint64_t*>(places) + i);
      line += hn::Set(du, lanes * window.step_bytes);
      spare = (spare + hn::Set(du, lanes * window.cell_bytes)) & hn::Set(du, turn);
    }
  }
  for (; i < count; ++i) {
    const uint64_t slot = static_cast<uint64_t>(indices[i * stride]) - window.first;
    const int64_t spare = i * window.cell_bytes & turn;
    const int64_t step = i * window.step_bytes + (offsets != nullptr ? offsets[i] * window.cell_bytes : 0);
    const uintptr_t place = static_cast<int64_t>(slot) == window.hot
                                ? window.hot_cells + spare
                                : window.base + slot * window.slot_bytes + step;
    places[i] = slot < static_cast<uint64_t>(window.slots) ? place : window.outside + spare;
  }
}

void locate(const Indices& indices, int64_t count, const Window& window, const int64_t* offsets,
            uintptr_t* places) {
  if (indices.wide)
    return locate_as(static_cast<const int64_t*>(indices.data), indices.stride, count, window, offsets,
                     places);
  locate_as(static_cast<const int32_t*>(indices.data), indices.stride, count, window, offsets, places);
}

template <class I>
bool all_equal_as(const I* indices, int64_t count, const I* next) {
  if (indices[0] != indices[count - 1]) return false;
  const hn::ScalableTag<I> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  auto differences = hn::Zero(d);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    __builtin_prefetch(next + i, 0, 2);
    differences |= hn::LoadU(d, indices + i) ^ hn::Set(d, indices[0]);
  }
  I rest = 0;
  for (; i < count; ++i) rest |= indices[i] ^ indices[0];
  return rest == 0 && hn::AllTrue(d, differences == hn::Zero(d));
}

bool all_equal(const Indices& indices, int64_t count, const void* next) {
  if (indices.wide)
    return all_equal_as(static_cast<const int64_t*>(indices.data), count, static_cast<const int64_t*>(next));
  return all_equal_as(static_cast<const int32_t*>(indices.data), count, static_cast<const int32_t*>(next));
}

const char* instruction_set() { return hwy::TargetName(HWY_TARGET); }

}  // namespace spmdcheck::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmdcheck::cpu {

HWY_EXPORT(locate);
HWY_EXPORT(all_equal);
HWY_EXPORT(instruction_set);

void locate(const Indices& indices, int64_t count, const Window& window, const int64_t* offsets,
            uintptr_t* places) {
  HWY_DYNAMIC_DISPATCH(locate)(indices, count, window, offsets, places);
}
bool all_equal(const Indices& indices, int64_t count, const void* next) {
  return HWY_DYNAMIC_DISPATCH(all_equal)(indices, count, next);
}
const char* instruction_set() { return HWY_DYNAMIC_DISPATCH(instruction_set)(); }

bool pass_over_instruction_sets(int count) {
  hwy::DisableTargets(0);
  int64_t left = hwy::SupportedTargets() & HWY_TARGETS;
  for (int i = 0; i < count; ++i) left &= left - 1;
  // A better one has a lower bit.
  if (left != 0) hwy::DisableTargets((left & -left) - 1);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
  return left != 0;
}

}  // namespace spmdcheck::cpu
#endif
