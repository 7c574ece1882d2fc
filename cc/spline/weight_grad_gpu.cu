// The weight gradient. Each piece of a cell yields a *part*: one matrix per tap, the product of its edges'
// two ends. A second kernel adds up each weight's matrices, in order. Nothing is atomic, so the bits repeat.
//
// Even one part per cell is several times as large as the weights. Where that is much, each cell's first
// piece has no part: one block sums those of all the cells that meet a weight, straight into the gradient.
#include "cc/spline/slots_gpu.h"
#include "cc/spline/tap_table_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int64_t kMostFirstPartValues = 1 << 24, kLeastPieceDepth = 512;

template <typename T>
struct Parts {
  GpuTile<T> tile;
  int size;    // of a piece
  int direct;  // how many of a cell's pieces have no part: 0 or 1
  int64_t matrix_size;
  T *data, *weight_grad;

  // Pieces that do not lead their cell start at least `size` edges apart.
  int64_t Count() const {
    return !direct ? tile.Pieces(size) : tile.count > size ? CeilDiv(tile.count, size) : 0;
  }
  __device__ T* Matrix(Piece piece, int tap) const {
    const int64_t number = (piece.first - tile.first) / size + (direct ? 0 : piece.cell);
    return data + (number * tile.grid.taps + tap) * matrix_size;
  }
};

// The matrices' rows belong to the channels of `left`, and their columns to those of `right`. kOneSignal
// spares the usual case a division for each strip.
template <typename T, bool kOneSignal>
struct WeightProducts {
  Parts<Full<T>> parts;
  Features<const T> left, right;
  bool left_is_input;
  int64_t direct_blocks;  // they come first

  // A product's rows are taps * Padded() channels, so that no strip spans two taps.
  TFS_INLINE int Padded() const { return RoundUp(left.channels, kStrip<T>); }
  TFS_INLINE int64_t Blocks(int taps) const { return TilesOf(taps * Padded(), right.channels); }

  template <typename Product>
  __device__ void Run(int64_t block) const {
    const GpuTile<Full<T>>& tile = parts.tile;
    const bool direct = block < direct_blocks;
    const int taps = direct ? 1 : tile.grid.taps, across = CeilDiv(right.channels, kTileColumns);
    if (!direct) block -= direct_blocks;
    const int number = block / Blocks(taps);  // of a weight, or of a piece
    const int row = block % Blocks(taps) / across * kTileRows, column = block % across * kTileColumns;
    Piece piece{};
    if (!direct) {
      piece = tile.FindPiece(number, parts.size);
      if (piece.edges <= 0 || (parts.direct && piece.first == tile.cell_begin[piece.cell])) return;
    }

    Product product(taps * Padded() - row, right.channels - column);
    for (int tap = 0; tap < (direct ? tile.grid.taps : 1); ++tap) {
      if (direct) {
        const int cell = tile.grid.CellWith(number, tap);
        if (cell < 0) continue;
        piece = tile.PieceOf(cell, 0, parts.size);
      }
      AddPiece(product, piece, tap * Padded() + row, column);
    }
    Full<T>* const matrices =
        direct ? parts.weight_grad + number * parts.matrix_size : parts.Matrix(piece, 0);
    product.template Emit<Full<T>>([&](int i, int j, Strip<Full<T>> strip) {
      const int tap = (row + i) / Padded(), c = (row + i) % Padded(), count = right.channels - column - j;
      if (c >= left.channels) return;
      Full<T>* const to = matrices + (tap * left.channels + c) * right.channels + column + j;
      if (direct && tile.first > 0) strip.AddFrom(to, count);
      strip.Write(to, count);
    });
  }

  // The depth runs over the edges, and within each over the signals.
  template <typename Product>
  __device__ void AddPiece(Product& product, Piece piece, unsigned row, int column) const {
    const GpuTile<Full<T>>& tile = parts.tile;
    const SortedEdges edges = tile.edges.From(piece.first);
    const int signals = kOneSignal ? 1 : left.signals;
    const auto row_at = [&](const Features<const T>& features, bool is_input, int p) {
      const int32_t* const ids = is_input ? edges.input : edges.row;
      return features.Row(p % signals, 0) + Wide(ids[p / signals], features.channels);
    };
    const auto of_left = [&](int i, int p) -> ScaledSource<T> {
      const int tap = (row + i) / Padded(), c = (row + i) % Padded();
      return {{row_at(left, left_is_input, p) + c, int(left.channels) - c},
              tile.Basis(tap, piece.first)[p / signals]};
    };
    const auto of_right = [&](int j, int p) -> ScaledSource<T> {
      return {{row_at(right, !left_is_input, p) + column + j},
              tile.scale ? tile.Basis(tile.grid.taps, piece.first)[p / signals] : 1};
    };
    product.template Add<false, false>(piece.edges * signals, SideOf(left.data, left.channels, of_left),
                                       SideOf(right.data, right.channels, of_right));
  }
};

// A thread sums one strip of a weight's gradient.
template <typename T>
__global__ void SumPartsKernel(const __grid_constant__ Parts<T> parts, int blocks_per_weight) {
  const GpuTile<T>& tile = parts.tile;
  const int weight = blockIdx.x / blocks_per_weight;
  const int64_t at = (int64_t{blockIdx.x % blocks_per_weight} * kProductThreads + threadIdx.x) * kStrip<T>;
  const int64_t count = parts.matrix_size - at, part_size = tile.grid.taps * parts.matrix_size;
  Strip<T> sum;
  bool changed = !parts.direct;
  const auto cell_of = [&](int tap) { return tile.grid.CellWith(weight, tap); };
  WithTapTable(tile.grid.taps, cell_of, [&](int first_tap, int taps, const int* cell) {
    for (int i = 0; i < taps; ++i) {
      if (cell[i] < 0) continue;
      const T* from = parts.Matrix(tile.PieceOf(cell[i], parts.direct, parts.size), first_tap + i) + at;
      const int edges = tile.cell_begin[cell[i] + 1] - tile.cell_begin[cell[i]];
      for (int done = parts.direct * parts.size; done < edges; done += parts.size) {
        sum.AddFrom(from, count);
        from += part_size, changed = true;
      }
    }
  });
  if (!changed) return;
  T* const to = parts.weight_grad + weight * parts.matrix_size + at;
  if (parts.direct || tile.first > 0) sum.AddFrom(to, count);
  sum.Write(to, count);
}

template <bool kOneSignal, typename T>
void SumPieces(const Gpu& device, const GpuTile<Full<T>>& tile, const Pass<T>& pass) {
  const Features<const T> own{pass.own, pass.out.signals, pass.out.rows, pass.out.channels};
  const bool left_is_input = !pass.weights.transposed;
  WeightProducts<T, kOneSignal> work{
      {tile}, left_is_input ? pass.in : own, left_is_input ? own : pass.in, left_is_input};
  const int64_t taps = tile.grid.taps, weights = pass.weights.count, signals = own.signals;
  const int64_t even_share = CeilDiv(tile.count, CeilDiv(kWantedBlocks, work.Blocks(taps)));

  Parts<Full<T>>& parts = work.parts;
  parts.size = Min(Max(even_share, CeilDiv(kLeastPieceDepth, signals)), kMostDepth / signals);
  parts.matrix_size = pass.weights.in * pass.weights.out;
  parts.direct = tile.cells * taps > kMostFirstPartValues / parts.matrix_size;
  const Array<Full<T>> storage = device.Allocate<Full<T>>(parts.Count(), taps, parts.matrix_size);
  parts.data = storage.get(), parts.weight_grad = pass.weight_grad;
  work.direct_blocks = parts.direct * weights * work.Blocks(1);

  const bool has_parts = parts.Count() > 0;
  LaunchProducts<T>(device, work.direct_blocks + has_parts * tile.Pieces(parts.size) * work.Blocks(taps),
                    work);
  const int blocks_per_weight = CeilDiv(parts.matrix_size, kProductThreads * kStrip<Full<T>>);
  Launch(device, has_parts * weights * blocks_per_weight, kProductThreads, SumPartsKernel<Full<T>>, parts,
         blocks_per_weight);
}

}  // namespace TFS_TARGET

template <typename T>
void AddWeightGrad(const Gpu& device, const GpuTile<Full<T>>& tile, const Pass<T>& pass) {
  pass.in.signals == 1 ? SumPieces<true>(device, tile, pass) : SumPieces<false>(device, tile, pass);
}

#define TFS_INSTANTIATE(T) template void AddWeightGrad(const Gpu&, const GpuTile<Full<T>>&, const Pass<T>&);
TFS_FOR_FEATURE_TYPES(TFS_INSTANTIATE)

}  // namespace tf_spline::spline
