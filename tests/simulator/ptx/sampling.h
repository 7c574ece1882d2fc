// Counting a large workload quickly, by running only some of a kernel's blocks and scaling what they store.
//
// The results are then wrong. That is harmless to the counts if they are floating-point values, but not if
// they are indices or sizes, so kernels that may store those always run in full.
#pragma once

#include <cstdint>

#include "tests/simulator/ptx/parser.h"

namespace simulator {

// Whether all that the kernel stores to global memory comes from floating-point arithmetic, or is constant.
bool StoresOnlyReals(const Entry& entry);

// The stride between the blocks that run.
uint32_t SamplingStride(uint32_t blocks);

}  // namespace simulator
