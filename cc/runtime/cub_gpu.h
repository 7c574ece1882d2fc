// CUB's sorts and scans, on the host's memory.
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

// How many bits a radix sort must look at.
inline int BitsFor(int64_t largest) { return 64 - __builtin_clzll(largest | 1); }

}  // namespace TFS_TARGET
}  // namespace tf_spline
