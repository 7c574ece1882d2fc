// The terms of one slab at a time are written to scratch memory of bounded size, and go through tiled
// products from there. The weight gradient is summed over fixed pieces of the pixels, which are then added in
// order.
#include "cc/gaussian/passes.h"
#include "cc/gaussian/stages_gpu.h"
#include "cc/runtime/product_gpu.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

// out[piece] = left @ right over each piece of the depth. `right` is [depth, columns], and `left` is
// [rows, depth], or [depth, rows] if it is transposed.
template <typename T>
struct DenseProduct {
  const T *left, *right;
  T* out;
  int64_t rows, depth, columns;
  int64_t piece_depth = depth;
  bool left_transposed = false;

  TFS_INLINE int64_t Tiles() const { return CeilDiv(rows, kTile) * CeilDiv(columns, kTile); }
  int64_t Pieces() const { return CeilDiv(depth, piece_depth); }
  void Launch(const Gpu& device) const { LaunchProducts<T>(device, Pieces() * Tiles(), *this); }

  template <bool kTf32>
  __device__ void Run(int64_t block) const {
    const int64_t across = CeilDiv(columns, kTile), piece = block / Tiles(), first = piece * piece_depth;
    const int64_t row = block % Tiles() / across * kTile, column = block % across * kTile;
    const auto a = MakeOperand(rows - row, !left_transposed, [&](int64_t line, int64_t at, int count) {
      return ReadStrip(
          left + (left_transposed ? (first + line) * rows + row : (row + line) * depth + first) + at, count);
    });
    const auto b = MakeOperand(columns - column, false, [&](int64_t line, int64_t at, int count) {
      return ReadStrip(right + (first + line) * columns + column + at, count);
    });
    TileProduct<T, kTf32>(a, b, Min(piece_depth, depth - first), [&](int i, int j, T value) {
      out[(piece * rows + row + i) * columns + column + j] = value;
    });
  }
};

// The weights as one matrix: [terms * depth, columns], or with `side_by_side`, [depth, terms * columns].
template <typename T>
Array<T> Flatten(const Gpu& device, Weights<T> weights, bool side_by_side) {
  const Array<T> flat = device.Allocate<T>(weights.Size());
  T* const to = flat.get();
  ForEach(
      device, weights.count * weights.Depth(), weights.Columns(), TFS_LAMBDA(int64_t i, int64_t column) {
        const int64_t m = i / weights.Depth(), p = i % weights.Depth();
        to[(side_by_side ? p * weights.count + m : i) * weights.Columns() + column] =
            weights.At(m, p, column);
      });
  return flat;
}

template <typename T>
void AddWeightGrad(const Gpu& device, Weights<T> weights, const T* responses, const T* own, int64_t pixels,
                   T* weight_grad) {
  constexpr int64_t kWantedBlocks = 1024, kLeastPixels = 256;
  DenseProduct<T> product{responses,        own, nullptr, weights.count * weights.Depth(), pixels,
                          weights.Columns()};
  product.left_transposed = true;
  product.piece_depth =
      Max(+kLeastPixels, RoundUp(CeilDiv(pixels, CeilDiv(kWantedBlocks, product.Tiles())), kTileDepth));
  const int64_t pieces = product.Pieces();
  const Array<T> parts = device.Allocate<T>(pieces, weights.Size());
  product.out = parts.get();
  product.Launch(device);
  ForEach(
      device, product.rows, product.columns, TFS_LAMBDA(int64_t i, int64_t column) {
        T sum = 0;
        for (int64_t piece = 0; piece < pieces; ++piece)
          sum += product.out[(piece * product.rows + i) * product.columns + column];
        weight_grad[weights.Index(i / weights.Depth(), i % weights.Depth(), column)] += sum;
      });
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void Analyse(const Device& device, const Bank<T>& bank, const Analysis<T>& pass) {
  const Weights<T> weights = pass.weights;
  const SlabFilter<T> filter(device, bank, pass.channels);
  const int64_t depth = bank.AllTerms() * pass.channels, columns = weights.Columns();
  if (!weights.data) {
    for (const Slab slab : filter.slabs)
      filter.Analyse(slab, pass.in, pass.out + slab.first * filter.slice_pixels * depth);
    return;
  }
  const Array<T> responses = device.template Allocate<T>(filter.slabs[0].slices, filter.slice_pixels, depth);
  const Array<T> flat = pass.out ? Flatten(device, weights, false) : nullptr;
  if (pass.weight_grad) Zero(device, pass.weight_grad, weights.Size());
  for (const Slab slab : filter.slabs) {
    const int64_t pixels = slab.slices * filter.slice_pixels,
                  offset = slab.first * filter.slice_pixels * columns;
    filter.Analyse(slab, pass.in, responses.get());
    if (pass.out)
      DenseProduct<T>{responses.get(), flat.get(), pass.out + offset, pixels, depth, columns}.Launch(device);
    if (pass.weight_grad)
      AddWeightGrad(device, weights, responses.get(), pass.own + offset, pixels, pass.weight_grad);
  }
}

template <typename Device, typename T>
void Synthesise(const Device& device, const Bank<T>& bank, const Synthesis<T>& pass) {
  const Weights<T> weights = pass.weights;
  const SlabFilter<T> filter(device, bank, pass.channels);
  const int64_t depth = weights.Depth(), columns = bank.AllTerms() * pass.channels;
  Zero(device, pass.out, bank.FinePixels() * pass.channels);
  if (!weights.data) {
    for (const Slab slab : filter.slabs)
      filter.AddSynthesis(slab, pass.in + slab.first * filter.slice_pixels * columns, pass.out);
    return;
  }
  const Array<T> fields = device.template Allocate<T>(filter.slabs[0].slices, filter.slice_pixels, columns);
  const Array<T> flat = Flatten(device, weights, true);
  for (const Slab slab : filter.slabs) {
    const T* const in = pass.in + slab.first * filter.slice_pixels * depth;
    DenseProduct<T>{in, flat.get(), fields.get(), slab.slices * filter.slice_pixels, depth, columns}.Launch(
        device);
    filter.AddSynthesis(slab, fields.get(), pass.out);
  }
}

template void Analyse(const Device&, const Bank<float>&, const Analysis<float>&);
template void Analyse(const Device&, const Bank<double>&, const Analysis<double>&);
template void Synthesise(const Device&, const Bank<float>&, const Synthesis<float>&);
template void Synthesise(const Device&, const Bank<double>&, const Synthesis<double>&);

}  // namespace tf_spline::gaussian
