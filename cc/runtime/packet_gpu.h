// Vectorised loads and stores. A *packet* is 16 bytes of adjacent features: the most that a thread moves with
// one instruction.
#pragma once

#include <cstring>

#include "cc/runtime/precision.h"
#include "cc/runtime/target.h"

namespace tf_spline {
inline namespace TFS_TARGET {

using PacketBytes = uint4;

template <typename T>
constexpr int kPacket = sizeof(PacketBytes) / sizeof(T);

// Whether every line of this length, from this address on, consists of whole, aligned packets.
template <typename T>
TFS_INLINE bool IsPacketAligned(const T* data, int64_t line_length) {
  return line_length % kPacket<T> == 0 && reinterpret_cast<uintptr_t>(data) % sizeof(PacketBytes) == 0;
}

// Features of type T, held in full precision: one, a packet, or as many half-precision ones as a packet has
// floats.
template <typename T, int kCount = kPacket<T>>
struct alignas(kCount > 1 ? sizeof(PacketBytes) : sizeof(Full<T>)) Packet {
  static constexpr int kSize = kCount;
  using Packed = std::conditional_t<kCount * sizeof(T) == sizeof(uint2), uint2, PacketBytes>;

  Full<T> value[kCount] = {};

  template <typename Other>
  __device__ Packet<Other, kCount> As() const {
    Packet<Other, kCount> other;
    TFS_UNROLL for (int i = 0; i < kCount; ++i) other.value[i] = value[i];
    return other;
  }

  __device__ static Packet Of(Packed bytes) {
    T stored[kCount];
    memcpy(stored, &bytes, sizeof(bytes));
    Packet packet;
    TFS_UNROLL for (int i = 0; i < kCount; ++i) packet.value[i] = stored[i];
    return packet;
  }

  __device__ Packed Bytes() const {
    Packed bytes;
    if constexpr (sizeof(T) == 2) {
      std::conditional_t<std::is_same_v<T, Half>, __half2, __nv_bfloat162> pairs[kCount / 2];
      TFS_UNROLL for (int i = 0; i < kCount / 2; ++i) RoundPair(value[2 * i], value[2 * i + 1], pairs[i]);
      memcpy(&bytes, pairs, sizeof(bytes));
    } else {
      memcpy(&bytes, value, sizeof(bytes));
    }
    return bytes;
  }

  // These two need a global address that is aligned to all kCount values.
  __device__ static Packet Load(const T* from) {
    if constexpr (kCount == 1) {
      return {{Full<T>(*from)}};
    } else {
      return Of(*reinterpret_cast<const Packed*>(from));
    }
  }

  __device__ void Store(T* to) const {
    if constexpr (kCount == 1) {
      *to = value[0];
    } else {
      __stwb(reinterpret_cast<Packed*>(to), Bytes());  // nvcc splits a plain store of rounded values
    }
  }

  // Stores no more than `count` values, at any address.
  __device__ void Write(T* to, int64_t count) const {
    if (IsFullAndAligned(to, count)) return Store(to);
    TFS_UNROLL for (int i = 0; i < kCount; ++i) {
      if (i < count) to[i] = value[i];
    }
  }

  // Adds the first `count` values at `from`, which may be any address.
  __device__ void AddFrom(const T* from, int64_t count, Full<T> scale = 1) {
    if (IsFullAndAligned(from, count)) return Add(Load(from), scale);
    TFS_UNROLL for (int i = 0; i < kCount; ++i) {
      if (i < count) value[i] += scale * Full<T>(from[i]);
    }
  }

  __device__ void Add(const Packet& other, Full<T> scale = 1) {
    TFS_UNROLL for (int i = 0; i < kCount; ++i) value[i] += scale * other.value[i];
  }

 private:
  // Whether this address is aligned for a vector access, and `count` values cover the whole packet.
  __device__ static bool IsFullAndAligned(const T* at, int64_t count) {
    return count >= kCount && reinterpret_cast<uintptr_t>(at) % (kCount * sizeof(T)) == 0;
  }

  __device__ static void RoundPair(float a, float b, __half2& to) { to = __floats2half2_rn(a, b); }
  __device__ static void RoundPair(float a, float b, __nv_bfloat162& to) { to = __floats2bfloat162_rn(a, b); }
};

// Rounds full-precision values to T.
template <typename T>
void Downcast(const Gpu& device, const Full<T>* from, int64_t count, T* to) {
  ForEach(
      device, CeilDiv(count, kPacket<T>), TFS_LAMBDA(int64_t packet) {
        const int64_t first = packet * kPacket<T>;
        Packet<T> values;
        TFS_UNROLL for (int i = 0; i < kPacket<T>; ++i) {
          values.value[i] = first + i < count ? from[first + i] : 0;
        }
        values.Write(to + first, count - first);
      });
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
