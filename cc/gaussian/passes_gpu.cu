// The Gaussian passes on the GPU. The terms of one slab at a time are written to scratch memory of bounded
// size (slabs_gpu.h), and recombined by GEMMs from there (products_gpu.h). In float16, dynamic scaling keeps
// the scratch values in range (gains_gpu.h).
#include "cc/gaussian/passes.h"
#include "cc/gaussian/products_gpu.h"
#include "cc/gaussian/slabs_gpu.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

// With so few channels, a term of a pixel is a small part of a sector, so the responses are stored as planes.
constexpr int64_t kMaxPlanarChannels = 3;

template <bool kPlanar, typename T>
void AnalyseAndMultiply(const Gpu& device, const Bank<T>& bank, const Analysis<T>& pass,
                        const Gains<T>& gains) {
  const Weights<Full<T>> weights = pass.weights;
  const int64_t depth = bank.AllTerms() * pass.channels, columns = weights.Columns();
  const SlabFilter<T> filter(device, bank, pass.channels, gains.input, {},
                             kPlanar ? TermOrder::kPlanar : TermOrder::kInterleaved);
  const Array<T> responses = device.Allocate<T>(filter.Slabs()[0].pixels, depth);
  const Array<T> flat = pass.out ? Flatten(device, weights, gains.weights, false) : nullptr;
  if (pass.weight_grad) Zero(device, pass.weight_grad, weights.Size());
  for (const Slab& slab : filter.Slabs()) {
    const int64_t offset = slab.first_pixel * columns;
    filter.Analyse(slab, pass.in, responses.get());
    if (pass.out) {
      Gemm<T, T, kPlanar>{responses.get(), flat.get(), pass.out + offset, slab.pixels,
                          depth,           columns,    gains.undo_both}
          .Launch(device);
    }
    if (pass.weight_grad) {
      AddWeightGrad<kPlanar>(device, weights, responses.get(), pass.out_grad + offset, slab.pixels,
                             gains.undo_input, pass.weight_grad);
    }
  }
}

template <typename T>
void AddSyntheses(const Gpu& device, const Bank<T>& bank, const Synthesis<T>& pass, Full<T>* sums) {
  const int64_t values = bank.AllTerms() * pass.channels;  // per pixel
  const auto gains =
      GainsFor(device, pass.in, bank.CoarsePixels() * values, pass.weights, FilterGrowth(bank));
  const SlabFilter<T> filter(device, bank, pass.channels, gains.input, gains.undo_input);
  for (const Slab& slab : filter.Slabs())
    filter.AddSynthesis(slab, pass.in + slab.first_pixel * values, sums);
}

template <typename T>
void MultiplyAndAddSyntheses(const Gpu& device, const Bank<T>& bank, const Synthesis<T>& pass,
                             Full<T>* sums) {
  const int64_t depth = pass.weights.Depth(), columns = bank.AllTerms() * pass.channels;
  // A field sums `depth` products with weights that their gain has scaled to at most 2^kMaxExponent.
  const double growth = std::ldexp(depth, kMaxExponent) * FilterGrowth(bank);
  const auto gains = GainsFor(device, pass.in, bank.CoarsePixels() * depth, pass.weights, growth);
  const SlabFilter<T> filter(device, bank, pass.channels, {}, gains.undo_both);
  const Array<T> fields = device.Allocate<T>(filter.Slabs()[0].pixels, columns);
  const Array<T> flat = Flatten(device, pass.weights, gains.weights, true);
  for (const Slab& slab : filter.Slabs()) {
    const T* const in = pass.in + slab.first_pixel * depth;
    Gemm<T>{in, flat.get(), fields.get(), slab.pixels, depth, columns, gains.input}.Launch(device);
    filter.AddSynthesis(slab, fields.get(), sums);
  }
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void Analyse(const Device& device, const Bank<T>& bank, const Analysis<T>& pass) {
  const auto gains =
      GainsFor(device, pass.in, bank.FinePixels() * pass.channels, pass.weights, FilterGrowth(bank));
  if (pass.weights.data) {
    const bool planar = pass.channels <= kMaxPlanarChannels;
    return (planar ? AnalyseAndMultiply<true, T> : AnalyseAndMultiply<false, T>)(device, bank, pass, gains);
  }
  const SlabFilter<T> filter(device, bank, pass.channels, gains.input, gains.undo_input);
  for (const Slab& slab : filter.Slabs()) {
    filter.Analyse(slab, pass.in, pass.out + slab.first_pixel * bank.AllTerms() * pass.channels);
  }
}

template <typename Device, typename T>
void Synthesise(const Device& device, const Bank<T>& bank, const Synthesis<T>& pass) {
  // Each scale and slab adds to the image, so a half-precision one is rounded only at the end.
  constexpr bool kHalfPrecision = !std::is_same_v<T, Full<T>>;
  const int64_t size = bank.FinePixels() * pass.channels;
  const Array<Full<T>> full = kHalfPrecision ? device.template Allocate<Full<T>>(size) : nullptr;
  Full<T>* const sums = kHalfPrecision ? full.get() : reinterpret_cast<Full<T>*>(pass.out);
  Zero(device, sums, size);
  (pass.weights.data ? MultiplyAndAddSyntheses<T> : AddSyntheses<T>)(device, bank, pass, sums);
  if constexpr (kHalfPrecision) Downcast(device, sums, size, pass.out);
}

#define TFS_INSTANTIATE(T)                                                  \
  template void Analyse(const Device&, const Bank<T>&, const Analysis<T>&); \
  template void Synthesise(const Device&, const Bank<T>&, const Synthesis<T>&);
TFS_FOR_FEATURE_TYPES(TFS_INSTANTIATE)

}  // namespace tf_spline::gaussian
