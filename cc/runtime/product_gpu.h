// A 128 x 64 tile of a matrix product per thread block, for operands that are gathered as they are read.
//
// While one step in depth is multiplied from shared memory, the next is on its way into registers. Each of
// four warps owns 32 rows of the result, in full precision and in the tensor cores' layout. Plain arithmetic
// serves the types for which a GPU has no tensor cores, and floats if TF32 is not allowed.
#pragma once

#include "cc/runtime/operand_gpu.h"

namespace tf_spline {
inline namespace TFS_TARGET {

constexpr int kTileRows = 128, kTileColumns = 64;
static_assert(kTileRows <= kOverrun);

constexpr int kMostDepth = 1 << 30;

// A product that splits its depth aims at this many blocks: two to three waves on a large GPU.
constexpr int64_t kWantedBlocks = 1024;

TFS_INLINE int64_t TilesOf(int64_t rows, int64_t columns) {
  return CeilDiv(rows, kTileRows) * CeilDiv(columns, kTileColumns);
}

// All kProductThreads threads must call each method.
template <typename T, bool kTensorCores>
class TileProduct {
 public:
  // Takes how many rows and columns remain from the tile's corner on.
  __device__ TileProduct(int64_t rows, int64_t columns)
      : rows_(Min<int64_t>(rows, kTileRows)), columns_(Min<int64_t>(columns, kTileColumns)) {}

  template <bool kLeftAlongDepth, bool kRightAlongDepth, typename Left, typename Right>
  __device__ void Add(int depth, const Side<Left>& left, const Side<Right>& right) {
    constexpr bool kTf32 = kTensorCores && std::is_same_v<T, float>;
    Operand<T, kTileRows, kLeftAlongDepth, Left> a(Shared());
    Operand<T, kTileColumns, kRightAlongDepth, Right> b(Shared() + kTileRows * kSharedStrips);
    for (int step = -1; step * kStepDepth<T> < depth; ++step) {
      const int first = step * kStepDepth<T>, next = (step + 1) * kStepDepth<T>;
      if (first >= 0) {
        __syncthreads();
        a.template Stage<kTf32>(), b.template Stage<kTf32>();
        __syncthreads();
      }
      if (next < depth) a.Fetch(left, rows_, next, depth), b.Fetch(right, columns_, next, depth);
      if (first >= 0 && Top() < rows_) Multiply(a, b, Min(next, depth) - first);
    }
  }

  // Calls emit(row, column, Strip<Out>) for the strips that start within the tile's rows and columns.
  template <typename Out, typename Emitter>
  __device__ void Emit(Emitter emit) const {
    constexpr int kPitch = kTileColumns + 8, kStrips = kTileColumns / kStrip<Out>;
    Full<T>* const lines = reinterpret_cast<Full<T>*>(Shared()) + threadIdx.x / 32 * 8 * kPitch;
    __syncthreads();
    TFS_UNROLL for (int eighth = 0; eighth < 4; ++eighth) {
      TFS_UNROLL for (int j = 0; j < kMyColumns; ++j) lines[Group() * kPitch + Column(j)] = Sum(eighth, j);
      __syncwarp();
      TFS_ROLLED for (int i = threadIdx.x % 32; i < 8 * kStrips; i += 32) {
        const int row = Top() + 8 * eighth + i / kStrips, column = i % kStrips * kStrip<Out>;
        if (row < rows_ && column < columns_) {
          emit(row, column, *reinterpret_cast<const Strip<Out>*>(lines + i / kStrips * kPitch + column));
        }
      }
      __syncwarp();
    }
  }

  // Calls emit(row, dot) with each row's dot product with the values at other(row).
  template <typename Other, typename Emitter>
  __device__ void EmitDots(Other other, Emitter emit) const {
    TFS_UNROLL for (int eighth = 0; eighth < 4; ++eighth) {
      const int row = Top() + 8 * eighth + Group();
      const T* const values = other(row < rows_ ? row : 0);
      Full<T> dot = 0;
      TFS_UNROLL for (int j = 0; j < kMyColumns; ++j) {
        if (Column(j) < columns_) dot += Sum(eighth, j) * Full<T>(values[Column(j)]);
      }
      for (int lanes = 1; lanes < 4; lanes *= 2) dot += __shfl_xor_sync(kWholeWarp, dot, lanes);
      if (row < rows_ && threadIdx.x % 4 == 0) emit(row, dot);
    }
  }

 private:
  static constexpr int kSharedStrips = 9;  // per row or column, with the padding
  static constexpr int kMyColumns = kTileColumns / 4;

  __device__ static StripBytes* Shared() {
    __shared__ StripBytes shared[(kTileRows + kTileColumns) * kSharedStrips];
    return shared;
  }

  // This thread holds Sum(eighth, j), in row Top() + 8 * eighth + Group() and column Column(j).
  __device__ static int Top() { return threadIdx.x / 32 * 32; }
  __device__ static int Group() { return threadIdx.x % 32 / 4; }
  __device__ static int Column(int j) { return j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2; }
  __device__ Full<T>& Sum(int eighth, int j) const {
    return sums_[eighth / 2][j / 2][eighth % 2 * 2 + j % 2];
  }

  template <typename A, typename B>
  __device__ void Multiply(const A& a, const B& b, int depth) {
    if constexpr (kTensorCores) {
      TFS_UNROLL for (int p = 0; p < kStepDepth<T>; p += 2 * kStrip<T>) {
        if (p >= depth) break;
        const Fragment left[2] = {a.FragmentAt(Top(), p), a.FragmentAt(Top() + 16, p)};
        TFS_UNROLL for (int column = 0; column < kTileColumns; column += 16) {
          if (column >= columns_) break;
          const Fragment right = b.FragmentAt(column, p);
          TFS_UNROLL for (int i = 0; i < 4; ++i) {
            MultiplyFragments<T>(left[i / 2], right, i % 2, sums_[i / 2][column / 8 + i % 2]);
          }
        }
      }
    } else {
      TFS_ROLLED for (int p = 0; p < depth; ++p) {
        TFS_UNROLL for (int j = 0; j < kMyColumns; ++j) {
          if (j % 4 == 0 && 4 * j >= columns_) break;
          TFS_UNROLL for (int eighth = 0; eighth < 4; ++eighth) {
            Sum(eighth, j) += Full<T>(a(Top() + 8 * eighth + Group(), p)) * Full<T>(b(Column(j), p));
          }
        }
      }
    }
  }

  int rows_, columns_;
  mutable Full<T> sums_[2][kTileColumns / 8][4] = {};
};

// Three blocks fit a multiprocessor's registers, unless the sums are doubles.
template <typename T, bool kTensorCores, typename Work>
__global__ void __launch_bounds__(kProductThreads, sizeof(T) < 8 ? 3 : 1)
    ProductKernel(const __grid_constant__ Work work) {
  work.template Run<TileProduct<T, kTensorCores && kHasTensorCores<T>>>(blockIdx.x);
}

// Runs work.Run<Product>(block) in each of `blocks` thread blocks. Product is a TileProduct.
template <typename T, typename Work>
void LaunchProducts(const Gpu& device, int64_t blocks, const Work& work) {
  Launch(device, blocks, kProductThreads,
         device.allow_tf32 ? ProductKernel<T, sizeof(T) <= 4, Work> : ProductKernel<T, sizeof(T) == 2, Work>,
         work);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
