// A stable radix sort of (key, value) pairs, in as few launches as its size allows.
//
// CUB sorts a few thousand pairs in one launch, and is the fastest for millions. In between, its launches and
// memsets would take longer than the work. There, each 8-bit digit takes two kernels: every block builds a
// histogram of its tile's digits; then it takes the prefix sum of all histograms, sorts its tile, and
// scatters it.
#pragma once

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>

#include "cc/runtime/cub_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int kDigitBits = 8, kDigits = 1 << kDigitBits;  // A block has a thread for each digit.
constexpr int kPairsPerThread = 8, kSortTile = kDigits * kPairsPerThread;

__device__ inline int DigitOf(uint32_t key, int shift) { return (key >> shift) % kDigits; }

// `counts` is [blocks, kDigits].
static __global__ void CountDigitsKernel(const uint32_t* keys, int count, int shift, int* counts) {
  __shared__ int histogram[kDigits];
  histogram[threadIdx.x] = 0;
  __syncthreads();
  const int first = blockIdx.x * kSortTile, end = Min(first + kSortTile, count);
  for (int i = first + threadIdx.x; i < end; i += kDigits) atomicAdd(&histogram[DigitOf(keys[i], shift)], 1);
  __syncthreads();
  counts[GlobalThreadIndex()] = histogram[threadIdx.x];
}

struct Pairs {
  uint32_t* keys;
  int32_t* values;
};

static __global__ void __launch_bounds__(kDigits)
    ScatterDigitsKernel(Pairs from, int count, int shift, const int* counts, Pairs to) {
  using Scan = cub::BlockScan<int, kDigits>;
  using Sort = cub::BlockRadixSort<uint32_t, kDigits, kPairsPerThread, int32_t>;
  __shared__ typename Scan::TempStorage scan_storage;
  __shared__ typename Sort::TempStorage sort_storage;
  __shared__ int offset[kDigits];  // from a pair's rank in the sorted tile to its rank in the result

  int in_other_tiles = 0, in_earlier_tiles = 0, smaller_in_other_tiles;
  for (int block = 0; block < gridDim.x; ++block) {
    const int digits = counts[block * kDigits + threadIdx.x];
    in_other_tiles += block != blockIdx.x ? digits : 0;
    in_earlier_tiles += block < blockIdx.x ? digits : 0;
  }
  Scan(scan_storage).ExclusiveSum(in_other_tiles, smaller_in_other_tiles);
  offset[threadIdx.x] = smaller_in_other_tiles + in_earlier_tiles;

  const int first = blockIdx.x * kSortTile;
  uint32_t keys[kPairsPerThread];
  int32_t values[kPairsPerThread];
  TFS_UNROLL for (int j = 0; j < kPairsPerThread; ++j) {
    const int i = first + threadIdx.x * kPairsPerThread + j;
    keys[j] = i < count ? from.keys[i] : UINT32_MAX;  // Padding sorts last.
    values[j] = i < count ? from.values[i] : 0;
  }
  Sort(sort_storage).SortBlockedToStriped(keys, values, shift, shift + kDigitBits);
  __syncthreads();
  TFS_UNROLL for (int j = 0; j < kPairsPerThread; ++j) {
    const int rank = j * kDigits + threadIdx.x, i = rank + offset[DigitOf(keys[j], shift)];
    if (first + rank < count) to.keys[i] = keys[j], to.values[i] = values[j];
  }
}

// Sorts by the lowest `bits` bits. Each buffer's selector says where the result is.
inline void RadixSort(const Gpu& device, cub::DoubleBuffer<uint32_t>& keys,
                      cub::DoubleBuffer<int32_t>& values, int count, int bits) {
  // Every block reads all histograms, which must not be far larger than its tile.
  constexpr int kMinTiles = 3, kMaxTiles = 128;
  const int tiles = CeilDiv(count, kSortTile);
  if (tiles < kMinTiles || tiles > kMaxTiles) {
    return WithCubScratch(device, [&](void* scratch, size_t& bytes) {
      return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, values, count, 0, bits, Stream(device));
    });
  }
  const Array<int> counts = device.Allocate<int>(tiles, kDigits);
  for (int shift = 0; shift < bits; shift += kDigitBits) {
    Launch(device, tiles, kDigits, CountDigitsKernel, keys.Current(), count, shift, counts.get());
    Launch(device, tiles, kDigits, ScatterDigitsKernel, Pairs{keys.Current(), values.Current()}, count, shift,
           counts.get(), Pairs{keys.Alternate(), values.Alternate()});
    keys.selector ^= 1, values.selector ^= 1;
  }
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
