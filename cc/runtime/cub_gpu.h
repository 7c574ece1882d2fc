// CUB's sorts and prefix sums, with scratch memory from TensorFlow's allocator.
#pragma once

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "cc/runtime/target.h"

namespace tf_spline {
inline namespace TFS_TARGET {

// CUB's algorithms are called twice, first to ask for the size of their scratch memory.
template <typename Algorithm>
void WithCubScratch(const Gpu& device, Algorithm algorithm) {
  size_t bytes = 0;
  Check(algorithm(nullptr, bytes));
  const Array<char> scratch = device.Allocate<char>(bytes);
  Check(algorithm(scratch.get(), bytes));
}

// The number of key bits that a radix sort needs for keys up to `largest`.
inline int BitsFor(int64_t largest) { return 64 - __builtin_clzll(largest | 1); }

}  // namespace TFS_TARGET
}  // namespace tf_spline
