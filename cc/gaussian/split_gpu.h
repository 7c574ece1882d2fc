// A stage: child[n][o] = sum_j tap(n, j) * parent[Centre(o) + j].
//
// A thread computes all orders of kCount neighbouring values, at kOutputs consecutive positions. Even orders
// are symmetric and odd ones antisymmetric, so they share the sum and the difference of the inputs at j and
// -j. Without a stride, the inputs are a sliding window in registers, so each step loads only two.
#pragma once

#include "cc/gaussian/stage_gpu.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

// These two bound the sums that a thread holds in registers. Higher orders take a second pass.
constexpr int kOrdersPerPass = 4, kSplitOutputs = 2;
static_assert(kOrdersPerPass % 2 == 0, "every pass must start with an even order");

// A parent's values at distances from a centre along the axis, with zeros outside the image.
template <typename T, int kCount>
class PaddedRow {
 public:
  __device__ PaddedRow(const T* at_centre, int64_t step, int64_t centre, int64_t length)
      : at_centre_(at_centre),
        step_(step),
        first_(ClampDistance(-centre)),
        end_(ClampDistance(length - centre)) {}

  __device__ Packet<T, kCount> operator[](int j) const {
    return j >= first_ && j < end_ ? Packet<T, kCount>::Load(at_centre_ + j * step_) : Packet<T, kCount>{};
  }

 private:
  // Clamping beyond any filter's radius changes no result, and the distance then fits 32 bits.
  __device__ static int ClampDistance(int64_t distance) {
    return Max<int64_t>(-2 * kMaxRadius, Min<int64_t>(distance, 2 * kMaxRadius));
  }

  const T* at_centre_;
  int64_t step_;
  int first_, end_;
};

// Adds to sums[k][n] the filter of order n around row[k].
template <int kOutputs, int kOrders, typename T, int kCount>
__device__ void FilterRow(const PaddedRow<T, kCount>& row, const Full<T>* taps, int radius,
                          Packet<T, kCount> (&sums)[kOutputs][kOrders]) {
  Packet<T, kCount> ahead[kOutputs], behind[kOutputs];  // row[k + j] and row[k - j]
  TFS_UNROLL for (int k = 0; k < kOutputs; ++k) {
    ahead[k] = behind[k] = row[k];
    TFS_UNROLL for (int n = 0; n < kOrders; n += 2) sums[k][n].Add(ahead[k], taps[n]);
  }
  _Pragma("unroll 2") for (int j = 1; j <= radius; ++j) {
    TFS_UNROLL for (int k = 0; k < kOutputs - 1; ++k) ahead[k] = ahead[k + 1];
    TFS_UNROLL for (int k = kOutputs - 1; k > 0; --k) behind[k] = behind[k - 1];
    ahead[kOutputs - 1] = row[kOutputs - 1 + j], behind[0] = row[-j];
    taps += kTapStride;
    TFS_UNROLL for (int k = 0; k < kOutputs; ++k) {
      Packet<T, kCount> even = ahead[k], odd = ahead[k];
      even.Add(behind[k]), odd.Add(behind[k], -1);
      TFS_UNROLL for (int n = 0; n < kOrders; ++n) sums[k][n].Add(n % 2 ? odd : even, taps[n]);
    }
  }
}

// Each row's coarse positions are cut into *groups* of kOutputs, which are numbered consecutively over all
// rows.
template <typename T, int kCount, int kOutputs>
class Splitter {
 public:
  static void Launch(const Gpu& device, const Stage<T>& stage, const T* parents, T* children) {
    const Splitter splitter(stage, parents, children);
    ForEach(device, stage.parents * splitter.groups_, stage.inner / kCount, splitter);
  }

  __device__ void operator()(int64_t index, int64_t packet) const {
    const Work work = WorkOf(index, packet);
    const int orders = stage_.orders[work.parent];
    TFS_ROLLED for (int first = 0; first < orders; first += kOrdersPerPass) {
      Pass<kOrdersPerPass>(work, first, orders - first);
    }
  }

 private:
  struct Work {
    int parent;
    int64_t row, position, value;  // the first of the thread's positions, and of its values
  };

  Splitter(const Stage<T>& stage, const T* parents, T* children)
      : stage_(stage),
        parents_(parents),
        children_(children),
        groups_per_row_(CeilDiv(stage.axis.coarse, kOutputs)),
        first_group_(GroupOf(stage.first_line)),
        groups_(GroupOf(stage.first_line + stage.lines - 1) + 1 - first_group_) {}

  // `index` runs over [parents, groups].
  __device__ Work WorkOf(int64_t index, int64_t packet) const {
    const int64_t group = first_group_ + index % groups_;
    return {int(index / groups_), group / groups_per_row_, group % groups_per_row_ * kOutputs,
            packet * kCount};
  }

  int64_t GroupOf(int64_t line) const {
    return line / stage_.axis.coarse * groups_per_row_ + line % stage_.axis.coarse / kOutputs;
  }

  // Computes min(orders, kOrders) orders from `first` on, with that count as a compile-time constant.
  template <int kOrders>
  __device__ void Pass(const Work& work, int first, int orders) const {
    if constexpr (kOrders > 1) {
      if (orders < kOrders) return Pass<kOrders - 1>(work, first, orders);
    }
    const int64_t centre = stage_.axis.Centre(work.position);
    const PaddedRow<T, kCount> row(parents_ + stage_.InParents(work.parent, work.row, centre, work.value),
                                   stage_.inner, centre, stage_.axis.fine);
    Packet<T, kCount> sums[kOutputs][kOrders];
    FilterRow(row, stage_.taps + first, stage_.radius, sums);
    const float gain = stage_.Gain();
    TFS_UNROLL for (int k = 0; k < kOutputs; ++k) {
      const int64_t line = stage_.CoarseLine(work.row, work.position + k);
      if (kOutputs > 1 && (work.position + k >= stage_.axis.coarse || line < 0 || line >= stage_.lines))
        continue;
      TFS_UNROLL for (int n = 0; n < kOrders; ++n) {
        const int child = stage_.child[work.parent][first + n];
        if (child >= 0)
          Scaled(sums[k][n], gain).Store(children_ + stage_.children.At(child, line, work.value));
      }
    }
  }

  Stage<T> stage_;
  const T* parents_;
  T* children_;
  int64_t groups_per_row_, first_group_, groups_;
};

template <typename T>
void Split(const Gpu& device, const Stage<T>& stage, const T* parents, T* children) {
  if (!IsPacketAligned(parents, stage.inner) || !IsPacketAligned(children, stage.inner) ||
      stage.children.value != 1) {
    Splitter<T, 1, 1>::Launch(device, stage, parents, children);
  } else if (stage.axis.stride > 1 || stage.inner * sizeof(T) < kSectorBytes) {
    Splitter<T, kPacket<T>, 1>::Launch(device, stage, parents, children);
  } else {
    Splitter<T, kPacket<T>, kSplitOutputs>::Launch(device, stage, parents, children);
  }
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
