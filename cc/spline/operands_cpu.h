// The two sides of a bundle's product: its slots, gathered a chunk at a time, and its packed weights.
#pragma once

#include "cc/runtime/pack_cpu.h"
#include "cc/spline/slots_cpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int64_t kChunkSlots = 72;
constexpr int kGatherVectors = 8;

// Sums up to kChunkSlots slots into the rows of `to`, and returns the first tap left over. Slots have few
// taps, so one flat loop that stores after every tap beats a mispredicted loop per slot.
template <int kVectors, bool kCutShort, typename T>
__attribute__((noinline)) const Tap<T>* GatherVectors(const Tap<T>* tap, const Tap<T>* end, Matrix<T> in,
                                                      int tail, Rows<T> to) {
  using Bits = decltype(Vector<T>{} < Vector<T>{});
  alignas(64) static constexpr Bits kKeep[2] = {~Bits{}, Bits{}};
  Vector<T> sum[kVectors] = {};
  for (int64_t slot = -1; tap != end && (slot += tap->StartsSlot()) < kChunkSlots; ++tap) {
    const T* const from = in.data + tap->Input() * in.row_stride;
    const T* const later = in.data + tap[kLookAheadTaps].Input() * in.row_stride;
    TFS_UNROLL for (int byte = 0; byte < kVectors * kVectorBytes; byte += 64) {
      __builtin_prefetch(later + byte / sizeof(T));
    }
    const Bits keep = kKeep[tap->StartsSlot()];
    const T basis = tap->basis;
    TFS_UNROLL for (int v = 0; v < kVectors; ++v) {
      const T* const at = from + v * kLanes<T>;
      sum[v] = Vector<T>(Bits(sum[v]) & keep) +
               basis * (kCutShort && v == kVectors - 1 ? LoadFirst(at, tail) : Load(at));
      Store(to(slot) + v * kLanes<T>, sum[v]);
    }
  }
  return tap;
}

template <typename T>
const Tap<T>* Gather(const Tap<T>* tap, const Tap<T>* end, Matrix<T> in, int64_t channels, Rows<T> to) {
  const Tap<T>* next = end;
  for (int64_t c = 0; c < channels; c += kGatherVectors * kLanes<T>) {
    const int64_t width = Min<int64_t>(kGatherVectors * kLanes<T>, channels - c);
    const int tail = width % kLanes<T>;
    WithConstant<kGatherVectors>(CeilDiv(width, kLanes<T>), [&](auto vectors) {
      const auto gather = tail ? GatherVectors<vectors(), true, T> : GatherVectors<vectors(), false, T>;
      next = gather(tap, end, in.From(0, c), tail, {to.data + c, to.stride});
    });
  }
  return next;
}

// Up to kChunkSlots slots of a bundle.
struct Chunk {
  const uint16_t* row_in_tile;
  int64_t slots;
};

template <typename T, typename Visit>
void ForEachChunk(const Slots<Device, T>& slots, const Bundle& bundle, Visit visit) {
  const Tap<T>*tap = &slots.taps[bundle.begin], *const end = tap + bundle.taps;
  for (int64_t slot = 0; slot < bundle.slots; slot += kChunkSlots) {
    tap = visit(Chunk{&slots.row_in_tile[bundle.begin + slot], Min(kChunkSlots, bundle.slots - slot)}, tap,
                end);
  }
}

// The rows of a chunk's slots in a tile's part of a matrix, as a `row_of`.
template <typename T>
struct SlotRows {
  Rows<T> tile;
  const uint16_t* row_in_tile;

  T* operator()(int64_t slot) const { return tile(row_in_tile[slot]); }
};

// The weights in blocks of columns, packed for Multiply: once, if each matrix serves several bundles, and
// otherwise at the time of use, which spares large weights a round trip through memory.
template <typename T>
class WeightBlocks {
 public:
  WeightBlocks(const Device& device, Weights<T> weights, int64_t width, int64_t uses)
      : weights_(weights),
        width_(width),
        blocks_(CeilDiv(weights.Columns(), width)),
        size_(Panels<T>::PackedSize(weights.Depth(), Columns(0))),
        scratch_(device, uses > 0 ? size_ : 0) {
    if (uses <= 2 * weights.count) return;
    packed_ = device.Allocate<T>(weights.count, blocks_, size_);
    ForRanges(device, weights.count * blocks_, CeilDiv(4 * kLoopGrain, size_),
              [&](int64_t i, int64_t end, int) {
                for (; i < end; ++i) PackBlock(i / blocks_, i % blocks_, &packed_[i * size_]);
              });
  }

  int64_t Columns(int64_t block) const { return Min(width_, weights_.Columns() - block * width_); }

  Panels<T> Get(int64_t weight, int64_t block, int worker) const {
    if (!packed_) return PackBlock(weight, block, scratch_[worker]);
    return Panels<T>::Packed(&packed_[(weight * blocks_ + block) * size_], weights_.Depth(), Columns(block));
  }

 private:
  Panels<T> PackBlock(int64_t weight, int64_t block, T* to) const {
    Matrix<T> matrix{weights_.data + weight * weights_.in * weights_.out, weights_.out};
    if (weights_.transposed) matrix = matrix.Transposed();
    return Pack(matrix.From(0, block * width_), weights_.Depth(), Columns(block), to);
  }

  Weights<T> weights_;
  int64_t width_, blocks_, size_;
  Scratch<T> scratch_;
  Array<T> packed_;
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
