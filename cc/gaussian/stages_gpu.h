// Filtering along one axis on the GPU, and its adjoint.
//
// The partial results form a tree. A stage turns each *trunk* field into one *branch* field per order, with
// one thread for all the orders of a value. A field is a sequence of lines, each of the `inner` values that
// share a position along the axis and along the axes before it.
#pragma once

#include "cc/gaussian/bank.h"
#include "cc/runtime/strip_gpu.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

constexpr int kMaxTrunks = kTapStride * (kTapStride + 1) / 2;

template <typename T>
struct Stage {
  Axis axis;
  int radius;
  const Full<T>* taps;
  int trunks;
  int8_t orders[kMaxTrunks];
  int8_t branch[kMaxTrunks][kTapStride];  // -1 for a term that is left out

  int64_t inner;
  int64_t first_line, lines;  // the coarse lines at hand; the branches hold just these
  int64_t trunk_stride, branch_stride, branch_line_stride;
};

// A thread takes kCount values of a line: a strip, or 1.
template <int kCount, typename T>
void SplitBy(const Gpu& device, Stage<T> stage, const T* trunks, T* branches) {
  using Values = Strip<T, kCount>;
  ForEach(
      device, stage.trunks * stage.lines, stage.inner / kCount, TFS_LAMBDA(int64_t index, int64_t strip) {
        const Axis& axis = stage.axis;
        const int64_t trunk = index / stage.lines, line = index % stage.lines,
                      coarse = stage.first_line + line;
        const int64_t centre = axis.Centre(coarse % axis.coarse), i = strip * kCount;
        const T* const in = trunks + trunk * stage.trunk_stride +
                            (coarse / axis.coarse * axis.fine + centre) * stage.inner + i;
        const int orders = stage.orders[trunk];
        Values sum[kTapStride];
        for (int j = 0; j <= stage.radius; ++j) {
          Values even, before;
          if (uint64_t(centre + j) < uint64_t(axis.fine)) even = Values::Load(in + j * stage.inner);
          if (j > 0 && uint64_t(centre - j) < uint64_t(axis.fine))
            before = Values::Load(in - j * stage.inner);
          Values odd = even;
          even.Add(before), odd.Add(before, -1);
          TFS_UNROLL for (int n = 0; n < kTapStride; ++n) {
            if (n >= orders) break;
            sum[n].Add(n % 2 ? odd : even, stage.taps[j * kTapStride + n]);
          }
        }
        TFS_UNROLL for (int n = 0; n < kTapStride; ++n) {
          if (n >= orders) break;
          const int branch = stage.branch[trunk][n];
          if (branch < 0) continue;
          sum[n].Store(branches + branch * stage.branch_stride + line * stage.branch_line_stride + i);
        }
      });
}

template <typename T>
void Split(const Gpu& device, const Stage<T>& stage, const T* trunks, T* branches) {
  const bool strips = HoldsStrips(trunks, stage.inner) && HoldsStrips(branches, stage.inner);
  (strips ? SplitBy<kStrip<T>, T> : SplitBy<1, T>)(device, stage, trunks, branches);
}

template <int kCount, typename T>
void MergeBy(const Gpu& device, Stage<T> stage, const T* branches, T* trunks, Full<T>* sums) {
  using Values = Strip<T, kCount>;
  const Axis axis = stage.axis;
  const int64_t last_line = stage.first_line + stage.lines - 1;
  const int64_t low = sums ? axis.Centre(stage.first_line % axis.coarse) - stage.radius : 0;
  const int64_t high = sums ? axis.Centre(last_line % axis.coarse) + stage.radius + 1 : axis.fine;
  const int64_t begin = stage.first_line / axis.coarse * axis.fine + std::clamp<int64_t>(low, 0, axis.fine);
  const int64_t count = last_line / axis.coarse * axis.fine + std::clamp<int64_t>(high, 0, axis.fine) - begin;
  // Neighbouring threads take the trunks of one line, because the terms of a pixel lie together.
  ForEach(
      device, count * stage.trunks, stage.inner / kCount, TFS_LAMBDA(int64_t index, int64_t strip) {
        const int64_t trunk = index % stage.trunks, fine = begin + index / stage.trunks, p = fine % axis.fine;
        const int64_t base = fine / axis.fine * axis.coarse - stage.first_line;  // the line of position 0
        const int64_t first = Max(axis.FirstFrom(p - stage.radius), -base), i = strip * kCount;
        const int64_t end = Min(axis.FirstFrom(p + stage.radius + 1), stage.lines - base);
        const int steps = Max<int64_t>(end - first, 0), first_offset = p - axis.Centre(first),
                  stride = axis.stride;
        Values sum;
        for (int n = 0; n < stage.orders[trunk]; ++n) {
          if (stage.branch[trunk][n] < 0) continue;
          const T* const in = branches + stage.branch[trunk][n] * stage.branch_stride +
                              (base + first) * stage.branch_line_stride + i;
          for (int step = 0; step < steps; ++step) {
            const int j = first_offset - step * stride;
            const Full<T> tap = stage.taps[(j < 0 ? -j : j) * kTapStride + n];
            sum.Add(Values::Load(in + step * stage.branch_line_stride), j < 0 && n % 2 ? -tap : tap);
          }
        }
        const int64_t at = trunk * stage.trunk_stride + fine * stage.inner + i;
        sums ? reinterpret_cast<Values*>(sums + at)->Add(sum) : sum.Store(trunks + at);
      });
}

// Either writes `trunks`, or adds to those fine lines of `sums` that the coarse ones at hand can reach.
template <typename T>
void Merge(const Gpu& device, const Stage<T>& stage, const T* branches, T* trunks, Full<T>* sums) {
  const bool strips = HoldsStrips(branches, stage.inner) && HoldsStrips(sums, stage.inner);
  (strips ? MergeBy<kStrip<T>, T> : MergeBy<1, T>)(device, stage, branches, trunks, sums);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
