// Runs the engine of slots.h on explicit taps. Each edge is its own row and its own input, so one sort serves
// the product and all its gradients.
#include "cc/spline/weighting.h"

#include "cc/runtime/target.h"

namespace tf_spline::spline {
namespace {

template <typename T>
bool HasWork(const WeightingInputs<T>& weighting) {
  return weighting.x.rows > 0 && weighting.per_edge > 0 && weighting.weights.Size() > 0;
}

template <typename T>
std::shared_ptr<const Slots<Device, Full<T>>> Sort(const Device& device,
                                                   const WeightingInputs<T>& weighting) {
  Taps<Full<T>> taps{};
  taps.edges = taps.rows = weighting.x.rows, taps.per_edge = weighting.per_edge;
  taps.weights = weighting.weights.count;
  taps.basis = weighting.basis;
  taps.weight_index = weighting.weight_index.get();
  return Sorter<Device, Full<T>>::Sort(device, taps);
}

}  // namespace

template <typename Device, typename T>
void Weighting<Device, T>::Forward(const Device& device, const WeightingInputs<T>& weighting,
                                   Features<T> out) {
  if (!HasWork(weighting)) return Zero(device, out.data, out.Size());
  Multiplier<Device, T>::Run(device, *Sort(device, weighting), {weighting.x, weighting.weights, out});
}

template <typename Device, typename T>
void Weighting<Device, T>::Backward(const Device& device, const WeightingInputs<T>& weighting,
                                    Features<const T> out_grad, Gradients<T> grads, Full<T>* basis_grad) {
  const Features<const T> x = weighting.x;
  if (!HasWork(weighting)) {
    if (grads.x) Zero(device, grads.x, x.Size());
    if (grads.weight) Zero(device, grads.weight, weighting.weights.Size());
    if (basis_grad) Zero(device, basis_grad, x.rows * weighting.per_edge);
    return;
  }
  const auto slots = Sort(device, weighting);
  if (grads.x || grads.weight) {
    const Features<T> x_grad{grads.x, x.signals, x.rows, x.channels};
    Multiplier<Device, T>::Run(device, *slots,
                               {out_grad, weighting.weights.Transposed(), x_grad, grads.weight, x.data});
  }
  if (basis_grad)
    Multiplier<Device, T>::BasisGradient(device, *slots, x, weighting.weights, out_grad, basis_grad);
}

template <typename Device, typename Index>
Array<const int32_t> CheckedWeightIndex(const Device& device, const Index* weight_index, int64_t edges,
                                        int64_t per_edge, int64_t weights) {
  const Array<int32_t> indices = device.template Allocate<int32_t>(edges, per_edge);
  int32_t* const to = indices.get();
  const int64_t bad = FindFirst(
      device, edges * per_edge, TFS_LAMBDA(int64_t i) {
        to[i] = int32_t(weight_index[i]);
        return weight_index[i] < 0 || weight_index[i] >= weights;
      });
  if (bad >= 0) {
    Refuse("weight_index of edge ", bad / per_edge, " is ", Fetch(device, weight_index + bad),
           ", which is out of range: there are ", weights, " weights");
  }
  return indices;
}

#define TFS_INSTANTIATE(T) template struct Weighting<Device, T>;
TFS_FOR_FEATURE_TYPES(TFS_INSTANTIATE)
template Array<const int32_t> CheckedWeightIndex(const Device&, const int32_t*, int64_t, int64_t, int64_t);
template Array<const int32_t> CheckedWeightIndex(const Device&, const int64_t*, int64_t, int64_t, int64_t);

}  // namespace tf_spline::spline
