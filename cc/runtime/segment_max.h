// Segment max and argmax of each channel, for max aggregation and max pooling, as a SegmentedReduce.
#pragma once

#include "cc/runtime/precision.h"
#include "cc/runtime/segmented_reduce.h"

namespace tf_spline {
inline namespace TFS_TARGET {

// A Reducer for SegmentedReduce.
template <typename T, typename Index>
struct MaxReducer {
  static constexpr int kWidth = kOnGpu ? 1 : 64;  // the channels of a thread, or of a vectorised loop

  struct State {
    Full<T> best[kWidth];
    int32_t winner[kWidth];

    TFS_INLINE State() {
      for (int c = 0; c < kWidth; ++c) best[c] = 0, winner[c] = -1;
    }
    TFS_INLINE void Update(int c, Full<T> value, int32_t row) {
      const Full<T> previous = best[c];
      const int32_t previous_row = winner[c];
      const bool wins = (previous_row < 0) | (value > previous) | (value != value);
      best[c] = wins ? value : previous, winner[c] = wins ? row : previous_row;
    }
  };

  Segments<Index> segments;
  int64_t channels;
  const T* x;
  T* out;
  int32_t* winners;

  TFS_INLINE int Width(Slice slice) const {
    return kOnGpu ? 1 : Min<int64_t>(+kWidth, channels - slice.index * kWidth);
  }

  TFS_INLINE void Add(State& state, Slice slice, int64_t first, int64_t end) const {
    const T* const signal = x + slice.signal * segments.rows * channels + slice.index * kWidth;
    for (int64_t i = first, width = Width(slice); i < end; ++i) {
      const int32_t member = segments.Member(i);
      for (int c = 0; c < width; ++c) state.Update(c, signal[member * channels + c], member);
    }
  }

  TFS_INLINE void Merge(State& state, const State& later) const {
    for (int c = 0; c < kWidth; ++c) state.Update(c, later.best[c], later.winner[c]);
  }

  TFS_INLINE void Write(const State& state, Slice slice, int64_t segment) const {
    const int64_t at = (slice.signal * segments.count + segment) * channels + slice.index * kWidth;
    for (int c = 0, width = Width(slice); c < width; ++c)
      out[at + c] = state.best[c], winners[at + c] = state.winner[c];
  }
};

// `x` is [signals, rows, channels], and the results are [signals, segments, channels]. `winners` gets the
// first row that has each maximum. An empty segment gives 0 and -1. NaN propagates.
template <typename T, typename Index>
void SegmentMax(const Device& device, Segments<Index> segments, int64_t signals, int64_t channels, const T* x,
                T* out, int32_t* winners) {
  constexpr int kWidth = MaxReducer<T, Index>::kWidth;
  SegmentedReduce(device, segments, signals, CeilDiv(channels, kWidth),
                  MaxReducer<T, Index>{segments, channels, x, out, winners}, kWidth);
}

// Routes each segment's gradient to the argmax row of each channel. An out-of-range segment id gives 0.
template <typename T>
void SegmentMaxGradient(const Device& device, const int32_t* segment_of, int64_t segments, int64_t rows,
                        int64_t signals, int64_t channels, const int32_t* winners, const T* out_grad,
                        T* x_grad) {
  if (segments == 0) return Zero(device, x_grad, signals * rows * channels);
  ForEach(
      device, channels ? signals * rows : 0, channels, TFS_LAMBDA(int64_t row, int64_t c) {
        const int32_t member = row % rows;
        // A mask, because a branch would keep the loop over channels from being vectorised.
        const int32_t in_range = -int32_t(uint32_t(segment_of[member]) < segments);
        const int64_t at = (row / rows * segments + (segment_of[member] & in_range)) * channels + c;
        const T grad = out_grad[at];
        x_grad[row * channels + c] = (winners[at] == member) & in_range ? grad : T{};
      });
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
