// The two passes that every Gaussian op is made of. Images are channels-last, and no size may be 0.
#pragma once

#include "cc/gaussian/bank.h"
#include "cc/runtime/weights.h"

namespace tf_spline::gaussian {

// Filters a fine image into one coarse response per term.
template <typename T>
struct Analysis {
  const T* in;
  int64_t channels;
  // With weights, out = sum_m response[m] @ weights[m]. With a null `data`, out is [pixels, terms, channels].
  Weights<Full<T>> weights;
  T* out;  // may be null if there is a weight_grad
  // If not null, receives the gradient of sum(out * out_grad) for the stored weights.
  Full<T>* weight_grad = nullptr;
  const T* out_grad = nullptr;  // shaped like `out`
};

// The adjoint: upsamples and filters one coarse field per term into a fine image, and sums them.
template <typename T>
struct Synthesis {
  const T* in;
  int64_t channels;  // of `out`
  // With weights, field m is in @ weights[m]. With a null `data`, in is [pixels, terms, channels].
  Weights<Full<T>> weights;
  T* out;
};

template <typename Device, typename T>
void Analyse(const Device& device, const Bank<T>& bank, const Analysis<T>& pass);

template <typename Device, typename T>
void Synthesise(const Device& device, const Bank<T>& bank, const Synthesis<T>& pass);

}  // namespace tf_spline::gaussian
