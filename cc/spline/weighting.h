// Each edge's message, from explicit taps.
#pragma once

#include "cc/spline/slots.h"

namespace tf_spline::spline {

template <typename T>
struct WeightingInputs {
  Features<const T> x;  // one row per edge
  Weights<Full<T>> weights;
  int64_t per_edge;
  const Full<T>* basis;
  Array<const int32_t> weight_index;
};

template <typename Device, typename T>
struct Weighting {
  static void Forward(const Device& device, const WeightingInputs<T>& weighting, Features<T> out);
  static void Backward(const Device& device, const WeightingInputs<T>& weighting, Features<const T> out_grad,
                       Gradients<T> grads, Full<T>* basis_grad);
};

// Returns the indices as int32. Rejects any outside [0, weights).
template <typename Device, typename Index>
Array<const int32_t> CheckedWeightIndex(const Device& device, const Index* weight_index, int64_t edges,
                                        int64_t per_edge, int64_t weights);

}  // namespace tf_spline::spline
