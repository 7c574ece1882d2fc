// What a cudaStream_t points to under the simulator. Each execution of an op has its own.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/simulator/ptx/memory.h"

namespace simulator {

struct Stream {
  std::string op;
  std::function<std::vector<Region>()> tensors;  // those in device memory, as of now
};

}  // namespace simulator
