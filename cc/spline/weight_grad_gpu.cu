// The weight gradient: for each tap of each edge, the outer product of the edge's two ends, summed by weight.
//
// This is a split-K GEMM without atomics. The edges of a cell are cut into pieces, and each block of one
// launch takes a Job of one of two kinds:
//
//   piece job:   one piece, for all its taps  ->  a partial sum, with a matrix per tap
//   weight job:  the first piece of each cell that uses one weight  ->  that weight's gradient
//
// A second kernel then adds the partial sums to the gradient (partial_sums_gpu.h). Usually all jobs are piece
// jobs. But even one partial sum per cell is several times as large as the weights; where that takes too much
// memory, the first pieces go to weight jobs.
#include "cc/spline/partial_sums_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int64_t kMaxFirstPieceValues = 1 << 24;  // 64 MB of float32
// Deep enough that writing a partial sum costs less than reading its operands.
constexpr int64_t kMinPieceDepth = 512;

// What one block computes: a tile of `taps` matrices, stacked vertically, summed over some pieces.
template <typename T>
struct Job {
  int taps, row, column;     // `row` and `column` are the tile's corner
  T* matrices = nullptr;     // null if there is nothing to do
  bool accumulates = false;  // whether they already hold a sum
  int pieces = 1;
  Piece piece = {};  // of a piece job
  int weight = -1;   // of a weight job
};

// The matrices' rows belong to the channels of `left`, and their columns to those of `right`. The depth runs
// over the edges, and within each over the signals. kOneSignal saves a division per packet in the usual case.
template <typename T, bool kOneSignal>
struct WeightGradGemm {
  PartialSums<Full<T>> partials;
  Features<const T> left, right;
  bool left_is_input;
  int64_t weight_blocks;  // the blocks with weight jobs, which come first

  // The GEMM's rows are taps * PaddedChannels() channels, so that no packet spans two taps.
  TFS_INLINE int PaddedChannels() const { return RoundUp(left.channels, kPacket<Multiplicand<T>>); }
  TFS_INLINE int64_t Blocks(int taps) const { return TileCount(taps * PaddedChannels(), right.channels); }
  __device__ int Signals() const { return kOneSignal ? 1 : left.signals; }

  template <typename Product>
  __device__ void Run(int64_t block) const {
    const Job<Full<T>> job = block < weight_blocks ? WeightJob(block) : PieceJob(block - weight_blocks);
    if (!job.matrices) return;
    Product product(job.taps * PaddedChannels() - job.row, right.channels - job.column);
    // To bound the rounding error, the accumulators are flushed to memory after every kAccurateDepth.
    bool accumulates = job.accumulates;
    int summed_depth = 0;
    for (int i = 0; i < job.pieces; ++i) {
      const Piece piece = PieceOf(job, i);
      for (int first = 0, end = piece.edges * Signals(); first < end; first += Product::kAccurateDepth) {
        if (summed_depth >= Product::kAccurateDepth) {
          Write(product, job, accumulates);
          product.Clear();
          accumulates = true, summed_depth = 0;
        }
        const int depth = Min(end - first, +Product::kAccurateDepth);
        Add(product, piece, first, depth, i * PaddedChannels() + job.row, job.column);
        summed_depth += depth;
      }
    }
    Write(product, job, accumulates);
  }

  __device__ Job<Full<T>> TileOf(int64_t block, int taps) const {
    return {taps, int(TileRow(block, taps * PaddedChannels(), right.channels)),
            int(TileColumn(block, right.channels))};
  }

  __device__ Job<Full<T>> WeightJob(int64_t block) const {
    Job<Full<T>> job = TileOf(block, 1);
    job.weight = block / Blocks(1);
    job.matrices = partials.weight_grad + job.weight * partials.matrix_size;
    job.accumulates = partials.tile.first > 0;
    job.pieces = partials.tile.grid.taps;
    return job;
  }

  __device__ Job<Full<T>> PieceJob(int64_t block) const {
    Job<Full<T>> job = TileOf(block, partials.tile.grid.taps);
    job.piece = partials.tile.FindPiece(block / Blocks(job.taps), partials.piece_edges);
    const bool is_stored =
        job.piece.edges > 0 && job.piece.first >= partials.FirstStoredPiece(job.piece.cell).first;
    if (is_stored) job.matrices = partials.Matrix(job.piece, 0);
    return job;
  }

  // Piece i of a weight job is the first of the cell whose tap i has that weight, and contributes only tap i.
  __device__ Piece PieceOf(const Job<Full<T>>& job, int i) const {
    if (job.weight < 0) return job.piece;
    const int cell = partials.tile.grid.CellWith(job.weight, i);
    return cell < 0 ? Piece{} : partials.tile.PieceOf(cell, 0, partials.piece_edges);
  }

  // Adds `depth` steps of a piece's depth, from `first` on.
  template <typename Product>
  __device__ void Add(Product& product, Piece piece, int first, int depth, unsigned row, int column) const {
    const GpuTile<Full<T>>& tile = partials.tile;
    const SortedEdges edges = tile.edges.From(piece.first);
    const auto edge_at = [&](int p) { return (first + p) / Signals(); };
    const auto row_at = [&](const Features<const T>& features, bool is_input, int p) {
      const int32_t* const ids = is_input ? edges.input : edges.row;
      return features.Row((first + p) % Signals(), 0) + MulWide(ids[edge_at(p)], features.channels);
    };
    const auto of_left = [&](int i, int p) -> ScaledPacketRef<T> {
      const int tap = (row + i) / PaddedChannels(), c = (row + i) % PaddedChannels();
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
      const int tap = (job.row + i) / PaddedChannels(), c = (job.row + i) % PaddedChannels();
      const int column = job.column + j;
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
  WeightGradGemm<T, kOneSignal> work{{tile},
                                     left_is_input ? pass.in : pass.OutGrad(),
                                     left_is_input ? pass.OutGrad() : pass.in,
                                     left_is_input};
  const int64_t taps = tile.grid.taps, signals = pass.in.signals;
  const int64_t even_share = CeilDiv(tile.count, CeilDiv(kTargetBlocks, work.Blocks(taps)));

  PartialSums<Full<T>>& partials = work.partials;
  partials.piece_edges = Min(Max(even_share, CeilDiv(kMinPieceDepth, signals)), kMaxDepth / signals);
  partials.matrix_size = pass.weights.in * pass.weights.out;
  partials.skips_first_pieces = tile.cells * taps > kMaxFirstPieceValues / partials.matrix_size;
  const Array<Full<T>> storage = device.Allocate<Full<T>>(partials.Count(), taps, partials.matrix_size);
  partials.data = storage.get(), partials.weight_grad = pass.weight_grad;

  work.weight_blocks = partials.skips_first_pieces ? pass.weights.count * work.Blocks(1) : 0;
  const int64_t piece_blocks =
      partials.Count() > 0 ? tile.Pieces(partials.piece_edges) * work.Blocks(taps) : 0;
  LaunchGemmTiles<Multiplicand<T>, T>(device, work.weight_blocks + piece_blocks, work);
  if (piece_blocks > 0) ReducePartialSums(device, partials);
}

}  // namespace TFS_TARGET

template <typename T>
void AddWeightGrad(const Gpu& device, const GpuTile<Full<T>>& tile, const Pass<T>& pass) {
  pass.in.signals == 1 ? SumPieces<true>(device, tile, pass) : SumPieces<false>(device, tile, pass);
}

#define TFS_INSTANTIATE(T) template void AddWeightGrad(const Gpu&, const GpuTile<Full<T>>&, const Pass<T>&);
TFS_FOR_FEATURE_TYPES(TFS_INSTANTIATE)

}  // namespace tf_spline::spline
