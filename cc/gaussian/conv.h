// The Gaussian-derivative basis, alone or fused with the 1x1 recombination of its responses.
#pragma once

#include "cc/gaussian/passes.h"

namespace tf_spline::gaussian {

template <typename Device, typename T>
struct Conv {
  // `responses` is [coarse pixels, terms, channels].
  static void Basis(const Device& device, const Bank<T>& bank, const T* x, int64_t channels, T* responses);
  static void BasisAdjoint(const Device& device, const Bank<T>& bank, const T* responses, int64_t channels,
                           T* x);

  static void Forward(const Device& device, const Bank<T>& bank, const T* x, Weights<Full<T>> kernel, T* out);
  static void Backward(const Device& device, const Bank<T>& bank, const T* x, Weights<Full<T>> kernel,
                       const T* out_grad, Gradients<T> grads);
};

}  // namespace tf_spline::gaussian
