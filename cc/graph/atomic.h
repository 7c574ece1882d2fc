// Maxima that many threads contribute to. Integer atomics give the same result in any order.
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

// Most offers lose, and cost only a load. A stale value there only costs an atomic.
template <typename Bits>
TFS_INLINE void AtomicMax(Bits* largest, Bits offer) {
#ifdef __CUDA_ARCH__
  if (offer > *largest) atomicMax(largest, offer);
#else
  Bits seen = __atomic_load_n(largest, __ATOMIC_RELAXED);
  while (offer > seen &&
         !__atomic_compare_exchange_n(largest, &seen, offer, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
#endif
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::graph
