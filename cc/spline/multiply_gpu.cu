// The engine on the GPU: gather, GEMM, segment sum. A thread block gathers 128 edges of one cell, multiplies
// them with all the cell's weights, and writes each edge's message to scratch memory. Then each row's
// messages are added up, in order.
#include "cc/spline/messages_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int64_t kMessageValues = 1 << 26;  // in scratch memory at a time

// The weights as GEMM operands of type T.
template <typename T>
Weights<T> DowncastWeights(const Gpu& device, Weights<Full<T>> weights, Array<T>& storage) {
  if constexpr (std::is_same_v<T, Full<T>>) {
    return weights;
  } else {
    storage = device.Allocate<T>(weights.Size());
    Downcast(device, weights.data, weights.Size(), storage.get());
    return {storage.get(), weights.count, weights.in, weights.out, weights.transposed};
  }
}

// Takes as many columns and signals at a time as fit the scratch memory.
template <typename T>
void Multiply(const Gpu& device, const GpuTile<Full<T>>& tile, Features<const T> in,
              Weights<Multiplicand<T>> weights, Carry<Full<T>> carry, Features<T> out) {
  if (!tile.row_order.row && !tile.scale && tile.row_order.copies == 1) {  // each message is a row
    const Features<T> messages{out.Row(0, tile.first), out.signals, out.rows, out.channels};
    return WriteMessages(device, Batch<T>{tile, 0, 0, out.channels, messages}, in, weights);
  }
  const int64_t width = Min(RoundUp(out.channels, kPacket<Multiplicand<T>>),
                            Max<int64_t>(kMessageValues / tile.count / kTileColumns, 1) * kTileColumns);
  const int64_t signals = Min(in.signals, Max<int64_t>(kMessageValues / (tile.count * width), 1));
  const auto scratch = device.Allocate<Multiplicand<T>>(signals, tile.count, width);
  for (int64_t signal = 0; signal < in.signals; signal += signals) {
    for (int64_t column = 0; column < out.channels; column += width) {
      const Features<Multiplicand<T>> messages{scratch.get(), Min(signals, in.signals - signal), tile.count,
                                               width};
      const Batch<Multiplicand<T>> batch{tile, signal, column, Min(width, out.channels - column), messages};
      WriteMessages(device, batch, in, weights);
      SumMessages(device, batch, carry, out);
    }
  }
}

// A block multiplies a piece with the weight of one tap, and takes the dot products with the edges' rows of
// `out_grad`.
template <typename T>
struct TapDots {
  GpuTile<Full<T>> tile;
  Features<const T> in, out_grad;
  Weights<Multiplicand<T>> weights;
  Full<T>* basis_grad;

  template <typename Product>
  __device__ void Run(int block) const {
    const int taps = tile.grid.taps, tap = block % taps;
    const Piece piece = tile.FindPiece(block / taps, kTileRows);
    if (piece.edges <= 0) return;
    const SortedEdges edges = tile.edges.From(piece.first);
    const Multiplicand<T>* const matrix =
        weights.data + tile.grid.WeightAt(piece.cell, tap) * weights.in * weights.out;
    __shared__ double sums[kTileRows];  // over the signals and columns
    static_assert(kTileRows == kGemmThreads);
    sums[threadIdx.x] = 0;
    for (int64_t signal = 0; signal < in.signals; ++signal) {
      for (int64_t column = 0; column < out_grad.channels; column += kTileColumns) {
        Product product(piece.edges, out_grad.channels - column);
        const auto left = [&](int i, int c) { return PacketRef<T>{in.Row(signal, edges.input[i]) + c}; };
        const auto right = [&](int j, int c) {
          return PacketRef<Multiplicand<T>>{matrix + c * weights.out + column + j};
        };
        product.template Add<true, false>(in.channels, ViewOf(in.data, in.channels, left),
                                          ViewOf(matrix, weights.out, right));
        product.EmitDots([&](int i) { return out_grad.Row(signal, edges.row[i]) + column; },
                         [&](int i, Full<T> dot) { sums[i] += dot; });
      }
    }
    __syncthreads();
    const int i = threadIdx.x;
    if (i < piece.edges) basis_grad[tile.IdOf(edges.number[i]) * taps + tap] = sums[i];
  }
};

// The GEMMs count their depth in 32 bits.
template <typename T>
void CheckDepths(const Slots<Gpu, T>& slots, Weights<T> weights, int64_t signals) {
  const int64_t channels = Max(weights.in, weights.out), taps = slots.tiles[0].grid.taps;
  Require(Max(taps * RoundUp(channels, kPacket<Half>), signals) <= kMaxDepth,
          "sizes overflow: on a GPU, both signals (", signals, ") and taps times channels (", taps, " x ",
          channels, ") may be at most ", kMaxDepth);
}

}  // namespace TFS_TARGET

template <typename T>
void Multiplier<Gpu, T>::Run(const Gpu& device, const Slots<Gpu, Full<T>>& slots, const Pass<T>& pass) {
  CheckDepths(slots, pass.weights, pass.in.signals);
  for (const auto& tile : slots.tiles) {
    if (pass.weight_grad) AddWeightGrad(device, tile, pass);
  }
  if (!pass.out.data) return;
  Array<Multiplicand<T>> storage;
  const Weights<Multiplicand<T>> weights = DowncastWeights(device, pass.weights, storage);
  const int64_t tiles = slots.tiles.size(), row_size = pass.out.signals * pass.out.channels;
  const auto carries = device.Allocate<Full<T>>(Min<int64_t>(tiles - 1, 2), row_size);  // double-buffered
  for (int64_t t = 0; t < tiles; ++t) {
    const Carry<Full<T>> carry{t > 0 ? &carries[(t - 1) % 2 * row_size] : nullptr,
                               t + 1 < tiles ? &carries[t % 2 * row_size] : nullptr};
    Multiply(device, slots.tiles[t], pass.in, weights, carry, pass.out);
  }
}

template <typename T>
void Multiplier<Gpu, T>::BasisGradient(const Gpu& device, const Slots<Gpu, Full<T>>& slots,
                                       Features<const T> in, Weights<Full<T>> weights,
                                       Features<const T> out_grad, Full<T>* basis_grad) {
  CheckDepths(slots, weights, in.signals);
  Array<Multiplicand<T>> storage;
  const Weights<Multiplicand<T>> operands = DowncastWeights(device, weights, storage);
  for (const auto& tile : slots.tiles) {
    LaunchGemmTiles<Multiplicand<T>, T>(device, tile.Pieces(kTileRows) * tile.grid.taps,
                                        TapDots<T>{tile, in, out_grad, operands, basis_grad});
  }
}

#define TFS_INSTANTIATE(T) template struct Multiplier<Gpu, T>;
TFS_FOR_FEATURE_TYPES(TFS_INSTANTIATE)

}  // namespace tf_spline::spline
