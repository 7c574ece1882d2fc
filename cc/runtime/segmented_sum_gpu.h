// Segment sums of packets. Runs of items are added directly, and the runs' sums with Kahan summation, so the
// error does not grow with the length of a segment.
#pragma once

#include "cc/runtime/packet_gpu.h"
#include "cc/runtime/segmented_reduce.h"

namespace tf_spline {
inline namespace TFS_TARGET {

// Kahan's compensated summation.
template <typename Values>
struct CompensatedSum {
  Values sum, compensation;

  __device__ void Add(const Values& term) {
    TFS_UNROLL for (int i = 0; i < Values::kSize; ++i) {
      const auto corrected = term.value[i] - compensation.value[i], next = sum.value[i] + corrected;
      // Without the test, an infinite sum would become NaN.
      compensation.value[i] = isfinite(next) ? (next - sum.value[i]) - corrected : 0;
      sum.value[i] = next;
    }
  }
};

template <typename Terms>
struct PacketAdder {
  using State = CompensatedSum<typename Terms::Sum>;

  Terms terms;

  __device__ void Add(State& state, Slice slice, int64_t first, int64_t end) const {
#pragma unroll 4
    for (int item = first; item < int(end); ++item) terms.AddTo(state.sum, slice, item);
  }
  __device__ void Merge(State& state, const State& later) const { state.Add(later.sum); }
  __device__ void Write(const State& state, Slice slice, int64_t segment) const {
    terms.Write(state.sum, slice, segment);
  }
};

// SegmentedReduce for sums, with one packet per slice. Terms has:
//
//   using Sum = Packet<...>;
//   void AddTo(Sum&, Slice, int item) const;
//   void Write(Sum, Slice, int64_t segment) const;
template <typename SegmentList, typename Terms>
void SegmentedSum(const Gpu& device, SegmentList segments, int64_t signals, int64_t packets, Terms terms) {
  SegmentedReduce(device, segments, signals, packets, PacketAdder<Terms>{terms});
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
