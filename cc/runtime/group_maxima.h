// The largest value of each channel over groups of rows, as max aggregation and max pooling need it.
#pragma once

#include "cc/runtime/precision.h"
#include "cc/runtime/target.h"

namespace tf_spline {
inline namespace TFS_TARGET {

// Group g has the rows members[begin[g]] up to members[begin[g + 1]]. Null members stand for 0, 1, 2, ...
template <typename Index>
struct Groups {
  const Index* begin;
  const int32_t* members;
  int64_t count, rows;
};

// `x` is [signals, rows, channels], and the results are [signals, groups, channels]. `winners` gets the first
// row that has each maximum. An empty group gives 0 and -1. A NaN wins, so that it shows in the result.
template <typename T, typename Index>
void GroupMaxima(const Device& device, Groups<Index> groups, int64_t signals, int64_t channels, const T* x,
                 T* out, int32_t* winners) {
  constexpr int64_t kWidth = kOnGpu ? 1 : 64;  // the channels of a thread, or of a vectorised loop
  const int64_t pieces = CeilDiv(channels, kWidth);
  ForEach(
      device, pieces ? signals * groups.count : 0, pieces,
      TFS_LAMBDA(int64_t row, int64_t piece) {
        const int64_t group = row % groups.count, first = piece * kWidth;
        const int width = kOnGpu ? 1 : Min<int64_t>(+kWidth, channels - first);
        const T* const signal = x + row / groups.count * groups.rows * channels + first;
        Full<T> best[kWidth];
        int32_t winner[kWidth];
        for (int c = 0; c < width; ++c) best[c] = 0, winner[c] = -1;
        for (int64_t i = groups.begin[group]; i < groups.begin[group + 1]; ++i) {
          const int32_t member = groups.members ? groups.members[i] : i;
          for (int c = 0; c < width; ++c) {
            const Full<T> value = signal[member * channels + c], so_far = best[c];
            const int32_t holder = winner[c];
            const bool wins = (holder < 0) | (value > so_far) | (value != value);
            best[c] = wins ? value : so_far, winner[c] = wins ? member : holder;
          }
        }
        const int64_t at = row * channels + first;
        for (int c = 0; c < width; ++c) out[at + c] = best[c], winners[at + c] = winner[c];
      },
      kWidth * CeilDiv(groups.rows + 1, groups.count + 1));
}

// Each row gets its group's gradient in the channels that it won. A group out of range has none.
template <typename T>
void GroupMaximaGradient(const Device& device, const int32_t* group_of, int64_t groups, int64_t rows,
                         int64_t signals, int64_t channels, const int32_t* winners, const T* out_grad,
                         T* x_grad) {
  if (groups == 0) return Zero(device, x_grad, signals * rows * channels);
  ForEach(
      device, channels ? signals * rows : 0, channels, TFS_LAMBDA(int64_t row, int64_t c) {
        const int32_t member = row % rows;
        // A mask, because a branch would keep the loop over channels from being vectorised.
        const int32_t in_range = -int32_t(uint32_t(group_of[member]) < groups);
        const int64_t at = (row / rows * groups + (group_of[member] & in_range)) * channels + c;
        const T grad = out_grad[at];
        x_grad[row * channels + c] = (winners[at] == member) & in_range ? grad : T{};
      });
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
