// A data-race detector for shared memory: two threads access a byte with no barrier between them, and one of
// them writes.
//
// Each byte has shadow state: a *stamp* with the time and the thread of its last write, and one of its last
// read. __syncwarp orders the accesses within a warp. Atomic and volatile accesses do not race with each
// other, nor do writes of the same value.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tests/simulator/ptx/program.h"

namespace simulator {

class RaceDetector {
 public:
  struct Access {
    int warp;
    Mask lanes;
    const uint64_t* addresses;  // one per lane
    int bytes;
    bool atomic;
  };

  void Reserve(size_t bytes);
  void BlockBarrier();
  void WarpBarrier(int warp);

  void Read(const Access& access);
  void Write(const Access& access, Mask changes_value);

 private:
  template <int kBytes, bool kWrites>
  void Check(const Access& access, Mask changes_value);
  template <bool kWrites>
  void Check(const Access& access, Mask changes_value);
  void Tick();

  std::vector<uint32_t> writes_, reads_;
  uint32_t now_ = 0, block_barrier_ = 0;
  std::array<uint32_t, 32> warp_barrier_ = {};
};

}  // namespace simulator
