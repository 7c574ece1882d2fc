#include "tests/simulator/ptx/races.h"

#include <algorithm>

#include "tests/simulator/ptx/fault.h"

namespace simulator {
namespace {

// A stamp's fields. The time is in the top bits, so stamps compare by it. Concurrent accesses that are
// allowed share a stamp, and set one of the flags kSeveral*.
constexpr uint32_t kLane = 31, kWarp = 31 << 5;
constexpr uint32_t kSeveralLanes = 1 << 10, kSeveralWarps = 1 << 11, kAtomic = 1 << 12;
constexpr uint32_t kTick = 1 << 13;

}  // namespace

void RaceDetector::Reserve(size_t bytes) {
  writes_.resize(std::max(writes_.size(), bytes));
  reads_.resize(writes_.size());
}

void RaceDetector::Tick() {
  now_ += kTick;
  if (now_ != 0) return;
  // The clock has wrapped, so the history is cleared.
  std::ranges::fill(writes_, 0);
  std::ranges::fill(reads_, 0);
  warp_barrier_.fill(block_barrier_ = now_ = kTick);
}

void RaceDetector::BlockBarrier() {
  Tick();
  warp_barrier_.fill(block_barrier_ = now_);
}

void RaceDetector::WarpBarrier(int warp) {
  Tick();
  warp_barrier_[warp] = now_;
}

template <int kBytes, bool kWrites>
void RaceDetector::Check(const Access& access, Mask changes_value) {
  const uint32_t block_barrier = block_barrier_, warp_barrier = warp_barrier_[access.warp];
  const uint32_t atomic = access.atomic ? kAtomic : 0, by_warp = now_ | atomic | access.warp * kWarpSize;
  ForLanes(access.lanes, [&](int lane) {
    const uint32_t self = by_warp | lane;
    // The flags for the other threads whose access in `stamp` no barrier separates from this one.
    const auto concurrent = [&](uint32_t stamp) {
      const bool warps = (stamp >= block_barrier) & (((stamp ^ self) & (kWarp | kSeveralWarps)) != 0);
      const bool lanes = (stamp >= warp_barrier) & (((stamp ^ self) & (kLane | kSeveralLanes)) != 0);
      return (warps ? kSeveralWarps : 0) | (lanes ? kSeveralLanes : 0);
    };
    uint32_t* __restrict const writes = &writes_[access.addresses[lane]];
    uint32_t* __restrict const reads = &reads_[access.addresses[lane]];
    uint32_t after_write = 0, after_read = 0;
#pragma GCC unroll 1  // Unrolled, it would not be vectorised.
    for (int i = 0; i < kBytes; ++i) {
      const uint32_t writers = concurrent(writes[i]), readers = concurrent(reads[i]);
      after_write |= writes[i] & atomic ? 0 : writers;
      if constexpr (kWrites) {
        after_read |= reads[i] & atomic ? 0 : readers;
        // A plain write stays recorded, to be checked against the other threads' atomics.
        const bool stays = (writes[i] >= block_barrier) & ((~writes[i] & atomic) != 0);
        writes[i] = stays ? writes[i] : self | writers;
      } else {
        reads[i] = self | readers;
      }
    }
    if (kWrites && !(changes_value >> lane & 1)) after_write = 0;
    if (const uint32_t race = after_write | after_read) {
      Fail("shared-memory race: thread ", self & (kWarp | kLane), kWrites ? " writes" : " reads", " byte ",
           access.addresses[lane] % kDynamicSharedBase, ", which another ",
           race & kSeveralWarps ? "warp" : "lane", after_write ? " wrote" : " read", ", with no ",
           race & kSeveralWarps ? "__syncthreads" : "__syncwarp", " in between");
    }
  });
}

template <bool kWrites>
void RaceDetector::Check(const Access& access, Mask changes_value) {
  if (access.bytes == 1) return Check<1, kWrites>(access, changes_value);
  if (access.bytes == 2) return Check<2, kWrites>(access, changes_value);
  if (access.bytes == 4) return Check<4, kWrites>(access, changes_value);
  if (access.bytes == 8) return Check<8, kWrites>(access, changes_value);
  Check<16, kWrites>(access, changes_value);
}

void RaceDetector::Read(const Access& access) { Check<false>(access, 0); }
void RaceDetector::Write(const Access& access, Mask changes_value) { Check<true>(access, changes_value); }

}  // namespace simulator
