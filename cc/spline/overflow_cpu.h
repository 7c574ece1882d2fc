// The pass over the overflow of long rows (see slots_cpu.h). It writes to buffers of its own, which are then
// added to the results of the main pass.
#pragma once

#include "cc/spline/slots_cpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

// For each row of the overflow, a copy of the row of `features` that it continues.
template <typename T>
Array<T> ContinuedRows(const Device& device, const Slots<Device, T>& slots, Features<const T> features) {
  const int32_t* const row_of = slots.continued_rows.data();
  const int64_t rows = slots.continued_rows.size(), channels = features.channels;
  const Array<T> copies = device.Allocate<T>(features.signals, rows, channels);
  ForEach(
      device, features.signals * rows,
      [&](int64_t i) {
        std::copy_n(features.Row(i / rows, row_of[i % rows]), channels, &copies[i * channels]);
      },
      channels);
  return copies;
}

// Adds the overflow's rows to those that they continue, in double precision.
template <typename T>
void AddToContinuedRows(const Slots<Device, T>& slots, Features<T> overflow, Features<T> out) {
  const std::vector<int32_t>& row_of = slots.continued_rows;
  std::vector<double> sum(out.channels);
  for (int64_t signal = 0; signal < out.signals; ++signal) {
    for (int64_t i = 0; i < overflow.rows;) {
      const int32_t row = row_of[i];
      std::copy_n(out.Row(signal, row), out.channels, sum.begin());
      for (; i < overflow.rows && row_of[i] == row; ++i) {
        for (int64_t c = 0; c < out.channels; ++c) sum[c] += overflow.Row(signal, i)[c];
      }
      std::copy(sum.begin(), sum.end(), out.Row(signal, row));
    }
  }
}

// Adds the overflow's share to the results of `pass`.
template <typename T>
void AddOverflow(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass) {
  Pass<T> rest = pass;
  rest.out.rows = slots.continued_rows.size();
  Array<T> out, out_grad, weight_grad;
  if (pass.out.data) out = device.Allocate<T>(rest.out.Size());
  if (pass.weight_grad) {
    out_grad = ContinuedRows(device, slots, pass.OutGrad());
    weight_grad = device.Allocate<T>(pass.weights.Size());
  }
  rest.out.data = out.get(), rest.out_grad = out_grad.get(), rest.weight_grad = weight_grad.get();
  Multiplier<Device, T>::Run(device, *slots.overflow, rest);
  if (out) AddToContinuedRows(slots, rest.out, pass.out);
  if (weight_grad) AddParts(device, rest.weight_grad, 1, pass.weights.Size(), pass.weight_grad);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
