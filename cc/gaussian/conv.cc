// Filtering and the 1x1 recombination commute, so there are two ways to compute a convolution: an *analysis*
// filters the input's channels and recombines, and a *synthesis* recombines and filters the output's
// channels. A rough count of operations picks the cheaper one.
#include "cc/gaussian/conv.h"

#include "cc/runtime/target.h"

namespace tf_spline::gaussian {
namespace {

template <typename T>
bool IsEmpty(const Bank<T>& bank, int64_t channels) {
  return bank.FinePixels() == 0 || bank.CoarsePixels() == 0 || channels == 0;
}

// Costs are in multiply-adds per term. The coefficients are rough estimates, with no recorded calibration.
constexpr int64_t kColumnGrain = 16;  // one AVX-512 vector of floats: a narrower GEMM takes as long

template <typename T>
double FilterCost(const Bank<T>& bank) {
  constexpr double kFixedCost = 4, kTapCost = 1, kTapCostPerAxis = 0.5;  // per value, and per pair of taps
  double radii = 0;
  for (const Scale<T>& scale : bank.scales) radii += scale.lines[kX].radius;
  return kFixedCost + (kTapCost + kTapCostPerAxis * bank.terms.rank) * (1 + radii / bank.scales.size());
}

template <typename T>
double AnalysisCost(const Bank<T>& bank, Weights<Full<T>> weights, bool product, bool weight_grad) {
  const double products = product * weights.Depth() * RoundUp(weights.Columns(), kColumnGrain) +
                          weight_grad * weights.in * RoundUp(weights.out, kColumnGrain);
  return bank.CoarsePixels() * (FilterCost(bank) * weights.Depth() + products);
}

// A synthesis cannot share loads between orders, so its filters cost twice as much.
template <typename T>
double SynthesisCost(const Bank<T>& bank, Weights<Full<T>> weights) {
  const double filtered = std::max(bank.CoarsePixels(), bank.FinePixels() / (bank.Strided() ? 2 : 1));
  return (2 * FilterCost(bank) * filtered + double(bank.CoarsePixels()) * weights.Depth()) *
         weights.Columns();
}

}  // namespace

template <typename Device, typename T>
void Conv<Device, T>::Basis(const Device& device, const Bank<T>& bank, const T* x, int64_t channels,
                            T* responses) {
  if (IsEmpty(bank, channels))
    return Zero(device, responses, bank.CoarsePixels() * bank.AllTerms() * channels);
  Analyse(device, bank, Analysis<T>{x, channels, {}, responses});
}

template <typename Device, typename T>
void Conv<Device, T>::BasisAdjoint(const Device& device, const Bank<T>& bank, const T* responses,
                                   int64_t channels, T* x) {
  if (IsEmpty(bank, channels)) return Zero(device, x, bank.FinePixels() * channels);
  Synthesise(device, bank, Synthesis<T>{responses, channels, {}, x});
}

template <typename Device, typename T>
void Conv<Device, T>::Forward(const Device& device, const Bank<T>& bank, const T* x, Weights<Full<T>> kernel,
                              T* out) {
  if (IsEmpty(bank, kernel.Size())) return Zero(device, out, bank.CoarsePixels() * kernel.out);
  if (!bank.Strided()) {
    const Bank<T> mirrored = bank.Mirrored();
    if (SynthesisCost(mirrored, kernel) < AnalysisCost(bank, kernel, true, false)) {
      return Synthesise(device, mirrored, Synthesis<T>{x, kernel.out, kernel, out});
    }
  }
  Analyse(device, bank, Analysis<T>{x, kernel.in, kernel, out});
}

template <typename Device, typename T>
void Conv<Device, T>::Backward(const Device& device, const Bank<T>& bank, const T* x, Weights<Full<T>> kernel,
                               const T* out_grad, Gradients<T> grads) {
  if (IsEmpty(bank, kernel.Size()) || (!grads.x && !grads.weight)) {
    if (grads.x) Zero(device, grads.x, bank.FinePixels() * kernel.in);
    if (grads.weight) Zero(device, grads.weight, kernel.Size());
    return;
  }
  const Weights<Full<T>> transposed = kernel.Transposed();
  if (!bank.Strided()) {  // then one filtering of out_grad serves both gradients
    const Bank<T> mirrored = bank.Mirrored();
    const double separate = (grads.x ? SynthesisCost(bank, transposed) : 0) +
                            (grads.weight ? AnalysisCost(bank, kernel, false, true) : 0);
    if (AnalysisCost(mirrored, transposed, grads.x, grads.weight) < separate) {
      return Analyse(device, mirrored,
                     Analysis<T>{out_grad, kernel.out, transposed, grads.x, grads.weight, x});
    }
  }
  if (grads.x) Synthesise(device, bank, Synthesis<T>{out_grad, kernel.in, transposed, grads.x});
  if (grads.weight) Analyse(device, bank, Analysis<T>{x, kernel.in, kernel, nullptr, grads.weight, out_grad});
}

#define TFS_INSTANTIATE(T) template struct Conv<Device, T>;
TFS_FOR_FEATURE_TYPES(TFS_INSTANTIATE)

}  // namespace tf_spline::gaussian
