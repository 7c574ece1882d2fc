// The two steps of multiply_gpu.cu: the GEMMs that write a tile's messages, and the segment sums that add
// them up by row.
#pragma once

#include "cc/runtime/segmented_sum_gpu.h"
#include "cc/spline/slots_gpu.h"
#include "cc/spline/tap_table_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

// Some signals and columns of a tile's messages.
template <typename Message>
struct Batch {
  GpuTile<Full<Message>> tile;
  int64_t first_signal, first_column, columns;
  Features<Message> messages;  // a row per edge of the tile, which may be padded
};

// The depth of a message's GEMM runs over the taps, and within each over the channels. The channels are
// padded, so that neither a packet nor the kLines lines of weights that one thread fetches span two taps.
template <typename T>
struct TapDepth {
  static constexpr unsigned kLines = 4;

  unsigned padded;

  __device__ explicit TapDepth(int channels) : padded(RoundUp(channels, Max<int>(kPacket<T>, +kLines))) {}

  // These are p / padded and p % padded. Dividing FirstLine(p) lets a thread's lines share one division.
  __device__ int Tap(unsigned p) const { return FirstLine(p) / padded; }
  __device__ int Channel(unsigned p) const { return FirstLine(p) % padded + p % kLines; }
  __device__ static unsigned FirstLine(unsigned p) { return p / kLines * kLines; }
};

// A block multiplies a piece of kTileRows edges with kTileColumns columns of all its cell's weights.
template <typename T, typename Message, bool kTransposed>
struct MessageGemm {
  Batch<Message> batch;
  Features<const T> in;
  Weights<Multiplicand<T>> weights;

  template <typename Product>
  __device__ void Run(int block) const {
    const GpuTile<Full<T>>& tile = batch.tile;
    const int column_tiles = CeilDiv(batch.columns, kTileColumns), pieces = tile.Pieces(kTileRows);
    // Blocks are ordered [signals, pieces, column tiles].
    const int64_t column = int64_t{block % column_tiles} * kTileColumns;
    const int64_t signal = block / column_tiles / pieces;
    const Piece piece = tile.FindPiece(block / column_tiles % pieces, kTileRows);
    if (piece.edges <= 0) return;

    Product product(piece.edges, batch.columns - column);
    const auto weight_of = [&](int tap) { return tile.grid.WeightAt(piece.cell, tap); };
    WithTapTable(tile.grid.taps, weight_of, [&](int first_tap, int taps, const int* weight) {
      AddTaps(product, piece, batch.first_signal + signal, batch.first_column + column, first_tap, taps,
              weight);
    });
    const int32_t* const number = tile.edges.From(piece.first).number;
    product.template Emit<Message>([&](int i, int j, const Packet<Message>& packet) {
      packet.Write(batch.messages.Row(signal, number[i] - tile.first) + column + j,
                   batch.messages.channels - column - j);
    });
  }

  // `weight` holds the weight index of each of these taps.
  template <typename Product>
  __device__ void AddTaps(Product& product, Piece piece, int64_t signal, int64_t column, int first_tap,
                          int taps, const int* weight) const {
    const int32_t* const input = batch.tile.edges.From(piece.first).input;
    const T* const features = in.Row(signal, 0);
    const int channels = in.channels, pitch = weights.out;
    const Multiplicand<T>* const columns = weights.data + column * (kTransposed ? pitch : 1);
    const TapDepth<Multiplicand<T>> depth(channels);
    const auto left = [&](int i, unsigned p) -> ScaledPacketRef<T> {
      const int c = depth.Channel(p);
      return {{features + c + MulWide(input[i], channels), channels - c},
              batch.tile.Basis(first_tap + depth.Tap(p), piece.first)[i]};
    };
    const auto right = [&](int j, unsigned p) -> PacketRef<Multiplicand<T>> {
      const int c = depth.Channel(p);
      const Multiplicand<T>* const matrix = columns + weight[depth.Tap(p)] * (weights.in * weights.out);
      if (kTransposed) return {matrix + c + MulWide(j, pitch), channels - c};
      return {matrix + j + MulWide(c, pitch), c < channels ? kPacket<Multiplicand<T>> : 0};
    };
    product.template Add<true, kTransposed>(taps * depth.padded, ViewOf(features, channels, left),
                                            ViewOf(columns, pitch, right));
  }
};

template <typename T, typename Message>
void WriteMessages(const Gpu& device, const Batch<Message>& batch, Features<const T> in,
                   Weights<Multiplicand<T>> weights) {
  const int64_t blocks =
      batch.messages.signals * batch.tile.Pieces(kTileRows) * CeilDiv(batch.columns, kTileColumns);
  const auto launch = [&](const auto& gemm) { LaunchGemmTiles<Multiplicand<T>, T>(device, blocks, gemm); };
  if (weights.transposed) return launch(MessageGemm<T, Message, true>{batch, in, weights});
  launch(MessageGemm<T, Message, false>{batch, in, weights});
}

// A tile's rows as segments of its positions.
struct TileRows {
  RowOrder row_order;
  int64_t first_row, first_position;
  int64_t count, rows;  // of segments, and of positions

  __device__ int64_t Begin(int64_t segment) const {
    return Min(Max<int64_t>(row_order.First(first_row + segment) - first_position, 0), rows);
  }
};

// The partial sum of the row that two tiles share, as [signals, channels]. It stays in full precision.
template <typename T>
struct Carry {
  const T* from_earlier;  // null for the first tile
  T* to_later;            // null for the last
};

// Terms for SegmentedSum. The edges' scale is applied only here, in full precision.
template <typename T>
struct MessageTerms {
  using Sum = Packet<Multiplicand<T>>;

  Batch<Multiplicand<T>> batch;
  Carry<Full<T>> carry;
  Features<T> out;

  __device__ void AddTo(Sum& sum, Slice slice, int item) const {
    const GpuTile<Full<T>>& tile = batch.tile;
    const int position = tile.first + item;
    sum.Add(Sum::Load(batch.messages.Row(slice.signal, tile.NumberAt(position) - tile.first) +
                      slice.index * Sum::kSize),
            tile.scale ? tile.scale[tile.row_order.InputEdge(position)] : 1);
  }

  __device__ void Write(Sum sum, Slice slice, int64_t segment) const {
    const int64_t signal = batch.first_signal + slice.signal, row = batch.tile.first_row + segment;
    const int64_t column = batch.first_column + slice.index * Sum::kSize;
    const int count = Min<int64_t>(out.channels - column, +Sum::kSize);
    const int64_t carried = signal * out.channels + column;
    TFS_UNROLL for (int i = 0; i < Sum::kSize; ++i) {
      if (carry.from_earlier && segment == 0 && i < count) sum.value[i] += carry.from_earlier[carried + i];
      if (carry.to_later && row == batch.tile.last_row && i < count)
        carry.to_later[carried + i] = sum.value[i];
    }
    sum.template As<T>().Write(out.Row(signal, row) + column, count);
  }
};

template <typename T>
void SumMessages(const Gpu& device, const Batch<Multiplicand<T>>& batch, Carry<Full<T>> carry,
                 Features<T> out) {
  const GpuTile<Full<T>>& tile = batch.tile;
  const TileRows rows{tile.row_order, tile.first_row, tile.first, tile.last_row - tile.first_row + 1,
                      tile.count};
  SegmentedSum(device, rows, batch.messages.signals, CeilDiv(batch.columns, kPacket<Multiplicand<T>>),
               MessageTerms<T>{batch, carry, out});
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
