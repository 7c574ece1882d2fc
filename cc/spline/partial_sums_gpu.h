// The partial sums of the weight gradient (see weight_grad_gpu.cu), and the kernel that adds them up.
#pragma once

#include "cc/runtime/segmented_sum_gpu.h"
#include "cc/spline/slots_gpu.h"
#include "cc/spline/tap_table_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

// [parts, taps, matrix_size]. The parts of a cell's pieces follow each other.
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

  // Pieces that do not lead their cell start at least `piece_edges` apart, and so need no gaps between cells.
  __device__ T* Matrix(Piece piece, int tap) const {
    const int64_t number = (piece.first - tile.first) / piece_edges + (skips_first_pieces ? 0 : piece.cell);
    return data + (number * tile.grid.taps + tap) * matrix_size;
  }

  __device__ Piece FirstWithPart(int cell) const {
    return tile.PieceOf(cell, skips_first_pieces ? 1 : 0, piece_edges);
  }
  __device__ int CountIn(int cell) const {
    return cell < 0 ? 0 : CeilDiv(tile.cell_begin[cell + 1] - FirstWithPart(cell).first, piece_edges);
  }
};

// The blocks of a weight take its strips in turns, one per thread.
template <typename T>
__global__ void ReducePartialSumsKernel(const __grid_constant__ PartialSums<T> parts, int blocks_per_weight) {
  const Grid& grid = parts.tile.grid;
  const int weight = blockIdx.x / blocks_per_weight;
  const auto cell_of = [&](int tap) { return grid.CellWith(weight, tap); };
  const bool accumulates = parts.skips_first_pieces || parts.tile.first > 0;

  bool has_parts = false;
  for (int tap = threadIdx.x; tap < grid.taps; tap += kGemmThreads)
    has_parts |= parts.CountIn(cell_of(tap)) > 0;
  if (accumulates && !__syncthreads_or(has_parts)) return;

  constexpr int64_t kBlockValues = kGemmThreads * kPacket<T>;
  for (int64_t first = blockIdx.x % blocks_per_weight * kBlockValues; first < parts.matrix_size;
       first += blocks_per_weight * kBlockValues) {
    const int64_t at = first + threadIdx.x * kPacket<T>, count = parts.matrix_size - at;
    CompensatedSum<Packet<T>> total;
    WithTapTable(grid.taps, cell_of, [&](int first_tap, int taps, const int* cell) {
      for (int i = 0; i < taps; ++i) {
        const int pieces = parts.CountIn(cell[i]);
        if (pieces <= 0) continue;
        const T* from = parts.Matrix(parts.FirstWithPart(cell[i]), first_tap + i) + at;
        for (int piece = 0; piece < pieces; ++piece, from += grid.taps * parts.matrix_size) {
          Packet<T> part;
          part.AddFrom(from, count);
          total.Add(part);
        }
      }
    });
    T* const to = parts.weight_grad + weight * parts.matrix_size + at;
    if (accumulates) total.sum.AddFrom(to, count);
    total.sum.Write(to, count);
  }
}

template <typename T>
void ReducePartialSums(const Gpu& device, const PartialSums<T>& parts) {
  const int64_t weights = parts.tile.grid.weights;
  const int blocks_per_weight =
      Min(CeilDiv(parts.matrix_size, kGemmThreads * kPacket<T>), CeilDiv(2 * kTargetBlocks, weights));
  Launch(device, weights * blocks_per_weight, kGemmThreads, ReducePartialSumsKernel<T>, parts,
         blocks_per_weight);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::spline
