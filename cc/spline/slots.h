// The engine under every spline op. It computes sums of the form
//
//   out[row of e] += scale[e] * basis[e, s] * (in[input of e] @ weight[weight_index[e, s]])
//
// In the forward pass, rows are targets and inputs are sources; the backward pass swaps them. A *slot* is a
// (row, weight index) pair. On the CPU, the taps of a slot are summed first, and multiplied once.
#pragma once

#include "cc/runtime/weights.h"
#include "cc/spline/basis.h"

namespace tf_spline::spline {

// CSR: the edges of row r are order[begin[r]] up to order[begin[r + 1]], in their original order.
struct Grouping {
  Array<int32_t> order, begin;
};

// These arrays must outlive the Slots that are made of them.
template <typename T>
struct Taps {
  int64_t edges, per_edge, weights, rows;
  const int32_t *row, *input;  // [edges] each; null means the edge's index
  const T* scale;              // [edges]; null means 1
  // Either pseudo-coordinates, or explicit taps as [edges, per_edge].
  const Pseudo<T>* pseudo;
  const T* basis;
  const int32_t* weight_index;
  const Grouping* by_row = nullptr;  // needed with `row`
};

// The edges sorted for a pass, in a device-specific layout.
template <typename Device, typename T>
struct Slots;

// [signals, rows, channels]
template <typename T>
struct Features {
  T* data;
  int64_t signals, rows, channels;

  TFS_INLINE T* Row(int64_t signal, int64_t row) const { return data + (signal * rows + row) * channels; }
  int64_t Size() const { return signals * rows * channels; }
  Features<const T> Const() const { return {data, signals, rows, channels}; }
};

template <typename T>
struct Pass {
  Features<const T> in;
  Weights<Full<T>> weights;
  Features<T> out;  // a null `data` skips the product
  // If not null, receives the gradient of sum(out * out_grad) for the stored weights. It shares the product's
  // gather. A backward pass has the roles swapped, and so passes x as `out_grad`.
  Full<T>* weight_grad = nullptr;
  const T* out_grad = nullptr;  // shaped like `out`

  Features<const T> OutGrad() const { return {out_grad, out.signals, out.rows, out.channels}; }
};

// In both of these, all ids must be valid and no size may be 0.
template <typename Device, typename T>
struct Sorter {
  static Grouping Group(const Device& device, const int32_t* row, int64_t edges, int64_t rows);
  // For rows that are already sorted. The order is null, which means the identity.
  static Grouping GroupSorted(const Device& device, const int32_t* row, int64_t edges, int64_t rows);
  static std::shared_ptr<const Slots<Device, T>> Sort(const Device& device, const Taps<T>& taps);
  // For the GPU: like Sort, given the slots of the same taps with `row` and `input` exchanged.
  static std::shared_ptr<const Slots<Device, T>> Reverse(const Device& device, const Taps<T>& taps,
                                                         const Slots<Device, T>& forward);
};

template <typename Device, typename T>
struct Multiplier {
  static void Run(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass);
  // Computes the gradients of the weights and of `in` in one pass, if `in` has few enough channels. Otherwise
  // does nothing and returns false.
  static bool TryBothGradients(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass,
                               T* in_grad);
  // The gradient of sum(out * out_grad) for scale * basis, as [edges, per_edge].
  static void BasisGradient(const Device& device, const Slots<Device, T>& slots, Features<const T> in,
                            Weights<T> weights, Features<const T> out_grad, T* basis_grad);
};

// The GPU also takes half-precision features.
template <typename T>
struct Multiplier<Gpu, T> {
  static void Run(const Gpu& device, const Slots<Gpu, Full<T>>& slots, const Pass<T>& pass);
  static void BasisGradient(const Gpu& device, const Slots<Gpu, Full<T>>& slots, Features<const T> in,
                            Weights<Full<T>> weights, Features<const T> out_grad, Full<T>* basis_grad);
};

}  // namespace tf_spline::spline
