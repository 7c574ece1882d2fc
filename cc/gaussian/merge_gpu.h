// A stage backwards: trunk[p] = sum_n sum_o tap(n, p - Centre(o)) * branch[n][o].
//
// A thread gathers kCount neighbouring values of one trunk, from the coarse lines at hand whose filters reach
// its position p. Threads are ordered by *segment*, then by trunk: a segment is one line's values, rounded up
// to whole sectors. So a warp reads terms of a pixel that lie together, and still stores whole sectors.
#pragma once

#include "cc/gaussian/stage_gpu.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

template <typename T, int kCount>
class Merger {
 public:
  static void Launch(const Gpu& device, const Stage<T>& stage, const T* branches, T* trunks, Full<T>* sums) {
    const Merger merger(stage, branches, trunks, sums);
    const int64_t segments = CeilDiv(merger.end_ - merger.begin_, merger.segment_);
    ForEach(device, segments * stage.trunks, merger.segment_ / kCount, merger);
  }

  __device__ void operator()(int64_t index, int64_t strip) const {
    const int trunk = index % stage_.trunks;
    const int64_t place = begin_ + index / stage_.trunks * segment_ + strip * kCount;
    if (place >= end_) return;
    const int64_t line = place / stage_.inner, row = line / stage_.axis.fine;
    const Values sum =
        Scaled(Gather(trunk, row, line % stage_.axis.fine, place % stage_.inner), stage_.Gain());
    const int64_t at = trunk * stage_.trunk_size + place;
    sums_ ? reinterpret_cast<Values*>(sums_ + at)->Add(sum) : sum.Store(trunks_ + at);
  }

 private:
  using Values = Strip<T, kCount>;

  Merger(const Stage<T>& stage, const T* branches, T* trunks, Full<T>* sums)
      : stage_(stage),
        branches_(branches),
        trunks_(trunks),
        sums_(sums),
        segment_(RoundUp(stage.inner, kSectorBytes / sizeof(T))),
        begin_(sums ? PlaceNear(stage.first_line, -stage.radius) : 0),
        end_(sums ? PlaceNear(stage.first_line + stage.lines - 1, stage.radius + 1) : stage.trunk_size) {}

  // Where in a trunk the fine line at this distance from a coarse line's centre starts, kept within its row.
  int64_t PlaceNear(int64_t coarse_line, int distance) const {
    const Axis& axis = stage_.axis;
    const int64_t position =
        std::clamp<int64_t>(axis.Centre(coarse_line % axis.coarse) + distance, 0, axis.fine);
    return stage_.InTrunks(0, coarse_line / axis.coarse, position, 0);
  }

  __device__ Values Gather(int trunk, int64_t row, int64_t p, int64_t value) const {
    const Axis& axis = stage_.axis;
    const int64_t row_start = stage_.CoarseLine(row, 0);
    const int64_t first = Max(axis.FirstFrom(p - stage_.radius), -row_start);
    const int64_t end = Min(axis.FirstFrom(p + stage_.radius + 1), stage_.lines - row_start);
    const int steps = Max<int64_t>(end - first, 0);
    Values sum;
    for (int n = 0; n < stage_.orders[trunk]; ++n) {
      if (stage_.branch[trunk][n] < 0) continue;
      const T* in = branches_ + stage_.branches.At(stage_.branch[trunk][n], row_start + first, value);
      const Full<T>* tap = stage_.taps + (p - axis.Centre(first)) * kTapStride + n;
      for (int step = 0; step < steps; ++step) {
        sum.Add(Values::Load(in), *tap);
        in += stage_.branches.line, tap -= axis.stride * kTapStride;
      }
    }
    return sum;
  }

  Stage<T> stage_;
  const T* branches_;
  T* trunks_;
  Full<T>* sums_;
  int64_t segment_, begin_, end_;  // in values of a trunk
};

// Either writes `trunks`, or adds to those fine lines of `sums` that the coarse ones at hand can reach.
template <typename T>
void Merge(const Gpu& device, const Stage<T>& stage, const T* branches, T* trunks, Full<T>* sums) {
  const bool strips = HoldsStrips(branches, stage.inner) && HoldsStrips(sums, stage.inner);
  (strips ? Merger<T, kStrip<T>>::Launch : Merger<T, 1>::Launch)(device, stage, branches, trunks, sums);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
