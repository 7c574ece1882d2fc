// Sorts taps into slots with two stable radix sorts: the taps by (row, weight index), which brings each
// slot's taps together, and then the slots by (tile, weight index).
#include "cc/runtime/cub_gpu.h"
#include "cc/spline/slots_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int64_t kTileTaps = 1 << 21, kMostBundles = 1 << 26;

template <typename Key>
struct Sorted {
  Array<Key> keys;
  Array<int32_t> order;  // where each key came from
};

template <typename Key, typename KeyOf>
Sorted<Key> SortBy(const Gpu& device, int64_t count, int64_t key_limit, KeyOf key_of) {
  const Sorted<Key> sides[2] = {{device.Allocate<Key>(count), device.Allocate<int32_t>(count)},
                                {device.Allocate<Key>(count), device.Allocate<int32_t>(count)}};
  Key* const keys = sides[0].keys.get();
  int32_t* const order = sides[0].order.get();
  ForEach(device, count, TFS_LAMBDA(int64_t i) { keys[i] = Key(key_of(i)), order[i] = int32_t(i); });
  const int bits = BitsFor(key_limit - 1);
  cub::DoubleBuffer<Key> key_buffers(keys, sides[1].keys.get());
  cub::DoubleBuffer<int32_t> order_buffers(order, sides[1].order.get());
  WithCubScratch(device, [&](void* scratch, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, key_buffers, order_buffers, int(count), 0, bits,
                                           Stream(device));
  });
  return {sides[key_buffers.selector].keys, sides[order_buffers.selector].order};
}

// For each key from 0 to `key_limit`, both included, the place where it starts among the sorted ones.
template <typename Key>
Array<int32_t> Beginnings(const Gpu& device, const Key* keys, int64_t count, int64_t key_limit) {
  const Array<int32_t> begin = device.Allocate<int32_t>(key_limit + 1);
  int32_t* const to = begin.get();
  ForEach(
      device, key_limit + 1, TFS_LAMBDA(int64_t key) {
        int64_t low = 0, high = count;
        while (low < high) {
          const int64_t middle = (low + high) / 2;
          keys[middle] < key ? low = middle + 1 : high = middle;
        }
        to[key] = int32_t(low);
      });
  return begin;
}

struct IdOf {
  const int32_t* ids;

  __device__ int32_t operator()(int64_t i) const { return ids ? ids[i] : int32_t(i); }
};

struct KeyOfTap {
  IdOf row;
  const int32_t* weight_index;
  int32_t per_edge;
  int64_t weights;

  __device__ int64_t operator()(int64_t i) const {
    return row(int32_t(i) / per_edge) * weights + weight_index[i];
  }
};

// Fills in all that concerns taps, and returns each slot's bundle. `taps` must be written out.
template <typename Key, typename T>
Array<int32_t> MakeSlots(const Gpu& device, Taps<T> taps, int64_t tile_rows, Slots<Gpu, T>& slots,
                         int64_t& slot_count) {
  const int64_t count = taps.edges * taps.per_edge;
  const Sorted<Key> sorted =
      SortBy<Key>(device, count, taps.rows * taps.weights,
                  KeyOfTap{{taps.row}, taps.weight_index, int32_t(taps.per_edge), taps.weights});
  slots.ids = sorted.order, slots.slot_of_tap = device.Allocate<int32_t>(count);
  const Key* const keys = sorted.keys.get();
  int32_t* const slot_of_tap = slots.slot_of_tap.get();
  ForEach(device, count, TFS_LAMBDA(int64_t i) { slot_of_tap[i] = i > 0 && keys[i] != keys[i - 1]; });
  WithCubScratch(device, [&](void* scratch, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, slot_of_tap, slot_of_tap, int(count),
                                         Stream(device));
  });
  slot_count = Fetch(device, slot_of_tap + count - 1) + 1;

  const Array<int32_t> bundles = device.Allocate<int32_t>(slot_count);
  slots.taps = device.Allocate<GpuTap<T>>(count);
  slots.tap_begin = device.Allocate<int32_t>(slot_count + 1),
  slots.row_of_slot = device.Allocate<int32_t>(slot_count);
  GpuTap<T>* const to = slots.taps.get();
  int32_t *const tap_begin = slots.tap_begin.get(), *const row_of_slot = slots.row_of_slot.get();
  int32_t *const bundle = bundles.get(), *const ids = sorted.order.get();
  ForEach(
      device, count, TFS_LAMBDA(int64_t i) {
        const int32_t id = ids[i], e = id / int32_t(taps.per_edge), slot = slot_of_tap[i];
        to[i] = {IdOf{taps.input}(e), taps.basis[id] * (taps.scale ? taps.scale[e] : 1)};
        if (i == count - 1) tap_begin[slot + 1] = int32_t(count);
        if (i > 0 && slot_of_tap[i - 1] == slot) return;
        const int32_t row = int32_t(keys[i] / Key(taps.weights));
        tap_begin[slot] = int32_t(i), row_of_slot[slot] = row;
        bundle[slot] = int32_t(row / int32_t(tile_rows) * taps.weights + keys[i] % Key(taps.weights));
      });
  return bundles;
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
Grouping Sorter<Device, T>::Group(const Device& device, const int32_t* row, int64_t edges, int64_t rows) {
  const auto sorted = SortBy<uint32_t>(device, edges, rows, IdOf{row});
  return {sorted.order, Beginnings(device, sorted.keys.get(), edges, rows)};
}

template <typename Device, typename T>
std::shared_ptr<const Slots<Device, T>> Sorter<Device, T>::Sort(const Device& device, const Taps<T>& given,
                                                                bool keep_ids) {
  const int64_t count = given.edges * given.per_edge, rows = given.rows;
  const int64_t tile_rows = CeilDiv(rows, Min(CeilDiv(count, kTileTaps), kMostBundles / given.weights));
  const int64_t tiles = CeilDiv(rows, tile_rows);
  Taps<T> taps = given;
  const Array<T> basis = device.template Allocate<T>(given.pseudo ? count : 0);
  const Array<int32_t> weight_index = device.template Allocate<int32_t>(given.pseudo ? count : 0);
  if (given.pseudo) {
    Basis<Device, T>::Expand(device, *given.pseudo, basis.get(), weight_index.get());
    taps.basis = basis.get(), taps.weight_index = weight_index.get();
  }

  const auto slots = std::make_shared<Slots<Device, T>>();
  int64_t slot_count;
  const auto make_slots = rows * taps.weights <= UINT32_MAX ? MakeSlots<uint32_t, T> : MakeSlots<uint64_t, T>;
  const Array<int32_t> bundles = make_slots(device, taps, tile_rows, *slots, slot_count);
  if (!keep_ids) slots->ids = slots->slot_of_tap = nullptr;
  const auto by_bundle = SortBy<uint32_t>(device, slot_count, tiles * taps.weights, IdOf{bundles.get()});
  slots->order = by_bundle.order;
  slots->bundle_begin = Beginnings(device, by_bundle.keys.get(), slot_count, tiles * taps.weights);
  slots->slot_begin = Beginnings(device, slots->row_of_slot.get(), slot_count, rows);

  const Array<TileStart> starts = device.template Allocate<TileStart>(tiles + 1);
  TileStart* const start = starts.get();
  const int32_t *const slot_begin = slots->slot_begin.get(), *const tap_begin = slots->tap_begin.get();
  ForEach(
      device, tiles + 1, TFS_LAMBDA(int64_t tile) {
        const int32_t row = int32_t(Min(tile * tile_rows, rows));
        start[tile] = {row, slot_begin[row], tap_begin[slot_begin[row]]};
      });
  slots->tiles = Fetch(device, start, tiles + 1);
  return slots;
}

template struct Sorter<Device, float>;
template struct Sorter<Device, double>;

}  // namespace tf_spline::spline
