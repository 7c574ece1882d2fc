// Which weight a cell's tap has, and the reverse, takes many divisions. A block works it out just once.
#pragma once

#include "cc/runtime/product_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

// Calls use(first, count, table) for runs of taps, with entry(first + i) in table[i]. All kProductThreads
// threads must call this.
template <typename Entry, typename Use>
__device__ void WithTapTable(int taps, Entry entry, Use use) {
  __shared__ int table[kProductThreads];
  for (int first = 0; first < taps; first += kProductThreads) {
    const int count = Min(taps - first, +kProductThreads);
    __syncthreads();
    if (threadIdx.x < count) table[threadIdx.x] = entry(first + threadIdx.x);
    __syncthreads();
    use(first, count, table);
  }
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
