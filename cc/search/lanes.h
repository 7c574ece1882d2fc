// Values that are processed in lockstep: a SIMD vector on the CPU, and one value in each thread of a warp on
// a GPU. The operators, `?:` included, work on both, so that one search serves both devices.
#pragma once

#include <limits>

#include "cc/runtime/target.h"

#ifdef __CUDACC__
#define TFS_LANES __device__ __forceinline__
#else
#define TFS_LANES TFS_INLINE
#include "cc/runtime/vector_cpu.h"
#ifdef __SSE2__
#include <emmintrin.h>
#endif
#endif

namespace tf_spline::search {
inline namespace TFS_TARGET {

#ifdef __CUDACC__

template <typename T>
using Lanes = T;
template <typename T>
using Id = int32_t;
template <typename T>
constexpr int kLanes = kWarpSize;
constexpr int kThreadsPerPacket = kWarpSize;

template <typename Body>
TFS_LANES void ForLanes(int, Body body) {
  body(int(threadIdx.x % kWarpSize));
}

template <typename T>
TFS_LANES T& At(T& lanes, int) {
  return lanes;
}

template <typename T>
TFS_LANES T LoadLanes(const T* from) {
  return from[threadIdx.x % kWarpSize];
}

TFS_LANES unsigned Ballot(bool holds) { return __ballot_sync(kFullWarpMask, holds); }
TFS_LANES int PopCount(unsigned bits) { return __popc(bits); }
TFS_LANES int LowestBit(unsigned bits) { return __ffs(bits) - 1; }

// Never fused with a sum, and flushed to zero if subnormal, as in TensorFlow's CPU threads.
template <typename T>
TFS_LANES T Square(T value) {
  const T square = sizeof(T) == 4 ? __fmul_rn(value, value) : __dmul_rn(value, value);
  return square < std::numeric_limits<T>::min() ? 0 : square;
}

template <typename T>
TFS_LANES T LowestLane(T value) {
  for (int lanes = kWarpSize / 2; lanes > 0; lanes /= 2)
    value = Min(value, __shfl_xor_sync(kFullWarpMask, value, lanes));
  return value;
}

#else

template <typename T>
using Lanes = Vector<T>;
// As wide as T, so that one mask serves both. SSE2 and AVX2 lack some operations on int64.
template <typename T>
using Id = std::conditional_t<sizeof(T) == 4, int32_t, double>;
constexpr int kThreadsPerPacket = 1;

// Calls body(lane) for each of the `lanes` that this thread holds.
template <typename Body>
TFS_LANES void ForLanes(int lanes, Body body) {
  for (int lane = 0; lane < lanes; ++lane) body(lane);
}

template <typename V>
TFS_LANES auto& At(V& lanes, int lane) {
  return lanes[lane];
}

template <typename T>
TFS_LANES Vector<T> LoadLanes(const T* from) {
  return Load(from);
}

// A bit for each lane in which a comparison holds.
template <typename Mask>
TFS_LANES unsigned Ballot(Mask holds) {
  constexpr bool kIs32Bits = sizeof(holds[0]) == 4;
#if defined(__AVX512F__)
  return kIs32Bits ? _mm512_movepi32_mask(__m512i(holds)) : _mm512_movepi64_mask(__m512i(holds));
#elif defined(__AVX2__)
  return kIs32Bits ? _mm256_movemask_ps(__m256(holds)) : _mm256_movemask_pd(__m256d(holds));
#elif defined(__SSE2__)
  return kIs32Bits ? _mm_movemask_ps(__m128(holds)) : _mm_movemask_pd(__m128d(holds));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < (kIs32Bits ? 4 : 2); ++lane) bits |= holds[lane] & 1u << lane;
  return bits;
#endif
}

TFS_LANES int PopCount(unsigned bits) { return __builtin_popcount(bits); }
TFS_LANES int LowestBit(unsigned bits) { return __builtin_ctz(bits); }

// The empty `asm` keeps the compiler from fusing this with a sum, which would round differently.
template <typename V>
TFS_LANES V Square(V value) {
  V square = value * value;
#ifdef __x86_64__
  asm("" : "+v"(square));
#else
  asm("" : "+m"(square));
#endif
  return square;
}

template <typename V>
TFS_LANES auto LowestLane(V value) {
  using T = std::decay_t<decltype(value[0])>;
  T lanes[kLanes<T>];
  Store(lanes, value);
  TFS_UNROLL for (int half = kLanes<T> / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] = Min(lanes[lane], lanes[lane + half]);
  }
  return lanes[0];
}

#endif

template <typename T>
using Ids = Lanes<Id<T>>;

template <typename T>
TFS_LANES Lanes<T> Splat(T value) {
  return value - Lanes<T>{};
}

// The squared distance from a coordinate to an interval. Rounding is monotonic, so a sum of these is an exact
// lower bound of the computed distances to the points in a box.
template <typename V, typename T>
TFS_LANES V SquaredGap(V coordinate, T low, T high) {
  return Square(Max(Max(low - coordinate, coordinate - high), V{}));
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::search
