// The state of a running block and of its warps.
#pragma once

#include <vector>

#include "tests/simulator/ptx/launch.h"
#include "tests/simulator/ptx/memory.h"
#include "tests/simulator/ptx/program.h"
#include "tests/simulator/ptx/races.h"

namespace simulator {

struct Votes {
  uint32_t yes = 0, no = 0;
};

struct Block {
  const Program& program;
  LaunchShape shape;
  GlobalMemory& global;
  std::byte *parameters, *shared;
  RaceDetector& races;
  uint32_t index = 0;
  Votes votes;                 // at the last barrier
  int64_t polls = 0;           // volatile and atomic accesses since then
  int64_t stored_sectors = 0;  // by all blocks so far
};

// Lanes that are at the same instruction.
struct Group {
  int at;
  Mask lanes;
  bool waits = false;
};

struct Warp {
  Block* block;
  int index;
  std::byte *registers, *local;  // Each lane's local memory is contiguous.
  Mask alive = 0;
  std::vector<Group> groups;
  int at = 0;  // the current instruction, for messages

  template <typename T>
  T* Lanes(Register where) const {
    return reinterpret_cast<T*>(__builtin_assume_aligned(registers + where, 64));
  }

  uint32_t Thread(int lane) const { return index * kWarpSize + lane; }
  Mask WhereTrue(Register predicate) const;

  // Returns once every lane has exited, or waits at a block barrier.
  void Run();

  // Schedules lanes to run or wait at an instruction, merged with any group that is already there.
  void Place(Group group);

 private:
  void RunGroup(Group group, int limit);
  Mask Ready(const Instruction& instruction, Mask lanes, Mask arrived) const;
  bool ReleaseWaitingLanes();
};

}  // namespace simulator
