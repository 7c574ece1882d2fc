// The stack of weight matrices that both kinds of convolution have.
#pragma once

#include "cc/runtime/device.h"
#include "cc/runtime/precision.h"

namespace tf_spline {

// [count, in, out], used as it is or with each matrix transposed.
template <typename T>
struct Weights {
  const T* data;
  int64_t count, in, out;
  bool transposed = false;

  Weights Transposed() const { return {data, count, in, out, !transposed}; }
  TFS_INLINE int64_t Depth() const { return transposed ? out : in; }
  TFS_INLINE int64_t Columns() const { return transposed ? in : out; }
  TFS_INLINE int64_t Index(int64_t matrix, int64_t p, int64_t column) const {
    return matrix * in * out + (transposed ? column * out + p : p * out + column);
  }
  TFS_INLINE T At(int64_t matrix, int64_t p, int64_t column) const { return data[Index(matrix, p, column)]; }
  int64_t Size() const { return count * in * out; }
};

// The gradients of a convolution. Each is computed unless it is null.
template <typename T>
struct Gradients {
  T* x = nullptr;
  Full<T>* weight = nullptr;
};

}  // namespace tf_spline
