// Runs a kernel from its PTX alone, for the simulator's own tests. See direct.py.
#include <string>

#include "tests/simulator/ptx/decoder.h"
#include "tests/simulator/ptx/launch.h"
#include "tests/simulator/ptx/options.h"

using namespace simulator;

// The kernel's arguments are the buffers. With no blocks it is only decoded. Returns a fault's message, or
// null.
extern "C" __attribute__((visibility("default"))) const char* simulate(const char* module, const char* kernel,
                                                                       LaunchShape shape, bool reverse,
                                                                       bool sample, int buffers, void** data,
                                                                       const uint64_t* sizes,
                                                                       int64_t* stored) try {
  GetOptions().reverse = reverse;
  GetOptions().sample = sample;
  const std::unique_ptr<Program> program = Decoder::Decode(module, kernel);
  if (!program) Fail("no such kernel");
  std::vector<Region> regions;
  std::vector<void*> arguments;
  for (int i = 0; i < buffers; ++i) {
    regions.push_back(Region::At(data[i], sizes[i], /*writable=*/true));
    arguments.push_back(&data[i]);
  }
  GlobalMemory memory(regions);
  if (shape.blocks > 0) *stored = Launch(*program, shape, arguments.data(), memory);
  return nullptr;
} catch (const std::exception& fault) {
  static std::string message;
  return (message = fault.what()).c_str();
}
