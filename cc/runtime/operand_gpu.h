// Loads one operand of a GemmTile: from global memory into registers (Fetch), and from there into shared
// memory (Stage), which the tensor cores read as fragments.
#pragma once

#include <utility>

#include "cc/runtime/packet_gpu.h"
#include "cc/runtime/tensor_core_gpu.h"

namespace tf_spline {
inline namespace TFS_TARGET {

constexpr int kGemmThreads = 4 * kWarpSize;

// In the tensor cores' layout, a warp is 8 groups of 4 members. See tensor_core_gpu.h.
constexpr int kLaneGroups = 8, kGroupMembers = 4;
static_assert(kLaneGroups * kGroupMembers == kWarpSize);
constexpr int kFragmentRows = 2 * kLaneGroups;

// The type in which scaled features are multiplied. A basis value or 1 / degree would make float16 underflow,
// so it becomes TF32, which has the same precision and the range of float32.
template <typename T>
using Multiplicand = std::conditional_t<std::is_same_v<T, Half>, float, T>;

// The depth that shared memory holds at a time: 128 bytes, which span its 32 banks once.
constexpr int kStepPackets = 8;

template <typename T>
constexpr int kStepDepth = kStepPackets * kPacket<T>;

// A 32 x 32 -> 64-bit product (mul.wide) for offsets: one instruction, unlike a product of 64-bit numbers.
__device__ inline uint64_t MulWide(uint32_t a, uint32_t b) { return uint64_t{a} * b; }

// A packet of an operand: the values at `from`, with zeros after the first `count`.
template <typename T>
struct PacketRef {
  const T* from;
  int count = kPacket<T>;
};

template <typename T>
struct ScaledPacketRef : PacketRef<T> {
  Full<T> scale;
};

// packet_at(index, p) locates the packet that starts in this row or column, at depth p. To keep it free of
// branches, it is also called for up to kOverrun lines past the end, whose values are not read.
template <typename PacketAt>
struct OperandView {
  bool is_aligned;
  PacketAt packet_at;
};

constexpr int kOverrun = 128;

template <typename T, typename PacketAt>
__device__ OperandView<PacketAt> ViewOf(const T* data, int64_t line_length, PacketAt packet_at) {
  return {IsPacketAligned(data, line_length), packet_at};
}

// kSize rows of the left matrix, or columns of the right one. Its packets run along the depth or across it,
// and so do its lines in shared memory. Either layout is padded so that loading a fragment has no bank
// conflicts. With T float, the inputs may be half-precision.
template <typename T, int kSize, bool kAlongDepth, typename PacketAt>
class Operand {
  using Ref = decltype(std::declval<PacketAt>()(0, 0));
  using In = std::remove_const_t<std::remove_pointer_t<decltype(Ref::from)>>;
  using Fetched = Packet<In, kPacket<T>>;
  using Packed = typename Fetched::Packed;

 public:
  static constexpr int kLength = kAlongDepth ? kStepDepth<T> : kSize;
  static constexpr int kPitch = kLength + (kAlongDepth ? kPacket<T> : kLaneGroups);

  __device__ explicit Operand(void* shared) : shared_(static_cast<T*>(shared)) {}

  // Prefetches the step at depth `first` into registers. Values beyond `size` and `depth` become 0.
  __device__ void Fetch(const OperandView<PacketAt>& view, int size, int first, int depth) {
    const int offset = OffsetInLine() + (kAlongDepth ? first : 0);
    const int remaining = (kAlongDepth ? depth : size) - offset;
    lines_ = (kAlongDepth ? size : depth - first) - Line(0);
    const int line =
        first + Line(0);  // a multiple of kThreadPackets; unlike +, | lets the compiler share work
    PacketRef<In> refs[kThreadPackets];
    TFS_UNROLL for (int i = 0; i < kThreadPackets; ++i) {
      const auto ref = kAlongDepth ? view.packet_at(Line(i), remaining > 0 ? offset : 0)
                                   : view.packet_at(remaining > 0 ? offset : 0, line | i);
      refs[i] = ref;
      if constexpr (kScaled) scale_[i] = ref.scale;
    }
    if (view.is_aligned) {
      TFS_UNROLL for (int i = 0; i < kThreadPackets; ++i) {
        const bool inside = i < lines_ && remaining > 0 && refs[i].count > 0;
        bytes_[i] = inside ? *reinterpret_cast<const Packed*>(refs[i].from) : Packed{};
      }
      return;
    }
    TFS_UNROLL for (int i = 0; i < kThreadPackets; ++i) {
      const int count = i < lines_ ? Min(refs[i].count, remaining) : 0;
      In values[kPacket<T>];
      TFS_UNROLL for (int j = 0; j < kPacket<T>; ++j) values[j] = j < count ? refs[i].from[j] : In{};
      memcpy(&bytes_[i], values, sizeof(values));
    }
  }

  // Puts what was fetched into shared memory.
  template <bool kTf32>
  __device__ void Stage() const {
    TFS_UNROLL for (int i = 0; i < kThreadPackets; ++i) {
      Packet<T> packet = Fetched::Of(bytes_[i]).template As<T>();
      TFS_UNROLL for (int j = 0; j < kPacket<T>; ++j) {
        // Scales past the end of the depth are uninitialised, and may be NaN.
        if constexpr (kScaled) packet.value[j] *= kAlongDepth || i < lines_ ? scale_[i] : 1;
        if constexpr (kTf32) packet.value[j] = RoundToTf32(packet.value[j]);
      }
      PacketBytes& staged = *reinterpret_cast<PacketBytes*>(shared_ + Line(i) * kPitch + OffsetInLine());
      if constexpr (kScaled || kTf32 || !std::is_same_v<In, T>) {
        staged = packet.Bytes();
      } else {
        staged = bytes_[i];
      }
    }
  }

  __device__ const T& operator()(int index, int p) const {
    return shared_[kAlongDepth ? index * kPitch + p : p * kPitch + index];
  }

  __device__ Fragment FragmentAt(int index, int p) const {
    // A fragment's quarter q starts in this row, at this depth.
    const auto row_of = [&](int q) { return index + q % 2 * kLaneGroups; };
    const auto depth_of = [&](int q) { return p + q / 2 * kPacket<T>; };
    const int lane = threadIdx.x % kWarpSize, quarter = lane / kLaneGroups, line = lane % kLaneGroups;
    if constexpr (kAlongDepth) {
      return LoadFragment<false>(&(*this)(row_of(quarter) + line, depth_of(quarter)));
    } else if constexpr (sizeof(T) == 2) {
      return LoadFragment<true>(&(*this)(row_of(quarter), depth_of(quarter) + line));
    } else {
      const int group = lane / kGroupMembers, member = lane % kGroupMembers;
      Fragment fragment;
      TFS_UNROLL for (int q = 0; q < kFragmentWords; ++q) {
        fragment.word[q] = __float_as_uint((*this)(row_of(q) + group, depth_of(q) + member));
      }
      return fragment;
    }
  }

 private:
  static constexpr bool kScaled = std::is_same_v<Ref, ScaledPacketRef<In>>;
  static constexpr int kPacketsPerLine = kLength / kPacket<T>;
  static constexpr int kThreadPackets = kSize * kStepDepth<T> / kPacket<T> / kGemmThreads;

  // The lines that this thread's packets lie in, and their offset within a line.
  __device__ static int Line(int i) { return int(threadIdx.x / kPacketsPerLine) * kThreadPackets + i; }
  __device__ static int OffsetInLine() { return threadIdx.x % kPacketsPerLine * kPacket<T>; }

  T* shared_;
  int lines_;  // how many of this thread's lines are inside the operand
  Packed bytes_[kThreadPackets];
  Full<T> scale_[kThreadPackets];
};

}  // namespace TFS_TARGET
}  // namespace tf_spline
