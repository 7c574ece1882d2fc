// For files that are compiled once per target. Defines `Device`, and these loops on it:
//
//   ForEach(device, count, TFS_LAMBDA(int64_t i) {...}[, values per call]);
//   ForEach(device, rows, columns, TFS_LAMBDA(int64_t row, int64_t column) {...}[, values per call]);
//   ForEachFused(device, Each{count, TFS_LAMBDA(int64_t i) {...}}, ...);  // independent, in one launch
//   Maxima<n> maxima = ReduceMax<n>(device, count, TFS_LAMBDA(int64_t i, Maxima<n>& maxima) {...});
//   MaxReduction<n> maxima(device); maxima.Over(count, ...); ...; maxima.Result();  // one sync for all
//   T value = Fetch(device, pointer);
//   Zero(device, pointer, count);
#pragma once

#include <type_traits>

#include "cc/runtime/device.h"

namespace tf_spline {

// The running maxima of several quantities over a loop; -1 until updated.
template <int kCount>
struct Maxima {
  int64_t value[kCount];

  TFS_INLINE Maxima() {
    for (int i = 0; i < kCount; ++i) value[i] = -1;
  }
  TFS_INLINE void Update(int i, int64_t candidate) { value[i] = candidate > value[i] ? candidate : value[i]; }
};

template <typename Body>
struct Each {
  Each(int64_t calls, Body each) : count(calls), body(each) {}

  int64_t count;
  Body body;
};

template <typename T>
TFS_INLINE T Min(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
TFS_INLINE T Max(T a, T b) {
  return a < b ? b : a;
}

}  // namespace tf_spline

#ifdef __CUDACC__
#include "cc/runtime/loops_gpu.h"
#else
#include "cc/runtime/loops_cpu.h"
#endif

namespace tf_spline {
inline namespace TFS_TARGET {

constexpr bool kOnGpu = std::is_same_v<Device, Gpu>;

template <int kCount, typename Body>
Maxima<kCount> ReduceMax(const Device& device, int64_t count, Body body) {
  MaxReduction<kCount> maxima(device);
  maxima.Over(count, body);
  return maxima.Result();
}

template <typename Predicate>
struct FirstMatch {
  Predicate predicate;
  int64_t count;

  TFS_DEVICE void operator()(int64_t i, Maxima<1>& maxima) const {
    if (predicate(i)) maxima.Update(0, count - i);
  }
};

// The first index at which predicate(i) is true, or -1.
template <typename Predicate>
int64_t FindFirst(const Device& device, int64_t count, Predicate predicate) {
  const int64_t from_end = ReduceMax<1>(device, count, FirstMatch<Predicate>{predicate, count}).value[0];
  return from_end < 0 ? -1 : count - from_end;
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
