// The GPU's second engine for sums and means. It needs no sort by cell. See dense_gpu.cu.
#pragma once

#include "cc/spline/slots.h"

namespace tf_spline::spline {

template <typename T>
struct DenseMultiplier {
  // Whether to use it for a convolution, forward and backward. No size may be 0.
  static bool IsCheaper(const Pseudo<Full<T>>& pseudo, Features<const T> x, int64_t targets,
                        Weights<Full<T>> weights);
  // [edges, weights]: the basis as a dense matrix.
  static Array<Full<T>> Basis(const Gpu& device, const Pseudo<Full<T>>& pseudo);
  // Takes that as `taps.basis`. A pass for the weight gradient must not have more channels in than out.
  static void Run(const Gpu& device, const Taps<Full<T>>& taps, const Pass<T>& pass);
};

}  // namespace tf_spline::spline
