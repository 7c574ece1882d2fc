#include "tests/simulator/ptx/launch.h"

#include <algorithm>
#include <cstring>

#include "tests/simulator/ptx/fault.h"
#include "tests/simulator/ptx/options.h"
#include "tests/simulator/ptx/sampling.h"
#include "tests/simulator/ptx/warp.h"

namespace simulator {
namespace {

// Aligned memory that is kept from launch to launch.
class Buffer {
 public:
  std::byte* Get(size_t bytes) {
    lines_.resize(std::max(lines_.size(), bytes / sizeof(Line) + 1));
    return lines_[0].bytes;
  }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  std::vector<Line> lines_;
};

// In the order in which they run.
std::vector<Warp> MakeWarps(Block& block) {
  thread_local Buffer registers, local;
  const Program& program = block.program;
  const int count = (block.shape.threads + kWarpSize - 1) / kWarpSize;
  const size_t local_bytes = kWarpSize * program.local_bytes;
  std::byte* const all_registers = registers.Get(size_t(count) * program.register_bytes);
  std::byte* const all_local = local.Get(count * local_bytes);
  std::vector<Warp> warps;
  for (int i = 0; i < count; ++i) {
    const Warp& warp = warps.emplace_back(&block, i, all_registers + i * program.register_bytes,
                                          all_local + i * local_bytes);
    for (const auto& [where, bits, wide] : program.constants) {
      if (wide) std::fill_n(warp.Lanes<uint64_t>(where), kWarpSize, bits);
      if (!wide) std::fill_n(warp.Lanes<uint32_t>(where), kWarpSize, bits);
    }
  }
  if (GetOptions().reverse) std::ranges::reverse(warps);
  return warps;
}

// Every thread that has not exited is at a barrier. Returns false if there is none.
bool PassBarrier(Block& block, std::vector<Warp>& warps) {
  const Program& program = block.program;
  int barrier = -1;
  block.votes = {};
  for (const Warp& warp : warps) {
    for (const Group& group : warp.groups) {
      if (barrier >= 0 && barrier != group.at && !program.FromCub()) {
        Fail("threads wait at different barriers\n  in block ", block.index);
      }
      const Instruction& instruction = program.code[barrier = group.at];
      const Mask yes = instruction.run ? warp.WhereTrue(instruction.in[0]) : 0;
      block.votes.yes += std::popcount(group.lanes & yes);
      block.votes.no += std::popcount(group.lanes & ~yes);
    }
  }
  for (Warp& warp : warps) {
    for (Group& group : warp.groups) {
      const Instruction& instruction = program.code[group.at];
      if (instruction.run) instruction.run(instruction, warp, group.lanes);
      group = {group.at + 1, group.lanes};
    }
  }
  return barrier >= 0;
}

void RunBlock(Block& block, std::vector<Warp>& warps) {
  FillWithGarbage({block.shared, size_t(block.program.shared_bytes)});
  FillWithGarbage({block.shared + kDynamicSharedBase, block.shape.dynamic_shared_bytes});
  for (Warp& warp : warps) {
    const int lanes = std::min<int>(kWarpSize, block.shape.threads - warp.Thread(0));
    warp.alive = kWholeWarp >> (kWarpSize - lanes);
    warp.Place({0, warp.alive});
    FillWithGarbage({warp.local, size_t(kWarpSize * block.program.local_bytes)});
  }
  do {
    block.races.BlockBarrier();
    block.polls = 0;
    for (Warp& warp : warps) {
      try {
        warp.Run();
      } catch (const Fault& fault) {
        Fail(fault.what(), "\n  at ", block.program.source[warp.at], "\n  in block ", block.index, ", warp ",
             warp.index);
      }
    }
  } while (PassBarrier(block, warps));
}

}  // namespace

int64_t Launch(const Program& program, LaunchShape shape, void** arguments, GlobalMemory& memory) {
  thread_local Buffer parameters, shared;
  thread_local RaceDetector races;
  const size_t shared_bytes = kDynamicSharedBase + shape.dynamic_shared_bytes;
  races.Reserve(shared_bytes);
  Block block{program, shape, memory, parameters.Get(program.parameter_bytes), shared.Get(shared_bytes),
              races};
  for (size_t i = 0; i < program.parameters.size(); ++i) {
    std::memcpy(block.parameters + program.parameters[i].offset, arguments[i], program.parameters[i].bytes);
  }
  std::vector<Warp> warps = MakeWarps(block);
  const bool backwards = GetOptions().reverse && !program.FromCub();
  const uint32_t stride = GetOptions().sample && program.stores_only_reals ? SamplingStride(shape.blocks) : 1;
  int64_t blocks_run = 0;
  for (uint32_t i = 0; i < shape.blocks; i += stride, ++blocks_run) {
    block.index = backwards ? shape.blocks - 1 - i : i;
    RunBlock(block, warps);
  }
  return kSectorBytes * int64_t(double(block.stored_sectors) * shape.blocks / blocks_run);
}

}  // namespace simulator
