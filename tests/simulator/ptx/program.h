// A decoded kernel. An instruction runs for a whole warp at once, and a register is an array of 32 lanes.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tests/simulator/ptx/parser.h"

namespace simulator {

constexpr int kWarpSize = 32;

using Mask = uint32_t;  // one bit per lane
constexpr Mask kWholeWarp = ~Mask{0};

template <typename Body>
[[gnu::always_inline]] inline void ForLanes(Mask lanes, Body body) {
  for (; lanes; lanes &= lanes - 1) body(std::countr_zero(lanes));
}

// A register's byte offset in its warp's register file. Its lanes have 64 bits for a 64-bit type, and 32 bits
// otherwise. Predicates hold 0 or 1, and constants have registers too.
using Register = uint32_t;
constexpr Register kNoRegister = ~Register{0};

enum class Space : uint8_t { kGlobal, kShared, kLocal, kParam, kGeneric };

// Dynamic shared memory starts well past the static part, so that an out-of-bounds access to either is
// detected.
constexpr uint32_t kDynamicSharedBase = 64 << 10;

// What the scheduler in warp.cc must do about an instruction.
enum class Control : uint8_t {
  kNone,
  kBranch,
  kExit,
  kCollective,   // runs once the lanes in `members` have arrived
  kWarpBarrier,  // likewise, but they may wait at different instructions
  kBlockBarrier,
};

struct Instruction;
struct Warp;
using Handler = void (*)(const Instruction&, Warp&, Mask active);

struct Instruction {
  Handler run = nullptr;
  Control control = Control::kNone;
  bool guard_negated = false;
  Register guard = kNoRegister;
  std::array<Register, 4> out = {};
  std::array<Register, 10> in = {};
  Register members = kNoRegister;
  int immediate = 0;  // a branch's target, an address's offset, or a mode

  // A memory access, whose address is in[0], moves `count` values of `bytes` each per lane.
  Space space = Space::kGeneric;
  uint8_t bytes = 0, count = 1;
  bool atomic = false;  // or volatile: two such accesses do not race
};

struct Program {
  struct Constant {
    Register where;
    uint64_t bits;
    bool wide;
  };
  struct Parameter {
    int offset, bytes;
  };

  std::string name;
  std::vector<Instruction> code;
  std::vector<Text> source;  // of each instruction
  std::vector<Constant> constants;
  std::vector<Parameter> parameters;
  std::vector<std::shared_ptr<void>> variables;  // the module's, in global memory
  int register_bytes = 0, parameter_bytes = 0, shared_bytes = 0, local_bytes = 0;
  int max_threads = 0;
  bool stores_only_reals = false;  // see sampling.h

  // CUB's blocks wait for those before them, and its warps meet at different barriers.
  bool FromCub() const { return name.starts_with("_ZN3cub"); }
};

}  // namespace simulator
