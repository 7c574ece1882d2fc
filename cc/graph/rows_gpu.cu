// A radix sort of the pairs as single keys, row above value. A running sum then closes the gaps of repeats.
#include "cc/graph/rows.h"
#include "cc/runtime/cub_gpu.h"

namespace tf_spline::graph {

template <typename Device>
Rows Tables<Device>::Group(const Device& device, const Pair* pairs, int64_t count, int64_t rows,
                           int64_t limit) {
  const int shift = BitsFor(limit);
  const auto keys = device.template Allocate<uint64_t>(2, count);
  uint64_t *const unsorted = keys.get(), *const sorted = unsorted + count;
  ForEach(
      device, count, TFS_LAMBDA(int64_t i) {
        const Pair pair = pairs[i];
        unsorted[i] = pair.row == kNone ? uint64_t(rows) << shift : uint64_t(pair.row) << shift | pair.value;
      });
  WithCubScratch(device, [&](void* scratch, size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, unsorted, sorted, count, 0, shift + BitsFor(rows),
                                          Stream(device));
  });

  const auto places = device.template Allocate<int64_t>(count + 1);
  int64_t* const place = places.get();
  ForEach(
      device, count, TFS_LAMBDA(int64_t i) {
        place[i] = int64_t(sorted[i] >> shift) < rows && (i == 0 || sorted[i] != sorted[i - 1]);
      });
  const int64_t size = SumBefore(device, place, count);

  const Rows result{device.template Allocate<int64_t>(rows + 1), device.template Allocate<int32_t>(size),
                    size};
  int64_t* const begin = result.begin.get();
  int32_t* const values = result.values.get();
  ForEach(
      device, count, TFS_LAMBDA(int64_t i) {
        if (place[i + 1] > place[i]) values[place[i]] = sorted[i] & ((uint64_t{1} << shift) - 1);
      });
  ForEach(
      device, rows + 1,
      TFS_LAMBDA(int64_t row) { begin[row] = place[CountBelow(sorted, count, uint64_t(row) << shift)]; });
  return result;
}

template <typename Device>
int64_t Tables<Device>::SumBefore(const Device& device, int64_t* values, int64_t count) {
  Zero(device, values + count, 1);
  WithCubScratch(device, [&](void* scratch, size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, values, values, count + 1, Stream(device));
  });
  return Fetch(device, values + count);
}

template struct Tables<Device>;

}  // namespace tf_spline::graph
