// Translates a memory instruction's addresses to the host's, and checks their bounds and alignment.
#pragma once

#include "tests/simulator/ptx/decoder.h"
#include "tests/simulator/ptx/warp.h"

namespace simulator {

// A generic address is its space's own address plus the start of that space's window.
constexpr int kWindowShift = 48;
constexpr uint64_t WindowOf(Space space) { return uint64_t(space) << kWindowShift; }

Space TakeSpace(Decoder& decoder);

// A memory instruction with its space, its ordering and the address in that operand.
Instruction TakeAccess(Decoder& decoder, int operand);

// Where each lane of a warp accesses memory.
class Locations {
 public:
  Locations(const Instruction& instruction, Warp& warp, Mask active, bool writes);

  std::byte* operator[](int lane) const { return data_[lane]; }

  Mask InShared() const { return in_shared_; }
  RaceDetector::Access SharedAccess() const;
  int GlobalSectors() const;

 private:
  void Locate(Space space, Mask lanes, bool writes);
  void LocateGlobal(Mask lanes, bool writes);

  const Instruction& instruction_;
  Warp& warp_;
  const int bytes_;
  Mask in_global_ = 0, in_shared_ = 0;
  alignas(64) uint64_t addresses_[kWarpSize];
  alignas(64) std::byte* data_[kWarpSize];
};

}  // namespace simulator
