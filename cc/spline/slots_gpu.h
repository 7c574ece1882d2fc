// The GPU's layout of slots. Taps and slots are numbered by row, then by weight index. Rows are cut into
// large tiles, which bound the scratch memory, and `order` lists each tile's slots by weight index instead.
#pragma once

#include "cc/spline/slots.h"

namespace tf_spline::spline {

template <typename T>
struct alignas(2 * sizeof(T)) GpuTap {
  int32_t input;
  T basis;
};

struct TileStart {
  int32_t row, slot, tap;
};

template <typename T>
struct Slots<Gpu, T> {
  Array<GpuTap<T>> taps;
  Array<int32_t> ids, slot_of_tap;  // only with keep_ids
  Array<int32_t> tap_begin;         // [slots + 1]
  Array<int32_t> row_of_slot;       // [slots]
  Array<int32_t> slot_begin;        // [rows + 1]
  Array<int32_t> order;             // [slots]
  Array<int32_t> bundle_begin;      // [tiles * weights + 1], in `order`
  std::vector<TileStart> tiles;     // with one more for the end
};

}  // namespace tf_spline::spline
