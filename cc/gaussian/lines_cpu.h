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

  const T** Centre() { return &lines_[centre_]; }

  template <typename LineAt>
  const T* const* Around(int radius, LineAt line_at) {
    for (int j = -radius; j <= radius; ++j) lines_[centre_ + j] = line_at(j);
    return Centre();
  }

 private:
  std::vector<const T*> lines_;
  int centre_;
};

template <typename T>
using Outputs = std::array<T*, kTapStride>;

// All orders share the sum and the difference of each pair of mirrored lines.
template <int kOrders, int kVectors, typename T, typename Read>
TFS_INLINE void SplitVectors(const T* const* window, const Line<T>& line, int64_t at, const Outputs<T>& out,
                             Read read) {
  const T* taps = line.taps.data();
  Vector<T> sum[kOrders][kVectors];
  TFS_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vector<T> centre = read(window[0] + at + v * kLanes<T>);
    TFS_UNROLL for (int n = 0; n < kOrders; ++n) sum[n][v] = n % 2 ? Vector<T>{} : taps[n] * centre;
  }
  for (int j = 1; j <= line.radius; ++j) {
    taps += kTapStride;
    const T *const ahead = window[j] + at, *const behind = window[-j] + at;
    TFS_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vector<T> a = read(ahead + v * kLanes<T>), b = read(behind + v * kLanes<T>);
      TFS_UNROLL for (int n = 0; n < kOrders; ++n) sum[n][v] += taps[n] * (n % 2 ? a - b : a + b);
    }
  }
  TFS_UNROLL for (int n = 0; n < kOrders; ++n) {
    TFS_UNROLL for (int v = 0; v < kVectors; ++v) Store(out[n] + at + v * kLanes<T>, sum[n][v]);
  }
}

template <int kOrders, typename T>
__attribute__((noinline)) void SplitLine(const T* const* window, const Line<T>& line, int64_t length,
                                         Outputs<T> out) {
  // The sums get the registers that the taps, one per order, and the inputs leave.
  constexpr int kInputRegisters = 3, kMaxVectors = 4;
  constexpr int kVectors = std::clamp((kRegisters - kInputRegisters - kOrders) / kOrders, 1, kMaxVectors);
  constexpr int kStep = kVectors * kLanes<T>;
  // The last step overlaps the one before, so that it ends with the line.
  for (int64_t i = 0; i < length && length >= kStep; i += kStep) {
    SplitVectors<kOrders, kVectors>(window, line, Min(i, length - kStep), out,
                                    [](const T* at) { return Load(at); });
  }
  for (int64_t i = 0; i < length && length < kStep; i += kLanes<T>) {
    const int count = Min<int64_t>(kLanes<T>, length - i);
    SplitVectors<kOrders, 1>(window, line, i, out, [&](const T* at) { return LoadFirst(at, count); });
  }
}

// Filters a window with the first `orders` orders. The outputs may be zero-padded to a whole vector.
template <typename T>
void Split(const T* const* window, const Line<T>& line, int orders, int64_t length, const Outputs<T>& out) {
  WithConstant<kTapStride>(orders, [&](auto count) { SplitLine<count()>(window, line, length, out); });
}

// Lines or weights that are `step` values apart.
template <typename T>
struct StridedPointer {
  const T* first;
  int64_t step;
};

// A weighted sum of any lines, which may include the output.
template <typename T>
class Merger {
 public:
  void Add(const T* line) { Add(1, {line, 0}, {&kOne, 0}); }
  void Add(int64_t count, StridedPointer<T> lines, StridedPointer<T> weights) {
    parts_.push_back({count, lines, weights});
  }

  void WriteTo(T* out, int64_t length) {
    constexpr int kMaxVectors = 10;  // sums in registers, of which every target has at least 16
    const int64_t vectors = CeilDiv(length, kLanes<T>);
    const int64_t step = CeilDiv(vectors, CeilDiv(vectors, kMaxVectors)) * kLanes<T>;
    for (int64_t i = 0; i < length; i += step) {
      const int64_t size = Min(step, length - i);
      WithConstant<kMaxVectors>(CeilDiv(size, kLanes<T>), [&](auto count) { Sum<count()>(i, size, out); });
    }
    parts_.clear();
  }

 private:
  static constexpr T kOne = 1;

  struct Part {
    int64_t count;
    StridedPointer<T> lines, weights;
  };

  template <int kVectors>
  __attribute__((noinline)) void Sum(int64_t at, int64_t size, T* out) const {
    constexpr int kLast = kVectors - 1;
    const int tail = size - kLast * kLanes<T>;
    Vector<T> sum[kVectors] = {};
    for (const Part& part : parts_) {
      const T *line = part.lines.first + at, *weight = part.weights.first;
      for (int64_t i = 0; i < part.count; ++i, line += part.lines.step, weight += part.weights.step) {
        TFS_UNROLL for (int v = 0; v < kLast; ++v) sum[v] += *weight * Load(line + v * kLanes<T>);
        sum[kLast] += *weight * LoadFirst(line + kLast * kLanes<T>, tail);
      }
    }
    TFS_UNROLL for (int v = 0; v < kLast; ++v) Store(out + at + v * kLanes<T>, sum[v]);
    T* const last = out + at + kLast * kLanes<T>;
    tail == kLanes<T> ? Store(last, sum[kLast]) : StoreFirst(last, sum[kLast], tail);
  }

  std::vector<Part> parts_;
};

// Copies `pixels` runs of `channels` values, as between a planar field and interleaved terms.
template <typename T>
void CopyPixels(const T* from, int64_t from_step, T* to, int64_t to_step, int64_t pixels, int64_t channels) {
  constexpr int kMaxUnrolled = 4;
  if (channels == 1 && from_step == 2 && to_step == 1) {  // compiles to shuffles
    for (int64_t i = 0; i < pixels; ++i) to[i] = from[2 * i];
    return;
  }
  if (channels <= kMaxUnrolled) {
    return WithConstant<kMaxUnrolled>(channels, [=](auto count) {
      _Pragma("GCC unroll 4") for (int64_t i = 0; i < pixels; ++i) {
        std::memcpy(to + i * to_step, from + i * from_step, count() * sizeof(T));
      }
    });
  }
  const int64_t whole = channels / kLanes<T> * kLanes<T>, rest = channels - whole;
  const int64_t last = channels - kLanes<T>;
  for (int64_t i = 0; i < pixels; ++i, from += from_step, to += to_step) {
    CopyPadded(from, whole, to);
    if (rest) whole ? Store(to + last, Load(from + last)) : StoreFirst(to, LoadFirst(from, rest), rest);
  }
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
