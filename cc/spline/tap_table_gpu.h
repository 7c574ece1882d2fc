// Mapping a cell's tap to its weight, or back, takes many divisions. A block tabulates it once in shared
// memory.
#pragma once

#include "cc/runtime/gemm_tile_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

// Calls use(first, count, table) for runs of taps, with entry(first + i) in table[i]. All kGemmThreads
// threads must call this.
template <typename Entry, typename Use>
__device__ void WithTapTable(int taps, Entry entry, Use use) {
  __shared__ int table[kGemmThreads];
  for (int first = 0; first < taps; first += kGemmThreads) {
    const int count = Min(taps - first, +kGemmThreads);
    __syncthreads();
    if (threadIdx.x < count) table[threadIdx.x] = entry(first + threadIdx.x);
    __syncthreads();
    use(first, count, table);
  }
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
