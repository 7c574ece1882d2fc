// Filtering as weighted sums of whole lines. With channels last, a shift along any axis, x included, is just
// another flat line, so one vector loop serves all axes and any number of channels.
#pragma once

#include "cc/gaussian/bank.h"
#include "cc/runtime/vector_cpu.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

// The lines at distances -radius to radius from a centre.
template <typename T>
class Window {
 public:
  explicit Window(int max_radius) : lines_(2 * max_radius + 1), centre_(max_radius) {}

  template <typename LineAt>
  const T* const* Around(int radius, LineAt line_at) {
    for (int j = -radius; j <= radius; ++j) lines_[centre_ + j] = line_at(j);
    return &lines_[centre_];
  }

 private:
  std::vector<const T*> lines_;
  int centre_;
};

template <typename T>
using Outputs = std::array<T*, kTapStride>;

// `count` runs of `length` values, which start `in_step` apart in the inputs and follow each other in the
// outputs.
struct Runs {
  int64_t length, count = 1, in_step = 0;
};

// All orders share the sum and the difference of each pair of mirrored lines.
template <int kOrders, int kVectors, typename T, typename Read>
TFS_INLINE void SplitVectors(const T* const* window, const Line<T>& line, int64_t from, const Outputs<T>& out,
                             int64_t to, Read read) {
  const T* taps = line.taps.data();
  Vector<T> sum[kOrders][kVectors];
  TFS_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vector<T> centre = read(window[0] + from + v * kLanes<T>);
    TFS_UNROLL for (int n = 0; n < kOrders; ++n) sum[n][v] = n % 2 ? Vector<T>{} : taps[n] * centre;
  }
  for (int j = 1; j <= line.radius; ++j) {
    taps += kTapStride;
    const T *const ahead = window[j] + from, *const behind = window[-j] + from;
    TFS_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vector<T> a = read(ahead + v * kLanes<T>), b = read(behind + v * kLanes<T>);
      TFS_UNROLL for (int n = 0; n < kOrders; ++n) sum[n][v] += taps[n] * (n % 2 ? a - b : a + b);
    }
  }
  TFS_UNROLL for (int n = 0; n < kOrders; ++n) {
    TFS_UNROLL for (int v = 0; v < kVectors; ++v) Store(out[n] + to + v * kLanes<T>, sum[n][v]);
  }
}

template <int kOrders, typename T>
__attribute__((noinline)) void SplitRuns(const T* const* window, const Line<T>& line, Runs runs,
                                         Outputs<T> out) {
  constexpr int kVectors = std::clamp((kRegisters - 3 - kOrders) / kOrders, 1, 4);
  const auto whole = [](const T* at) { return Load(at); };
  for (int64_t run = 0; run < runs.count; ++run) {
    const int64_t from = run * runs.in_step, to = run * runs.length;
    int64_t i = 0;
    for (; i + kVectors * kLanes<T> <= runs.length; i += kVectors * kLanes<T>) {
      SplitVectors<kOrders, kVectors>(window, line, from + i, out, to + i, whole);
    }
    for (; i < runs.length; i += kLanes<T>) {
      const int count = Min<int64_t>(kLanes<T>, runs.length - i);
      SplitVectors<kOrders, 1>(window, line, from + i, out, to + i,
                               [&](const T* at) { return LoadFirst(at, count); });
    }
  }
}

// Filters a window with the first `orders` orders. The outputs are filled up with zeros to a whole vector.
template <typename T>
void Split(const T* const* window, const Line<T>& line, int orders, Runs runs, const Outputs<T>& out) {
  WithConstant<kTapStride>(orders, [&](auto count) { SplitRuns<count()>(window, line, runs, out); });
}

// A weighted sum of any lines, of which the output may be one.
template <typename T>
class Merger {
 public:
  void Add(const T* line, T weight) { parts_.push_back({line, weight}); }

  __attribute__((noinline)) void WriteTo(T* out, int64_t length) {
    int64_t i = 0;
    for (; i + 8 * kLanes<T> <= length; i += 8 * kLanes<T>) Sum<8>(i, out);
    for (; i + 2 * kLanes<T> <= length; i += 2 * kLanes<T>) Sum<2>(i, out);
    for (; i < length; i += kLanes<T>) {
      const int count = Min<int64_t>(kLanes<T>, length - i);
      Vector<T> sum{};
      for (const Part& part : parts_) sum += part.weight * LoadFirst(part.line + i, count);
      count == kLanes<T> ? Store(out + i, sum) : StoreFirst(out + i, sum, count);
    }
    parts_.clear();
  }

 private:
  struct Part {
    const T* line;
    T weight;
  };

  template <int kVectors>
  TFS_INLINE void Sum(int64_t i, T* out) const {
    Vector<T> sum[kVectors] = {};
    for (const Part& part : parts_) {
      TFS_UNROLL for (int v = 0; v < kVectors; ++v) sum[v] +=
          part.weight * Load(part.line + i + v * kLanes<T>);
    }
    TFS_UNROLL for (int v = 0; v < kVectors; ++v) Store(out + i + v * kLanes<T>, sum[v]);
  }

  std::vector<Part> parts_;
};

// Copies `pixels` runs of `channels` values, as between a planar field and interleaved terms.
template <typename T>
void CopyPixels(const T* from, int64_t from_step, T* to, int64_t to_step, int64_t pixels, int64_t channels) {
  if (channels == 1) {
    for (int64_t i = 0; i < pixels; ++i) to[i * to_step] = from[i * from_step];
    return;
  }
  const int64_t whole = channels / kLanes<T> * kLanes<T>, rest = channels - whole;
  for (int64_t i = 0; i < pixels; ++i, from += from_step, to += to_step) {
    CopyPadded(from, whole, to);
    if (rest) StoreFirst(to + whole, LoadFirst(from + whole, rest), rest);
  }
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
