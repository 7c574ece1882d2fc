// Atomic maxima of integers, which are deterministic because they do not depend on the order of the updates.
#pragma once

#include <cstring>

#include "cc/runtime/target.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

// The unsigned integer of T's size that CUDA's atomics take.
template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>;

template <typename To, typename From>
TFS_INLINE To BitCast(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// Most values are not a new maximum, and cost only a load. A stale load only costs an unneeded atomic.
template <typename Bits>
TFS_INLINE void AtomicMax(Bits* largest, Bits value) {
#ifdef __CUDA_ARCH__
  if (value > *largest) atomicMax(largest, value);
#else
  Bits seen = __atomic_load_n(largest, __ATOMIC_RELAXED);
  while (value > seen &&
         !__atomic_compare_exchange_n(largest, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
#endif
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::graph
