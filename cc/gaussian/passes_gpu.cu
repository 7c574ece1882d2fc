// The terms of one slab at a time are written to scratch memory of bounded size, and go through tiled
// products from there. The weight gradient is summed over fixed pieces of the pixels, which are then added in
// order.
#include "cc/gaussian/passes.h"
#include "cc/gaussian/slabs_gpu.h"
#include "cc/runtime/product_gpu.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

// out[piece] = left @ right over each piece of the depth. `right` is [depth, columns], and `left` is
// [rows, depth], or [depth, rows] with kTransposed.
template <typename T, typename Out = T, bool kTransposed = false>
struct DenseProduct {
  const T *left, *right;
  Out* out;
  int64_t rows, depth, columns;
  int64_t piece_depth = depth;

  int64_t Pieces() const { return CeilDiv(depth, piece_depth); }

  void Launch(const Gpu& device) const {
    Require(piece_depth <= kMostDepth, "sizes overflow: a product on a GPU may sum at most ", kMostDepth,
            " values, got ", piece_depth);
    LaunchProducts<T>(device, Pieces() * TilesOf(rows, columns), *this);
  }

  template <typename Product>
  __device__ void Run(int64_t block) const {
    const int64_t across = CeilDiv(columns, kTileColumns), tiles = TilesOf(rows, columns);
    const int64_t piece = block / tiles, first = piece * piece_depth;
    const int64_t row = block % tiles / across * kTileRows, column = block % across * kTileColumns;
    const T* const a = left + (kTransposed ? first * rows + row : row * depth + first);
    const T* const b = right + first * columns + column;
    Product product(rows - row, columns - column);
    product.template Add<!kTransposed, false>(
        Min(piece_depth, depth - first),
        SideOf(a, kTransposed ? rows : depth,
               [&](int i, int p) { return Source<T>{a + (kTransposed ? p * rows + i : i * depth + p)}; }),
        SideOf(b, columns, [&](int j, int p) { return Source<T>{b + p * columns + j}; }));
    product.template Emit<Out>([&](int i, int j, const Strip<Out>& strip) {
      strip.Write(out + (piece * rows + row + i) * columns + column + j, columns - column - j);
    });
  }
};

// The weights as one matrix: [terms * depth, columns], or with `side_by_side`, [depth, terms * columns].
template <typename T>
Array<T> Flatten(const Gpu& device, Weights<Full<T>> weights, bool side_by_side) {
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

constexpr int kPieceWeights = 32, kPieceWarps = 16;

// Adds all pieces of `parts`, [pieces, terms * depth, columns], to the weight gradient, in double precision.
// A block takes one weight per lane, and its warps take the pieces in turn.
template <typename T>
__global__ void AddPiecesKernel(const T* parts, int64_t pieces, Weights<T> weights, T* weight_grad) {
  __shared__ double sums[kPieceWarps][kPieceWeights];
  const int lane = threadIdx.x % kPieceWeights, warp = threadIdx.x / kPieceWeights;
  const int64_t size = weights.count * weights.in * weights.out,
                i = int64_t{blockIdx.x} * kPieceWeights + lane;
  double sum = 0;
  for (int64_t piece = warp; i < size && piece < pieces; piece += kPieceWarps) sum += parts[piece * size + i];
  sums[warp][lane] = sum;
  __syncthreads();
  if (warp > 0 || i >= size) return;
  for (int other = 1; other < kPieceWarps; ++other) sum += sums[other][lane];
  const int64_t row = i / weights.Columns(), column = i % weights.Columns();
  weight_grad[weights.Index(row / weights.Depth(), row % weights.Depth(), column)] += sum;
}

// The pixels that one block sums. More than 1024 would lose accuracy in float, and are only allowed where
// the partial sums would otherwise take more memory than the responses.
template <typename T>
int64_t PixelsPerPiece(int64_t pixels, int64_t rows, int64_t columns) {
  constexpr int64_t kMinPixels = 512, kMaxPixels = 1024;
  const int64_t even_share = CeilDiv(pixels, CeilDiv(kWantedBlocks, TilesOf(rows, columns)));
  return RoundUp(std::clamp(even_share, +kMinPixels, Max(+kMaxPixels, columns)), kStepDepth<T>);
}

template <typename T>
void AddWeightGrad(const Gpu& device, Weights<Full<T>> weights, const T* responses, const T* own,
                   int64_t pixels, Full<T>* weight_grad) {
  const int64_t rows = weights.count * weights.Depth(), columns = weights.Columns();
  DenseProduct<T, Full<T>, true> product{responses, own, nullptr, rows, pixels, columns};
  product.piece_depth = PixelsPerPiece<T>(pixels, rows, columns);
  const Array<Full<T>> parts = device.Allocate<Full<T>>(product.Pieces(), weights.Size());
  product.out = parts.get();
  product.Launch(device);
  Launch(device, CeilDiv(weights.Size(), kPieceWeights), kPieceWarps * kPieceWeights,
         AddPiecesKernel<Full<T>>, parts.get(), product.Pieces(), weights, weight_grad);
}

template <typename T>
void AddSyntheses(const Gpu& device, const Bank<T>& bank, const Synthesis<T>& pass, Full<T>* sums) {
  const Weights<Full<T>> weights = pass.weights;
  const SlabFilter<T> filter(device, bank, pass.channels);
  const int64_t depth = weights.Depth(), columns = bank.AllTerms() * pass.channels;
  if (!weights.data) {
    for (const Slab slab : filter.slabs)
      filter.AddSynthesis(slab, pass.in + slab.first * filter.slice_pixels * columns, sums);
    return;
  }
  const Array<T> fields = device.Allocate<T>(filter.slabs[0].slices, filter.slice_pixels, columns);
  const Array<T> flat = Flatten<T>(device, weights, true);
  for (const Slab slab : filter.slabs) {
    const T* const in = pass.in + slab.first * filter.slice_pixels * depth;
    const int64_t pixels = slab.slices * filter.slice_pixels;
    DenseProduct<T>{in, flat.get(), fields.get(), pixels, depth, columns}.Launch(device);
    filter.AddSynthesis(slab, fields.get(), sums);
  }
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void Analyse(const Device& device, const Bank<T>& bank, const Analysis<T>& pass) {
  const Weights<Full<T>> weights = pass.weights;
  const SlabFilter<T> filter(device, bank, pass.channels);
  const int64_t depth = bank.AllTerms() * pass.channels, columns = weights.Columns();
  if (!weights.data) {
    for (const Slab slab : filter.slabs)
      filter.Analyse(slab, pass.in, pass.out + slab.first * filter.slice_pixels * depth);
    return;
  }
  const Array<T> responses = device.template Allocate<T>(filter.slabs[0].slices, filter.slice_pixels, depth);
  const Array<T> flat = pass.out ? Flatten<T>(device, weights, false) : nullptr;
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
  // Each scale and slab adds to the image, so a half-width one is rounded only at the end.
  constexpr bool kHalfWidth = !std::is_same_v<T, Full<T>>;
  const int64_t size = bank.FinePixels() * pass.channels;
  const Array<Full<T>> wide = kHalfWidth ? device.template Allocate<Full<T>>(size) : nullptr;
  Full<T>* const sums = kHalfWidth ? wide.get() : reinterpret_cast<Full<T>*>(pass.out);
  Zero(device, sums, size);
  AddSyntheses(device, bank, pass, sums);
  if constexpr (kHalfWidth) Narrow(device, sums, size, pass.out);
}

#define TFS_INSTANTIATE(T)                                                  \
  template void Analyse(const Device&, const Bank<T>&, const Analysis<T>&); \
  template void Synthesise(const Device&, const Bank<T>&, const Synthesis<T>&);
TFS_FOR_FEATURE_TYPES(TFS_INSTANTIATE)

}  // namespace tf_spline::gaussian
