// The GEMMs of the Gaussian passes on the GPU. The weight gradient is a split-K GEMM: fixed *pieces* of the
// pixels give partial sums, which are added in a fixed order.
#pragma once

#include "cc/gaussian/gains_gpu.h"
#include "cc/runtime/gemm_gpu.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

template <typename T, typename Out = T, bool kTransposed = false>
using Gemm = tf_spline::Gemm<T, Out, kTransposed, T, DeviceScalar<T>>;

// The weights as one matrix: [terms * depth, columns], or with `concatenate_columns`, [depth, terms *
// columns].
template <typename T>
Array<T> Flatten(const Gpu& device, Weights<Full<T>> weights, DeviceScalar<T> gain,
                 bool concatenate_columns) {
  const Array<T> flat = device.Allocate<T>(weights.Size());
  T* const to = flat.get();
  ForEach(
      device, weights.count * weights.Depth(), weights.Columns(), TFS_LAMBDA(int64_t i, int64_t column) {
        const int64_t m = i / weights.Depth(), p = i % weights.Depth();
        to[(concatenate_columns ? p * weights.count + m : i) * weights.Columns() + column] =
            gain.Get() * weights.At(m, p, column);
      });
  return flat;
}

constexpr int kPieceWeights = kWarpSize, kPieceWarps = 16;

// Adds all pieces of `parts`, [pieces, terms * depth, columns], to the weight gradient, in double precision.
// A block takes one weight per lane, and its warps stride over the pieces.
template <typename T>
__global__ void AddPiecesKernel(const T* parts, int64_t pieces, Weights<T> weights, T* weight_grad) {
  __shared__ double sums[kPieceWarps][kPieceWeights];
  const int lane = threadIdx.x % kPieceWeights, warp = threadIdx.x / kPieceWeights;
  const int64_t size = weights.count * weights.in * weights.out;
  const int64_t i = int64_t{blockIdx.x} * kPieceWeights + lane;
  double sum = 0;
  for (int64_t piece = warp; i < size && piece < pieces; piece += kPieceWarps) sum += parts[piece * size + i];
  sums[warp][lane] = sum;
  __syncthreads();
  if (warp > 0 || i >= size) return;
  for (int other = 1; other < kPieceWarps; ++other) sum += sums[other][lane];
  const int64_t row = i / weights.Columns(), column = i % weights.Columns();
  weight_grad[weights.Index(row / weights.Depth(), row % weights.Depth(), column)] += sum;
}

// The pixels that one block sums. More than kMaxPixels would lose accuracy in float, and are only allowed
// where the partial sums would otherwise take more memory than the responses.
template <typename T>
int64_t PixelsPerPiece(int64_t pixels, int64_t rows, int64_t columns) {
  constexpr int64_t kMinPixels = 512, kMaxPixels = kAccurateAdditions;
  const int64_t even_share = CeilDiv(pixels, CeilDiv(kTargetBlocks, TileCount(rows, columns)));
  return RoundUp(std::clamp(even_share, +kMinPixels, Max(+kMaxPixels, columns)), kStepDepth<T>);
}

// `responses` is [pixels, terms * depth], or its transpose with kPlanar.
template <bool kPlanar, typename T>
void AddWeightGrad(const Gpu& device, Weights<Full<T>> weights, const T* responses, const T* out_grad,
                   int64_t pixels, DeviceScalar<T> factor, Full<T>* weight_grad) {
  const int64_t rows = weights.count * weights.Depth(), columns = weights.Columns();
  const int64_t per_piece = PixelsPerPiece<T>(pixels, rows, columns), pieces = CeilDiv(pixels, per_piece);
  const Array<Full<T>> parts = device.Allocate<Full<T>>(pieces, weights.Size());
  Gemm<T, Full<T>, !kPlanar>{responses, out_grad, parts.get(), rows, pixels, columns, factor, per_piece}
      .Launch(device);
  Launch(device, CeilDiv(weights.Size(), kPieceWeights), kPieceWarps * kPieceWeights,
         AddPiecesKernel<Full<T>>, parts.get(), pieces, weights, weight_grad);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
