// The adjoint of a stage: parent[p] = sum_n sum_o tap(n, p - Centre(o)) * child[n][o].
//
// A thread gathers kCount neighbouring values of one parent, from those coarse lines of the slab whose
// filters reach its position p. Threads are ordered by *segment*, then by parent: a segment is one line's
// values, rounded up to whole sectors. So a warp reads terms of a pixel that lie together, and still stores
// whole sectors.
#pragma once

#include "cc/gaussian/stage_gpu.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

template <typename T, int kCount>
class Merger {
 public:
  static void Launch(const Gpu& device, const Stage<T>& stage, const T* children, T* parents, Full<T>* sums) {
    const Merger merger(stage, children, parents, sums);
    const int64_t segments = CeilDiv(merger.end_ - merger.begin_, merger.segment_size_);
    ForEach(device, segments * stage.parents, merger.segment_size_ / kCount, merger);
  }

  __device__ void operator()(int64_t index, int64_t packet) const {
    const int parent = index % stage_.parents;
    const int64_t offset = SegmentBegin(index / stage_.parents) + packet * kCount;
    if (offset >= end_) return;
    const int64_t line = offset / stage_.inner, row = line / stage_.axis.fine;
    const Values sum =
        Scaled(Gather(parent, row, line % stage_.axis.fine, offset % stage_.inner), stage_.Gain());
    const int64_t at = parent * stage_.parent_size + offset;
    sums_ ? reinterpret_cast<Values*>(sums_ + at)->Add(sum) : sum.Store(parents_ + at);
  }

 private:
  using Values = Packet<T, kCount>;

  Merger(const Stage<T>& stage, const T* children, T* parents, Full<T>* sums)
      : stage_(stage),
        children_(children),
        parents_(parents),
        sums_(sums),
        segment_size_(RoundUp(stage.inner, kSectorBytes / sizeof(T))),
        begin_(sums ? FineLineOffset(stage.first_line, -stage.radius) : 0),
        end_(sums ? FineLineOffset(stage.first_line + stage.lines - 1, stage.radius + 1)
                  : stage.parent_size) {}

  // The offset in a parent of the fine line at this distance from a coarse line's centre, clamped to its row.
  int64_t FineLineOffset(int64_t coarse_line, int distance) const {
    const Axis& axis = stage_.axis;
    const int64_t position =
        std::clamp<int64_t>(axis.Centre(coarse_line % axis.coarse) + distance, 0, axis.fine);
    return stage_.InParents(0, coarse_line / axis.coarse, position, 0);
  }

  __device__ int64_t SegmentBegin(int64_t segment) const { return begin_ + segment * segment_size_; }

  // The sum at fine position p of a row. It runs over the coarse positions from `first` to `end`: those whose
  // filters cover p, and that are in the slab.
  __device__ Values Gather(int parent, int64_t row, int64_t p, int64_t value) const {
    const Axis& axis = stage_.axis;
    const int64_t row_start = stage_.CoarseLine(row, 0);
    const int64_t first = Max(axis.FirstFrom(p - stage_.radius), -row_start);
    const int64_t end = Min(axis.FirstFrom(p + stage_.radius + 1), stage_.lines - row_start);
    const int steps = Max<int64_t>(end - first, 0);
    Values sum;
    for (int n = 0; n < stage_.orders[parent]; ++n) {
      if (stage_.child[parent][n] < 0) continue;
      const T* in = children_ + stage_.children.At(stage_.child[parent][n], row_start + first, value);
      const Full<T>* tap = stage_.taps + (p - axis.Centre(first)) * kTapStride + n;
      for (int step = 0; step < steps; ++step) {
        sum.Add(Values::Load(in), *tap);
        in += stage_.children.line, tap -= axis.stride * kTapStride;
      }
    }
    return sum;
  }

  Stage<T> stage_;
  const T* children_;
  T* parents_;
  Full<T>* sums_;
  int64_t segment_size_, begin_, end_;  // in values of a parent
};

// Either writes `parents`, or adds to those fine lines of `sums` that the slab's coarse lines contribute to.
template <typename T>
void Merge(const Gpu& device, const Stage<T>& stage, const T* children, T* parents, Full<T>* sums) {
  const bool packets = IsPacketAligned(children, stage.inner) && IsPacketAligned(sums, stage.inner);
  (packets ? Merger<T, kPacket<T>>::Launch : Merger<T, 1>::Launch)(device, stage, children, parents, sums);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
