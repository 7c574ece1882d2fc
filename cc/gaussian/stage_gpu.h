// One step of separable filtering on the GPU: all the work along one axis, for one scale.
//
// The partial results form a tree. A stage *splits* each *parent* field into one *child* field per order, and
// its adjoint *merges* them. A field is a sequence of lines, each of the `inner` values that share a position
// along the axis and along the axes before it. A *row* is the lines that differ only along the axis: there
// are `axis.fine` of them in a parent, and `axis.coarse` in a child.
#pragma once

#include "cc/gaussian/gains_gpu.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

constexpr int kMaxParents = kTapStride * (kTapStride + 1) / 2;  // the pairs of z and y orders
constexpr int kSectorBytes = 32;                                // a GPU's smallest memory transaction

// The strides of some fields in memory.
struct Layout {
  int64_t field, line, value;

  TFS_INLINE int64_t At(int64_t f, int64_t l, int64_t v) const { return f * field + l * line + v * value; }
};

template <typename T>
struct Stage {
  Axis axis;
  int radius;
  const Full<T>* taps;  // tap j of order n is at [j * kTapStride + n], for j from -radius to radius
  DeviceScalar<T> gain, undo_gain;  // both multiply the results

  int parents;
  int8_t orders[kMaxParents];
  int8_t child[kMaxParents][kTapStride];  // -1 for a term that is left out

  int64_t inner;
  int64_t first_line, lines;  // the slab's coarse lines; the children hold only these
  int64_t parent_size;
  Layout children;

  TFS_INLINE int64_t InParents(int parent, int64_t row, int64_t position, int64_t value) const {
    return parent * parent_size + (row * axis.fine + position) * inner + value;
  }

  // Relative to first_line, so the line is in the slab if the result is in [0, lines).
  TFS_INLINE int64_t CoarseLine(int64_t row, int64_t position) const {
    return row * axis.coarse + position - first_line;
  }

  __device__ float Gain() const { return gain.Get() * undo_gain.Get(); }
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
