// The taps of each edge as explicit arrays, and their gradient.
#pragma once

#include "cc/spline/grid.h"

namespace tf_spline::spline {

template <typename T>
struct Pseudo {
  const T* values;  // [edges, D]
  int64_t edges;
  Grid grid;

  TFS_INLINE const T* Of(int64_t edge) const { return values + edge * grid.dimensions; }

  TFS_INLINE bool IsValid(int64_t edge) const {
    bool valid = true;
    for (int d = 0; d < grid.dimensions; ++d) valid &= grid.IsValid(d, Of(edge)[d]);
    return valid;
  }
};

template <typename Device, typename T>
struct Basis {
  // Rejects the first value outside the grid's domain. The other functions are memory-safe for any values.
  static void Check(const Device& device, const Pseudo<T>& pseudo);
  // basis, weight_index and basis_grad are [edges, S].
  static void Expand(const Device& device, const Pseudo<T>& pseudo, T* basis, int32_t* weight_index);
  static void Gradient(const Device& device, const Pseudo<T>& pseudo, const T* basis_grad, T* pseudo_grad);
};

}  // namespace tf_spline::spline
