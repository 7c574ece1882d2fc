// The weights in blocks of columns, packed for Multiply: up front if each matrix is used in several GEMMs,
// and otherwise on demand, which saves large weights a round trip through memory.
#pragma once

#include "cc/runtime/pack_cpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

template <typename T>
class WeightBlocks {
 public:
  WeightBlocks(const Device& device, Weights<T> weights, int64_t width, int64_t uses)
      : weights_(weights),
        width_(width),
        blocks_(CeilDiv(weights.Columns(), width)),
        size_(Panels<T>::PackedSize(weights.Depth(), Columns(0))),
        scratch_(device, size_) {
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
