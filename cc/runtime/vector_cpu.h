// SIMD vectors of the widest size that the target has, as GCC's vector extensions.
#pragma once

#include <cstring>
#include <type_traits>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "cc/runtime/target.h"

#define TFS_UNROLL _Pragma("GCC unroll 32")

namespace tf_spline {
inline namespace TFS_TARGET {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

constexpr int kCacheLineBytes = 64;

template <typename T>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kVectorBytes)));
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
};

template <typename T>
using Vector = typename VectorOf<T>::Type;

template <typename T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <typename T>
constexpr int64_t RoundUpToVectors(int64_t count) {
  return RoundUp(count, kLanes<T>);
}

// A row stride for scratch matrices: whole vectors, and no multiple of 512 bytes, at which the rows of a
// column map to a few cache sets and evict each other.
template <typename T>
constexpr int64_t RowStride(int64_t count) {
  const int64_t stride = RoundUpToVectors<T>(count);
  return stride * sizeof(T) % 512 == 0 ? stride + kCacheLineBytes / sizeof(T) : stride;
}

template <typename T>
TFS_INLINE Vector<T> Load(const T* from) {
  return *reinterpret_cast<const typename VectorOf<T>::Unaligned*>(from);
}

template <typename T>
TFS_INLINE void Store(T* to, Vector<T> value) {
  *reinterpret_cast<typename VectorOf<T>::Unaligned*>(to) = value;
}

// Reads `count` values, at most a vector's, and nothing past them. The other lanes are 0.
template <typename T>
TFS_INLINE Vector<T> LoadFirst(const T* from, int count) {
  [[maybe_unused]] const int words = count * int{sizeof(T) / 4};
#if defined(__AVX512F__)
  return Vector<T>(_mm512_maskz_loadu_ps((1u << words) - 1, from));
#elif defined(__AVX2__)
  const __m256i mask =
      _mm256_cmpgt_epi32(_mm256_set1_epi32(words), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  return Vector<T>(_mm256_maskload_ps(reinterpret_cast<const float*>(from), mask));
#else
  Vector<T> value{};
  TFS_UNROLL for (int lane = 0; lane < kLanes<T>; ++lane) value[lane] = lane < count ? from[lane] : 0;
  return value;
#endif
}

// Writes the first `count` lanes, fewer than all.
template <typename T>
TFS_INLINE void StoreFirst(T* to, Vector<T> value, int count) {
#ifdef __AVX512F__
  _mm512_mask_storeu_ps(to, (1u << count * int{sizeof(T) / 4}) - 1, __m512(value));
#else  // AVX2's masked store is microcoded on AMD's processors
  T lanes[kLanes<T>];
  Store(lanes, value);
  const T* from = lanes;
  TFS_UNROLL for (int piece = kLanes<T> / 2; piece > 0; piece /= 2) {
    if (!(count & piece)) continue;
    std::memcpy(to, from, piece * sizeof(T));
    to += piece, from += piece;
  }
#endif
}

// Copies a row, and fills its last vector with zeros.
template <typename T>
TFS_INLINE void CopyPadded(const T* from, int64_t count, T* to) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    Vector<T> value = Load(from + i);
    asm("" : "+m"(*to));  // keeps this a loop: for short rows, a call of memcpy is slower
    Store(to + i, value);
  }
  if (i < count) Store(to + i, LoadFirst(from + i, count - i));
}

template <typename T>
TFS_INLINE T SumLanes(Vector<T> value) {
  T lanes[kLanes<T>];
  Store(lanes, value);
  TFS_UNROLL for (int half = kLanes<T> / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

template <typename T>
TFS_INLINE T Dot(const T* a, const T* b, int64_t count) {
  Vector<T> sum{};
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) sum += Load(a + i) * Load(b + i);
  if (i < count) sum += LoadFirst(a + i, count - i) * LoadFirst(b + i, count - i);
  return SumLanes<T>(sum);
}

// Calls body with min(count, kMax) as a compile-time constant. The count is at least 1.
template <int kMax, typename Body>
TFS_INLINE void WithConstant(int64_t count, Body&& body) {
  if constexpr (kMax > 1) {
    if (count < kMax) return WithConstant<kMax - 1>(count, body);
  }
  body(std::integral_constant<int, kMax>{});
}

// Calls body with `count` as a compile-time constant, or with 0 if it is above kMax.
template <int kMax, typename Body>
TFS_INLINE void WithConstantOrZero(int64_t count, Body&& body) {
  WithConstant<kMax + 1>(
      count, [&](auto known) { body(std::integral_constant<int, (known() > kMax ? 0 : known())>{}); });
}

// condition ? if_true : if_false, for a condition of 0 or 1, computed with a mask so that it never branches.
template <typename T>
TFS_INLINE const T* SelectPointer(int64_t condition, const T* if_true, const T* if_false) {
  const intptr_t difference = intptr_t(if_true) - intptr_t(if_false);
  return reinterpret_cast<const T*>(intptr_t(if_false) + (difference & -condition));
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
