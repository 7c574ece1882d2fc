// Runs a kernel: one block after another, and in a block one warp after another, from barrier to barrier.
#pragma once

#include <cstdint>

#include "tests/simulator/ptx/memory.h"
#include "tests/simulator/ptx/program.h"

namespace simulator {

struct LaunchShape {
  uint32_t blocks, threads, dynamic_shared_bytes;
};

// A store counts every sector that its warp touches, as a GPU's L2 cache sees it.
constexpr int kSectorBytes = 32;

// Returns the bytes stored to global memory, in whole sectors.
int64_t Launch(const Program& program, LaunchShape shape, void** arguments, GlobalMemory& memory);

}  // namespace simulator
