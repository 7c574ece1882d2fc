// The partial sums of the weight gradient (see weight_grad_gpu.cu), and the kernel that reduces them. It
// visits the cells that use each weight, and adds their pieces in a fixed order, with Kahan summation.
#pragma once

#include "cc/runtime/segmented_sum_gpu.h"
#include "cc/spline/slots_gpu.h"
#include "cc/spline/tap_table_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

// [pieces, taps, matrix_size]. The pieces of a cell are consecutive.
template <typename T>
struct PartialSums {
  GpuTile<T> tile;
  int piece_edges;
  bool skips_first_pieces;  // which then go straight to the gradient
  int64_t matrix_size;
  T *data, *weight_grad;

  int64_t Count() const {
    if (!skips_first_pieces) return tile.Pieces(piece_edges);
    return tile.count > piece_edges ? CeilDiv(tile.count, piece_edges) : 0;
  }

  // Without each cell's first piece, pieces start at least `piece_edges` apart, so the numbering needs no
  // spare number per cell.
  __device__ T* Matrix(Piece piece, int tap) const {
    const int64_t number = (piece.first - tile.first) / piece_edges + (skips_first_pieces ? 0 : piece.cell);
    return data + (number * tile.grid.taps + tap) * matrix_size;
  }

  __device__ Piece FirstStoredPiece(int cell) const {
    return tile.PieceOf(cell, skips_first_pieces ? 1 : 0, piece_edges);
  }
  __device__ int CountIn(int cell) const {
    return cell < 0 ? 0 : CeilDiv(tile.cell_begin[cell + 1] - FirstStoredPiece(cell).first, piece_edges);
  }
};

// The blocks of a weight stride over its packets, one per thread.
template <typename T>
__global__ void ReducePartialSumsKernel(const __grid_constant__ PartialSums<T> partials,
                                        int blocks_per_weight) {
  const Grid& grid = partials.tile.grid;
  const int weight = blockIdx.x / blocks_per_weight;
  const auto cell_of = [&](int tap) { return grid.CellWith(weight, tap); };
  const bool accumulates = partials.skips_first_pieces || partials.tile.first > 0;

  bool has_pieces = false;
  for (int tap = threadIdx.x; tap < grid.taps; tap += kGemmThreads)
    has_pieces |= partials.CountIn(cell_of(tap)) > 0;
  if (accumulates && !__syncthreads_or(has_pieces)) return;

  constexpr int64_t kBlockValues = kGemmThreads * kPacket<T>;
  for (int64_t first = blockIdx.x % blocks_per_weight * kBlockValues; first < partials.matrix_size;
       first += blocks_per_weight * kBlockValues) {
    const int64_t at = first + threadIdx.x * kPacket<T>, count = partials.matrix_size - at;
    CompensatedSum<Packet<T>> total;
    WithTapTable(grid.taps, cell_of, [&](int first_tap, int taps, const int* cell) {
      for (int i = 0; i < taps; ++i) {
        const int pieces = partials.CountIn(cell[i]);
        if (pieces <= 0) continue;
        const T* from = partials.Matrix(partials.FirstStoredPiece(cell[i]), first_tap + i) + at;
        for (int piece = 0; piece < pieces; ++piece, from += grid.taps * partials.matrix_size) {
          Packet<T> partial;
          partial.AddFrom(from, count);
          total.Add(partial);
        }
      }
    });
    T* const to = partials.weight_grad + weight * partials.matrix_size + at;
    if (accumulates) total.sum.AddFrom(to, count);
    total.sum.Write(to, count);
  }
}

template <typename T>
void ReducePartialSums(const Gpu& device, const PartialSums<T>& partials) {
  const int64_t weights = partials.tile.grid.weights;
  const int blocks_per_weight =
      Min(CeilDiv(partials.matrix_size, kGemmThreads * kPacket<T>), CeilDiv(2 * kTargetBlocks, weights));
  Launch(device, weights * blocks_per_weight, kGemmThreads, ReducePartialSumsKernel<T>, partials,
         blocks_per_weight);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
