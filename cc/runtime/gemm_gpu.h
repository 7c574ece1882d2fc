// GEMM of two dense, row-major matrices. Each block computes one GemmTile of the result.
//
// With split-K, the depth is cut into *pieces*, and each piece writes a partial result for the caller to add
// up.
#pragma once

#include "cc/runtime/gemm_tile_gpu.h"

namespace tf_spline {
inline namespace TFS_TARGET {

struct Unscaled {
  __device__ float Get() const { return 1; }
};

// out[piece] = scale.Get() * left @ right over each piece of the depth. `right` is [depth, columns], and
// `left` is [rows, depth], or [depth, rows] with kTransposed. The factors are multiplied as T.
template <typename T, typename Out = T, bool kTransposed = false, typename Left = T,
          typename Scale = Unscaled>
struct Gemm {
  const Left* left;
  const T* right;
  Out* out;
  int64_t rows, depth, columns;
  Scale scale = {};
  int64_t piece_depth = depth;

  int64_t Pieces() const { return CeilDiv(depth, piece_depth); }

  // See LaunchGemmTiles for `Feature`.
  template <typename Feature = T>
  void Launch(const Gpu& device) const {
    Require(piece_depth <= kMaxDepth, "sizes overflow: a product on a GPU may sum at most ", kMaxDepth,
            " values, got ", piece_depth);
    LaunchGemmTiles<T, Feature>(device, Pieces() * TileCount(rows, columns), *this);
  }

  template <typename Product>
  __device__ void Run(int64_t block) const {
    const int64_t piece = block / TileCount(rows, columns), first = piece * piece_depth;
    const int64_t row = TileRow(block, rows, columns), column = TileColumn(block, columns);
    const Left* const a = left + (kTransposed ? first * rows + row : row * depth + first);
    const T* const b = right + first * columns + column;
    const auto of_left = [&](int i, int p) {
      return PacketRef<Left>{a + (kTransposed ? p * rows + i : i * depth + p)};
    };
    const auto of_right = [&](int j, int p) { return PacketRef<T>{b + p * columns + j}; };
    Product product(rows - row, columns - column);
    product.template Add<!kTransposed, false>(Min(piece_depth, depth - first),
                                              ViewOf(a, kTransposed ? rows : depth, of_left),
                                              ViewOf(b, columns, of_right));
    product.Store(out + (piece * rows + row) * columns + column, columns, scale.Get());
  }
};

}  // namespace TFS_TARGET
}  // namespace tf_spline
