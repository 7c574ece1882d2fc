// COO to CSR on the GPU: a radix sort of keys with the row in the high bits and the value in the low ones,
// and then a stream compaction by prefix sum, which removes duplicates.
#include <cub/block/block_scan.cuh>

#include "cc/graph/csr.h"
#include "cc/runtime/cub_gpu.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

constexpr int kScanThreads = 256, kScanValuesPerThread = 8;

// A short prefix sum in one launch, where CUB's device-wide one takes two and a memset.
__global__ void ShortPrefixSumKernel(int64_t* values, int count) {
  using Scan = cub::BlockScan<int64_t, kScanThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  const int first = threadIdx.x * kScanValuesPerThread;
  int64_t local[kScanValuesPerThread];
  TFS_UNROLL for (int i = 0; i < kScanValuesPerThread; ++i) {
    local[i] = first + i < count ? values[first + i] : 0;
  }
  Scan(storage).ExclusiveSum(local, local);
  TFS_UNROLL for (int i = 0; i < kScanValuesPerThread; ++i) {
    if (first + i <= count) values[first + i] = local[i];
  }
}

}  // namespace TFS_TARGET

template <typename Device>
Csr CsrOps<Device>::FromPairs(const Device& device, const Pair* pairs, int64_t count, int64_t rows,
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

  const auto offsets = device.template Allocate<int64_t>(count + 1);
  int64_t* const offset = offsets.get();
  ForEach(
      device, count, TFS_LAMBDA(int64_t i) {
        offset[i] = int64_t(sorted[i] >> shift) < rows && (i == 0 || sorted[i] != sorted[i - 1]);
      });
  PrefixSum(device, offset, count);

  const Csr result{device.template Allocate<int64_t>(rows + 1), device.template Allocate<int32_t>(count)};
  int64_t* const begin = result.begin.get();
  int32_t* const values = result.values.get();
  const auto keep_distinct = TFS_LAMBDA(int64_t i) {
    if (offset[i + 1] > offset[i]) values[offset[i]] = sorted[i] & ((uint64_t{1} << shift) - 1);
  };
  const auto find_begin = TFS_LAMBDA(int64_t row) {
    begin[row] = offset[LowerBound(sorted, count, uint64_t(row) << shift)];
  };
  ForEachFused(device, Each{count, keep_distinct}, Each{rows + 1, find_begin});
  return result;
}

template <typename Device>
void CsrOps<Device>::PrefixSum(const Device& device, int64_t* values, int64_t count) {
  if (count < kScanThreads * kScanValuesPerThread) {
    return Launch(device, 1, kScanThreads, ShortPrefixSumKernel, values, int(count));
  }
  Zero(device, values + count, 1);
  WithCubScratch(device, [&](void* scratch, size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, values, values, count + 1, Stream(device));
  });
}

template struct CsrOps<Device>;

}  // namespace tf_spline::graph
