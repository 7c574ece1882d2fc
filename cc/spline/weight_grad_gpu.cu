// The weight gradient: for each tap of each edge, the outer product of the edge's two ends, summed by weight.
//
// The edges of a cell are cut into pieces. A block multiplies one piece, for all taps at once, into a *part*:
// one matrix per tap. A second kernel adds up each weight's matrices, in order. Nothing is atomic.
//
// Even one part per cell is several times as large as the weights. Where that is much, each cell's first
// piece has no part. Instead, a *direct* block sums the first pieces of all the cells that meet one weight.
#include "cc/spline/partial_sums_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int64_t kMaxFirstPartValues = 1 << 24;  // 64 MB of float32
constexpr int64_t kMinPieceDepth = 512;  // so that writing a part costs less than reading its factors

// What one block computes: a tile of `taps` matrices, which lie one below the other.
template <typename T>
struct Job {
  int weight;   // for a direct block, and otherwise -1
  Piece piece;  // for the others
  int taps, row, column;
  T* matrices;
};

// The matrices' rows belong to the channels of `left`, and their columns to those of `right`. The depth runs
// over the edges, and within each over the signals. kOneSignal spares the usual case a division for each
// strip.
template <typename T, bool kOneSignal>
struct WeightProducts {
  PartialSums<Full<T>> parts;
  Features<const T> left, right;
  bool left_is_input;
  int64_t direct_blocks;  // they come first

  // A product's rows are taps * Padded() channels, so that no strip spans two taps.
  TFS_INLINE int Padded() const { return RoundUp(left.channels, kPacket<Multiplicand<T>>); }
  TFS_INLINE int64_t Blocks(int taps) const { return TileCount(taps * Padded(), right.channels); }
  __device__ int Signals() const { return kOneSignal ? 1 : left.signals; }

  template <typename Product>
  __device__ void Run(int64_t block) const {
    const bool is_direct = block < direct_blocks;
    const Job<Full<T>> job = is_direct ? DirectJob(block) : PartJob(block - direct_blocks);
    if (!job.matrices) return;
    Product product(job.taps * Padded() - job.row, right.channels - job.column);
    // To stay accurate, a deep product moves to memory from time to time.
    bool accumulates = is_direct && parts.tile.first > 0;
    int depth_held = 0;
    for (int tap = 0; tap < (is_direct ? parts.tile.grid.taps : 1); ++tap) {
      const Piece piece = is_direct ? FirstPiece(job.weight, tap) : job.piece;
      for (int first = 0, end = piece.edges * Signals(); first < end; first += Product::kAccurateDepth) {
        if (depth_held >= Product::kAccurateDepth) {
          Write(product, job, accumulates);
          product.Clear();
          accumulates = true, depth_held = 0;
        }
        const int depth = Min(end - first, +Product::kAccurateDepth);
        Add(product, piece, first, depth, tap * Padded() + job.row, job.column);
        depth_held += depth;
      }
    }
    Write(product, job, accumulates);
  }

  __device__ Job<Full<T>> TileOf(int64_t block, int taps) const {
    const int across = CeilDiv(right.channels, kTileColumns);
    return {
        -1,     {}, taps, int(block % Blocks(taps) / across * kTileRows), int(block % across * kTileColumns),
        nullptr};
  }

  __device__ Job<Full<T>> DirectJob(int64_t block) const {
    Job<Full<T>> job = TileOf(block, 1);
    job.weight = block / Blocks(1);
    job.matrices = parts.weight_grad + job.weight * parts.matrix_size;
    return job;
  }

  // Without matrices for a piece that has no part.
  __device__ Job<Full<T>> PartJob(int64_t block) const {
    Job<Full<T>> job = TileOf(block, parts.tile.grid.taps);
    job.piece = parts.tile.FindPiece(block / Blocks(job.taps), parts.piece_edges);
    const bool has_part = job.piece.edges > 0 && job.piece.first >= parts.FirstWithPart(job.piece.cell).first;
    if (has_part) job.matrices = parts.Matrix(job.piece, 0);
    return job;
  }

  // The first piece of the cell in which this tap has this weight.
  __device__ Piece FirstPiece(int weight, int tap) const {
    const int cell = parts.tile.grid.CellWith(weight, tap);
    return cell < 0 ? Piece{} : parts.tile.PieceOf(cell, 0, parts.piece_edges);
  }

  // Adds `depth` steps of a piece's depth, from `first` on.
  template <typename Product>
  __device__ void Add(Product& product, Piece piece, int first, int depth, unsigned row, int column) const {
    const GpuTile<Full<T>>& tile = parts.tile;
    const SortedEdges edges = tile.edges.From(piece.first);
    const auto edge_at = [&](int p) { return (first + p) / Signals(); };
    const auto row_at = [&](const Features<const T>& features, bool is_input, int p) {
      const int32_t* const ids = is_input ? edges.input : edges.row;
      return features.Row((first + p) % Signals(), 0) + MulWide(ids[edge_at(p)], features.channels);
    };
    const auto of_left = [&](int i, int p) -> ScaledPacketRef<T> {
      const int tap = (row + i) / Padded(), c = (row + i) % Padded();
      return {{row_at(left, left_is_input, p) + c, int(left.channels) - c},
              tile.Basis(tap, piece.first)[edge_at(p)]};
    };
    const auto of_right = [&](int j, int p) -> ScaledPacketRef<T> {
      return {{row_at(right, !left_is_input, p) + column + j},
              tile.scale ? tile.SortedScale(piece.first)[edge_at(p)] : 1};
    };
    product.template Add<false, false>(depth, ViewOf(left.data, left.channels, of_left),
                                       ViewOf(right.data, right.channels, of_right));
  }

  template <typename Product>
  __device__ void Write(const Product& product, const Job<Full<T>>& job, bool accumulates) const {
    product.template Emit<Full<T>>([&](int i, int j, Packet<Full<T>> packet) {
      const int tap = (job.row + i) / Padded(), c = (job.row + i) % Padded(), column = job.column + j;
      if (c >= left.channels) return;
      Full<T>* const to = job.matrices + (tap * left.channels + c) * right.channels + column;
      if (accumulates) packet.AddFrom(to, right.channels - column);
      packet.Write(to, right.channels - column);
    });
  }
};

template <bool kOneSignal, typename T>
void SumPieces(const Gpu& device, const GpuTile<Full<T>>& tile, const Pass<T>& pass) {
  const bool left_is_input = !pass.weights.transposed;
  WeightProducts<T, kOneSignal> work{{tile},
                                     left_is_input ? pass.in : pass.OutGrad(),
                                     left_is_input ? pass.OutGrad() : pass.in,
                                     left_is_input};
  const int64_t taps = tile.grid.taps, signals = pass.in.signals;
  const int64_t even_share = CeilDiv(tile.count, CeilDiv(kTargetBlocks, work.Blocks(taps)));

  PartialSums<Full<T>>& parts = work.parts;
  parts.piece_edges = Min(Max(even_share, CeilDiv(kMinPieceDepth, signals)), kMaxDepth / signals);
  parts.matrix_size = pass.weights.in * pass.weights.out;
  parts.skips_first_pieces = tile.cells * taps > kMaxFirstPartValues / parts.matrix_size;
  const Array<Full<T>> storage = device.Allocate<Full<T>>(parts.Count(), taps, parts.matrix_size);
  parts.data = storage.get(), parts.weight_grad = pass.weight_grad;

  work.direct_blocks = parts.skips_first_pieces ? pass.weights.count * work.Blocks(1) : 0;
  const int64_t part_blocks = parts.Count() > 0 ? tile.Pieces(parts.piece_edges) * work.Blocks(taps) : 0;
  LaunchGemmTiles<Multiplicand<T>, T>(device, work.direct_blocks + part_blocks, work);
  if (part_blocks > 0) ReducePartialSums(device, parts);
}

}  // namespace TFS_TARGET

template <typename T>
void AddWeightGrad(const Gpu& device, const GpuTile<Full<T>>& tile, const Pass<T>& pass) {
  pass.in.signals == 1 ? SumPieces<true>(device, tile, pass) : SumPieces<false>(device, tile, pass);
}

#define TFS_INSTANTIATE(T) template void AddWeightGrad(const Gpu&, const GpuTile<Full<T>>&, const Pass<T>&);
TFS_FOR_FEATURE_TYPES(TFS_INSTANTIATE)

}  // namespace tf_spline::spline
