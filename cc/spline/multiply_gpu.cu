// Gather, multiply, sum. A thread block gathers 128 edges of one cell, multiplies them with all the cell's
// weights, and writes each message to its edge's place. A second kernel adds up each row's places, in order.
#include "cc/spline/slots_gpu.h"
#include "cc/spline/tap_table_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int64_t kMessageValues = 1 << 26;

// Rows this long are summed in runs by several threads.
constexpr int kRunPlaces = 256;

// The weights in the type of the features.
template <typename T>
Weights<T> Narrowed(const Gpu& device, Weights<Full<T>> weights, Array<T>& storage) {
  if constexpr (std::is_same_v<T, Full<T>>) {
    return weights;
  } else {
    storage = device.Allocate<T>(weights.Size());
    Narrow(device, weights.data, weights.Size(), storage.get());
    return {storage.get(), weights.count, weights.in, weights.out, weights.transposed};
  }
}

// Some signals and columns of a tile's messages.
template <typename T>
struct Batch {
  GpuTile<Full<T>> tile;
  int64_t first_signal, first_column, columns;
  Features<T> messages;  // a row per place of the tile, which may be padded
};

template <typename T, bool kTransposed>
struct MessageProducts {
  Batch<T> batch;
  Features<const T> in;
  Weights<T> weights;

  template <typename Product>
  __device__ void Run(int block) const {
    const GpuTile<Full<T>>& tile = batch.tile;
    const int across = CeilDiv(batch.columns, kTileColumns), pieces = tile.Pieces(kTileRows);
    const int64_t column = int64_t{block % across} * kTileColumns, signal = block / across / pieces;
    const Piece piece = tile.FindPiece(block / across % pieces, kTileRows);
    if (piece.edges <= 0) return;
    const SortedEdges edges = tile.edges.From(piece.first);
    const T* const features = in.Row(batch.first_signal + signal, 0);
    const int channels = in.channels, pitch = weights.out;
    const T* const columns = weights.data + (batch.first_column + column) * (kTransposed ? pitch : 1);
    // Each tap's depth is padded, so that a thread's strip, or its four lines of weights, lie within one tap.
    const unsigned padded = RoundUp(channels, Max(kStrip<T>, 4));

    Product product(piece.edges, batch.columns - column);
    const auto weight_of = [&](int tap) { return tile.grid.WeightAt(piece.cell, tap); };
    WithTapTable(tile.grid.taps, weight_of, [&](int first_tap, int taps, const int* weight) {
      const auto left = [&](int i, unsigned p) -> ScaledSource<T> {
        const int c = p % padded;
        return {{features + c + Wide(edges.input[i], channels), channels - c},
                tile.Basis(first_tap + p / padded, piece.first)[i]};
      };
      const auto right = [&](int j, unsigned p) -> Source<T> {
        const int c = (p & ~3) % padded + (p & 3);
        const T* const matrix = columns + weight[(p & ~3) / padded] * (weights.in * weights.out);
        if (kTransposed) return {matrix + c + Wide(j, pitch), channels - c};
        return {matrix + j + Wide(c, pitch), c < channels ? kStrip<T> : 0};
      };
      product.template Add<true, kTransposed>(taps * padded, SideOf(features, channels, left),
                                              SideOf(columns, pitch, right));
    });
    product.template Emit<T>([&](int i, int j, const Strip<T>& strip) {
      strip.Write(batch.messages.Row(signal, edges.place[i] - tile.first) + column + j,
                  batch.messages.channels - column - j);
    });
  }
};

template <typename T>
void WriteMessages(const Gpu& device, const Batch<T>& batch, Features<const T> in, Weights<T> weights) {
  const int64_t blocks =
      batch.messages.signals * batch.tile.Pieces(kTileRows) * CeilDiv(batch.columns, kTileColumns);
  weights.transposed ? LaunchProducts<T>(device, blocks, MessageProducts<T, true>{batch, in, weights})
                     : LaunchProducts<T>(device, blocks, MessageProducts<T, false>{batch, in, weights});
}

// Adds a strip of the messages at the tile's places from `first` up to `end`. Their scale comes in only here,
// since a hub's would take half-width values out of range.
template <typename T>
__device__ void AddMessages(const Batch<T>& batch, int64_t signal, int first, int end, int64_t strip,
                            Strip<T>& sum) {
  const GpuTile<Full<T>>& tile = batch.tile;
#pragma unroll 4
  for (int i = first; i < end; ++i) {
    sum.Add(Strip<T>::Load(batch.messages.Row(signal, i) + strip * kStrip<T>),
            tile.scale ? tile.scale[tile.places.Given(tile.first + i)] : 1);
  }
}

template <typename T>
void SumRows(const Gpu& device, Batch<T> batch, Features<T> out) {
  const int64_t signals = batch.messages.signals, strips = CeilDiv(batch.columns, kStrip<T>);
  const int64_t runs = batch.tile.count / kRunPlaces, rows = batch.tile.last_row - batch.tile.first_row + 1;
  const Array<Strip<T>> storage = device.Allocate<Strip<T>>(signals, runs, strips);
  Strip<T>* const of_run = storage.get();
  ForEach(
      device, signals * runs, strips, TFS_LAMBDA(int64_t i, int64_t strip) {
        const int first = i % runs * kRunPlaces, place = batch.tile.first + first;
        if (batch.tile.places.Row(place) != batch.tile.places.Row(place + kRunPlaces - 1)) return;
        Strip<T> sum;
        AddMessages(batch, i / runs, first, first + kRunPlaces, strip, sum);
        of_run[i * strips + strip] = sum;
      });
  ForEach(
      device, signals * rows, strips, TFS_LAMBDA(int64_t i, int64_t strip) {
        const GpuTile<Full<T>>& tile = batch.tile;
        const int64_t signal = i / rows, row = tile.first_row + i % rows, column = strip * kStrip<T>;
        const int start = tile.places.First(row) - tile.first;
        const int end = Min(tile.places.First(row + 1) - tile.first, tile.count);
        T* const to = out.Row(batch.first_signal + signal, row) + batch.first_column + column;
        Strip<T> sum;
        if (start < 0) sum.AddFrom(to, batch.columns - column);  // the earlier tiles' part
        int next = Min<int>(RoundUp(Max(start, 0), kRunPlaces), end);
        AddMessages(batch, signal, Max(start, 0), next, strip, sum);
        for (; next + kRunPlaces <= end; next += kRunPlaces) {
          sum.Add(of_run[(signal * runs + next / kRunPlaces) * strips + strip]);
        }
        AddMessages(batch, signal, next, end, strip, sum);
        sum.Write(to, batch.columns - column);
      });
}

// Takes as many columns and signals at a time as fit the scratch memory.
template <typename T>
void Multiply(const Gpu& device, const GpuTile<Full<T>>& tile, Features<const T> in, Weights<T> weights,
              Features<T> out) {
  if (!tile.places.row && !tile.scale && tile.places.copies == 1) {  // each message is a row
    const Features<T> messages{out.Row(0, tile.first), out.signals, out.rows, out.channels};
    return WriteMessages(device, Batch<T>{tile, 0, 0, out.channels, messages}, in, weights);
  }
  const int64_t width = Min(RoundUp(out.channels, kStrip<T>),
                            Max<int64_t>(kMessageValues / tile.count / kTileColumns, 1) * kTileColumns);
  const int64_t signals = Min(in.signals, Max<int64_t>(kMessageValues / (tile.count * width), 1));
  const Array<T> scratch = device.Allocate<T>(signals, tile.count, width);
  for (int64_t signal = 0; signal < in.signals; signal += signals) {
    for (int64_t column = 0; column < out.channels; column += width) {
      const Features<T> messages{scratch.get(), Min(signals, in.signals - signal), tile.count, width};
      const Batch<T> batch{tile, signal, column, Min(width, out.channels - column), messages};
      WriteMessages(device, batch, in, weights);
      SumRows(device, batch, out);
    }
  }
}

// A block multiplies a piece with the weight of one tap, and takes the dot products with the edges' rows.
template <typename T>
struct TapDots {
  GpuTile<Full<T>> tile;
  Features<const T> in, own;
  Weights<T> weights;
  Full<T>* basis_grad;

  template <typename Product>
  __device__ void Run(int block) const {
    const int taps = tile.grid.taps, tap = block % taps;
    const Piece piece = tile.FindPiece(block / taps, kTileRows);
    if (piece.edges <= 0) return;
    const SortedEdges edges = tile.edges.From(piece.first);
    const T* const matrix = weights.data + tile.grid.WeightAt(piece.cell, tap) * weights.in * weights.out;
    for (int64_t signal = 0; signal < in.signals; ++signal) {
      for (int64_t column = 0; column < own.channels; column += kTileColumns) {
        Product product(piece.edges, own.channels - column);
        const auto left = [&](int i, int c) { return Source<T>{in.Row(signal, edges.input[i]) + c}; };
        const auto right = [&](int j, int c) { return Source<T>{matrix + c * weights.out + column + j}; };
        product.template Add<true, false>(in.channels, SideOf(in.data, in.channels, left),
                                          SideOf(matrix, weights.out, right));
        product.EmitDots([&](int i) { return own.Row(signal, edges.row[i]) + column; },
                         [&](int i, Full<T> dot) {
                           Full<T>& sum = basis_grad[tile.places.Id(edges.place[i]) * taps + tap];
                           sum = signal == 0 && column == 0 ? dot : sum + dot;
                         });
      }
    }
  }
};

// The products count their depth in 32 bits.
template <typename T>
void CheckDepths(const Slots<Gpu, T>& slots, Weights<T> weights, int64_t signals) {
  const int64_t channels = Max(weights.in, weights.out), taps = slots.tiles[0].grid.taps;
  Require(Max(taps * RoundUp(channels, 8), signals) <= kMostDepth, "sizes overflow: on a GPU, both signals (",
          signals, ") and taps times channels (", taps, " x ", channels, ") may be at most ", kMostDepth);
}

}  // namespace TFS_TARGET

template <typename T>
void Multiplier<Gpu, T>::Run(const Gpu& device, const Slots<Gpu, Full<T>>& slots, const Pass<T>& pass) {
  CheckDepths(slots, pass.weights, pass.in.signals);
  Array<T> storage;
  const Weights<T> weights = pass.out.data ? Narrowed(device, pass.weights, storage) : Weights<T>{};
  for (const auto& tile : slots.tiles) {
    if (pass.weight_grad) AddWeightGrad(device, tile, pass);
    if (pass.out.data) Multiply(device, tile, pass.in, weights, pass.out);
  }
}

template <typename T>
void Multiplier<Gpu, T>::BasisGradient(const Gpu& device, const Slots<Gpu, Full<T>>& slots,
                                       Features<const T> in, Weights<Full<T>> weights, Features<const T> own,
                                       Full<T>* basis_grad) {
  CheckDepths(slots, weights, in.signals);
  Array<T> storage;
  const Weights<T> narrow = Narrowed(device, weights, storage);
  for (const auto& tile : slots.tiles) {
    LaunchProducts<T>(device, tile.Pieces(kTileRows) * tile.grid.taps,
                      TapDots<T>{tile, in, own, narrow, basis_grad});
  }
}

#define TFS_INSTANTIATE(T) template struct Multiplier<Gpu, T>;
TFS_FOR_FEATURE_TYPES(TFS_INSTANTIATE)

}  // namespace tf_spline::spline
