// The fused spline convolution.
#pragma once

#include "cc/spline/plan.h"
#include "cc/spline/slots.h"

namespace tf_spline::spline {

template <typename T>
struct ConvInputs {
  const Plan<Full<T>>& plan;
  Aggregation aggregation;
  Features<const T> x;
  Weights<Full<T>> weights;
};

// For max aggregation, `winners` is shaped like `out` and holds the first edge that gave each maximum, or -1.
template <typename Device, typename T>
struct Conv {
  static void Forward(const Device& device, const ConvInputs<T>& conv, Features<T> out, int32_t* winners);
  static void Backward(const Device& device, const ConvInputs<T>& conv, Features<const T> out_grad,
                       const int32_t* winners, Gradients<T> grads);
  static void PseudoGradient(const Device& device, const ConvInputs<T>& conv, Features<const T> out_grad,
                             const int32_t* winners, Full<T>* pseudo_grad);
};

}  // namespace tf_spline::spline
