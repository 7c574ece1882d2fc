// The CPU's layout of slots. Rows are cut into tiles whose results stay in cache. Within a tile, the taps are
// sorted by weight index, then by row, so that each weight matrix meets all its slots in one product.
#pragma once

#include "cc/spline/slots.h"

namespace tf_spline::spline {

template <typename T>
struct Tap {
  uint32_t code;  // 2 * input, plus 1 on the first tap of a slot
  T basis;

  int64_t Input() const { return code >> 1; }
  int StartsSlot() const { return code & 1; }
};

// The gather prefetches the input of the tap this far ahead, so the array of taps ends in as many blanks.
constexpr int kLookAheadTaps = 24;

// The slots of one tile that share a weight index. Its taps and its slots' rows both start at `begin`.
struct Bundle {
  int32_t weight, begin, taps, slots;
};

struct Tile {
  int64_t first_row, rows, taps = 0, slots = 0;
  std::vector<Bundle> bundles;
};

template <Isa kIsa, typename T>
struct Slots<Cpu<kIsa>, T> {
  std::vector<Tile> tiles;
  Array<Tap<T>> taps;
  Array<uint16_t> row_in_tile;
  Array<int32_t> ids;
  int64_t tap_count = 0, slot_count = 0, bundle_count = 0;
};

}  // namespace tf_spline::spline
