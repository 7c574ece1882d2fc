// Sums of many strips, with an error that does not grow with their number.
#pragma once

#include "cc/runtime/packet_gpu.h"
#include "cc/runtime/segmented_reduce.h"

namespace tf_spline {
inline namespace TFS_TARGET {

// Kahan's compensated summation.
template <typename Values>
struct CompensatedSum {
  Values sum, excess;

  __device__ void Add(const Values& term) {
    TFS_UNROLL for (int i = 0; i < Values::kSize; ++i) {
      const auto corrected = term.value[i] - excess.value[i], next = sum.value[i] + corrected;
      excess.value[i] =
          isfinite(next) ? (next - sum.value[i]) - corrected : 0;  // or infinity would become NaN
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

// SegmentedReduce for sums, with a strip in each lane. Terms has:
//
//   using Sum = Strip<...>;
//   void AddTo(Sum&, Lane, int item) const;
//   void Write(Sum, Lane, int64_t group) const;
template <typename SegmentList, typename Terms>
void SegmentedSum(const Gpu& device, SegmentList segments, int64_t signals, int64_t packets, Terms terms) {
  SegmentedReduce(device, segments, signals, packets, PacketAdder<Terms>{terms});
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
