// The convolution and its gradients as passes of the gather-multiply-scatter engine in slots.h.
//
// Sum and mean are one pass. Max needs each edge's message, so there the pass has a row per edge, a segment
// max follows, and the gradient flows back through the argmax edges alone.
#include "cc/spline/conv.h"

#include "cc/runtime/segment_max.h"
#include "cc/spline/dense.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

// The edges in CSR form. `end` is kByTarget or kBySource. The plan owns the result.
template <typename T>
const Grouping& Grouped(const Device& device, const Plan<T>& plan, CacheKey end, int64_t rows) {
  return *plan.Cached(end, Aggregation::kSum, rows, [&] {
    const bool by_source = end == CacheKey::kBySource;
    const bool sorted = by_source ? plan.sources_sorted : plan.targets_sorted;
    const auto group = sorted ? Sorter<Device, T>::GroupSorted : Sorter<Device, T>::Group;
    const int32_t* const ids = (by_source ? plan.source : plan.target).get();
    return std::make_shared<Grouping>(group(device, ids, plan.pseudo.edges, rows));
  });
}

template <typename T>
Array<T> InverseDegrees(const Device& device, const Plan<T>& plan, int64_t targets) {
  const int32_t* const begin = Grouped(device, plan, CacheKey::kByTarget, targets).begin.get();
  const int32_t* const target = plan.target.get();
  const Array<T> inverse = device.Allocate<T>(plan.pseudo.edges);
  T* const to = inverse.get();
  ForEach(
      device, plan.pseudo.edges,
      TFS_LAMBDA(int64_t e) { to[e] = T(1) / (begin[target[e] + 1] - begin[target[e]]); });
  return inverse;
}

// The factor on each edge's message, or null for 1. The plan keeps it alive.
template <typename T>
const Full<T>* EdgeScale(const Device& device, const ConvInputs<T>& conv, int64_t targets) {
  if (conv.aggregation != Aggregation::kMean) return nullptr;
  const auto make = [&] { return InverseDegrees(device, conv.plan, targets); };
  return conv.plan.Cached(CacheKey::kMeanScale, Aggregation::kMean, targets, make).get();
}

// `key` is kForward or kBackward.
template <typename T>
Taps<Full<T>> TapsFor(const Device& device, const ConvInputs<T>& conv, CacheKey key, int64_t targets) {
  const Plan<Full<T>>& plan = conv.plan;
  const bool per_edge = conv.aggregation == Aggregation::kMax, backward = key == CacheKey::kBackward;
  Taps<Full<T>> taps{};
  taps.edges = plan.pseudo.edges, taps.pseudo = &plan.pseudo;
  taps.per_edge = plan.pseudo.grid.taps, taps.weights = plan.pseudo.grid.weights;
  taps.rows = backward ? conv.x.rows : per_edge ? taps.edges : targets;
  taps.row = per_edge ? nullptr : plan.target.get(), taps.input = plan.source.get();
  if (backward) std::swap(taps.row, taps.input);
  taps.scale = EdgeScale(device, conv, targets);
  if (taps.row)
    taps.by_row = &Grouped(device, plan, backward ? CacheKey::kBySource : CacheKey::kByTarget, taps.rows);
  return taps;
}

template <typename T>
std::shared_ptr<const Slots<Device, Full<T>>> SlotsFor(const Device& device, const ConvInputs<T>& conv,
                                                       CacheKey key, int64_t targets) {
  const Taps<Full<T>> taps = TapsFor(device, conv, key, targets);
  return conv.plan.Cached(key, conv.aggregation, taps.rows, [&] {
    if constexpr (kOnGpu) {
      if (key == CacheKey::kBackward)
        return Sorter<Device, Full<T>>::Reverse(device, taps,
                                                *SlotsFor(device, conv, CacheKey::kForward, targets));
    }
    return Sorter<Device, Full<T>>::Sort(device, taps);
  });
}

template <typename T>
bool IsDense(const ConvInputs<T>& conv, int64_t targets) {
  return conv.aggregation != Aggregation::kMax &&
         DenseMultiplier<T>::IsCheaper(conv.plan.pseudo, conv.x, targets, conv.weights);
}

template <typename T>
void RunDense(const Gpu& device, const ConvInputs<T>& conv, CacheKey key, int64_t targets,
              const Pass<T>& pass) {
  const auto make_basis = [&] { return DenseMultiplier<T>::Basis(device, conv.plan.pseudo); };
  Taps<Full<T>> taps = TapsFor(device, conv, key, targets);
  taps.basis = conv.plan.Cached(CacheKey::kDenseBasis, Aggregation::kSum, 0, make_basis).get();
  DenseMultiplier<T>::Run(device, taps, pass);
}

// The weight gradient comes from the pass that sums the narrower side.
template <typename T>
void RunDenseGradients(const Gpu& device, const ConvInputs<T>& conv, const Pass<T>& gather_x,
                       Pass<T> gather_grad) {
  const int64_t targets = gather_x.out.rows;
  if (gather_x.weight_grad && gather_x.in.channels < gather_x.out.channels) {
    RunDense(device, conv, CacheKey::kForward, targets, gather_x);
    gather_grad.weight_grad = nullptr;
  }
  if (gather_grad.out.data || gather_grad.weight_grad)
    RunDense(device, conv, CacheKey::kBackward, targets, gather_grad);
}

// Checks the node ids, and returns whether the convolution has anything to compute.
template <typename T>
bool HasWork(const Device& device, const ConvInputs<T>& conv, int64_t targets) {
  CheckNodeCounts(device, conv.plan, conv.x.rows, targets);
  return conv.plan.pseudo.edges > 0 && conv.x.signals > 0 && conv.weights.Size() > 0;
}

// The gradient of the engine's rows: that of the output, or for max that of each edge's message.
template <typename T>
struct RowGradient {
  Features<const T> features;
  Array<T> storage;
};

template <typename T>
RowGradient<T> GradientOfRows(const Device& device, const ConvInputs<T>& conv, Features<const T> out_grad,
                              const int32_t* winners) {
  if (conv.aggregation != Aggregation::kMax) return {out_grad, nullptr};
  const int64_t edges = conv.plan.pseudo.edges, channels = out_grad.channels;
  const Array<T> storage = device.Allocate<T>(out_grad.signals, edges, channels);
  SegmentMaxGradient(device, conv.plan.target.get(), out_grad.rows, edges, out_grad.signals, channels,
                     winners, out_grad.data, storage.get());
  return {{storage.get(), out_grad.signals, edges, channels}, storage};
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void Conv<Device, T>::Forward(const Device& device, const ConvInputs<T>& conv, Features<T> out,
                              int32_t* winners) {
  const bool is_max = conv.aggregation == Aggregation::kMax;
  if (!HasWork(device, conv, out.rows)) {
    if (is_max) ForEach(device, out.Size(), TFS_LAMBDA(int64_t i) { winners[i] = -1; });
    return Zero(device, out.data, out.Size());
  }
  if constexpr (kOnGpu) {
    if (IsDense(conv, out.rows))
      return RunDense(device, conv, CacheKey::kForward, out.rows, {conv.x, conv.weights, out});
  }
  const auto slots = SlotsFor(device, conv, CacheKey::kForward, out.rows);
  if (!is_max) return Multiplier<Device, T>::Run(device, *slots, {conv.x, conv.weights, out});
  const Array<T> storage = device.template Allocate<T>(out.signals, conv.plan.pseudo.edges, out.channels);
  const Features<T> messages{storage.get(), out.signals, conv.plan.pseudo.edges, out.channels};
  Multiplier<Device, T>::Run(device, *slots, {conv.x, conv.weights, messages});
  const Grouping& by_target = Grouped(device, conv.plan, CacheKey::kByTarget, out.rows);
  const Segments<int32_t> groups{by_target.begin.get(), by_target.order.get(), out.rows, messages.rows};
  SegmentMax(device, groups, out.signals, out.channels, messages.data, out.data, winners);
}

template <typename Device, typename T>
void Conv<Device, T>::Backward(const Device& device, const ConvInputs<T>& conv, Features<const T> out_grad,
                               const int32_t* winners, Gradients<T> grads) {
  const Features<const T> x = conv.x;
  if (!HasWork(device, conv, out_grad.rows) || (!grads.x && !grads.weight)) {
    if (grads.x) Zero(device, grads.x, x.Size());
    if (grads.weight) Zero(device, grads.weight, conv.weights.Size());
    return;
  }
  const RowGradient<T> rows = GradientOfRows(device, conv, out_grad, winners);
  const Features<const T> grad = rows.features;
  // The weight gradient can gather either x or the output's gradient. Gathering x needs no second sort, but
  // is slower on a CPU if x is much wider.
  const Pass<T> gather_x{
      x, conv.weights, {nullptr, grad.signals, grad.rows, grad.channels}, grads.weight, grad.data};
  const Pass<T> gather_grad{
      grad, conv.weights.Transposed(), {grads.x, x.signals, x.rows, x.channels}, grads.weight, x.data};
  if constexpr (kOnGpu) {
    if (IsDense(conv, out_grad.rows)) return RunDenseGradients(device, conv, gather_x, gather_grad);
  }
  const auto forward = [&] { return SlotsFor(device, conv, CacheKey::kForward, out_grad.rows); };
  if (!grads.x && (kOnGpu || x.channels <= 2 * grad.channels))
    return Multiplier<Device, T>::Run(device, *forward(), gather_x);
  if constexpr (!kOnGpu) {
    if (grads.x && grads.weight &&
        Multiplier<Device, T>::TryBothGradients(device, *forward(), gather_x, grads.x))
      return;
  }
  Multiplier<Device, T>::Run(device, *SlotsFor(device, conv, CacheKey::kBackward, out_grad.rows),
                             gather_grad);
}

template <typename Device, typename T>
void Conv<Device, T>::PseudoGradient(const Device& device, const ConvInputs<T>& conv,
                                     Features<const T> out_grad, const int32_t* winners,
                                     Full<T>* pseudo_grad) {
  const Pseudo<Full<T>>& pseudo = conv.plan.pseudo;
  const int dimensions = pseudo.grid.dimensions;
  if (!HasWork(device, conv, out_grad.rows)) return Zero(device, pseudo_grad, pseudo.edges * dimensions);
  const RowGradient<T> rows = GradientOfRows(device, conv, out_grad, winners);
  const auto basis_grad = device.template Allocate<Full<T>>(pseudo.edges, pseudo.grid.taps);
  Multiplier<Device, T>::BasisGradient(device, *SlotsFor(device, conv, CacheKey::kForward, out_grad.rows),
                                       conv.x, conv.weights, rows.features, basis_grad.get());
  Basis<Device, Full<T>>::Gradient(device, pseudo, basis_grad.get(), pseudo_grad);
  if (const Full<T>* const scale = EdgeScale(device, conv, out_grad.rows)) {
    ForEach(
        device, pseudo.edges, dimensions,
        TFS_LAMBDA(int64_t e, int64_t d) { pseudo_grad[e * dimensions + d] *= scale[e]; });
  }
}

#define TFS_INSTANTIATE(T) template struct Conv<Device, T>;
TFS_FOR_FEATURE_TYPES(TFS_INSTANTIATE)

}  // namespace tf_spline::spline
